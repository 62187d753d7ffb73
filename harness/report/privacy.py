"""Keeps transcript text out of the files that get committed, and likely secrets out of every file."""

import re
from typing import Any

SECRET_NAME = (
    r"pass(?:word|wd|phrase)|secret|(?:api|access|private|secret)[_ -]?key|[_-]token|authorization|credentials?"
)
_SECRETS = [  # each masks its only group
    re.compile(pattern)
    for pattern in (
        r"://([^\s/]{1,256})@",
        r"(?<![\w-])(?:[sr]k[-_]|hf_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AIza|AKIA|ASIA)([\w-]{12,})",
        r"(?<![\w-])eyJ([\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"(?s)BEGIN [A-Z ]{0,20}PRIVATE KEY-----(.*?)(?:-----END|\Z)",
        r"\b(?:Bearer|Basic) ((?=[\w.~+/=-]*[\d=])[\w.~+/=-]{8,})",
        rf"""(?i)(?:{SECRET_NAME}|\btoken(?=["'=]))\\?["']? ?[:=] ?\\?["']?([^\s"'\\,;&]{{4,}})""",
    )
]
_QUOTATION = re.compile(r"""(?s)(?:(?<!\w)b?['"]|[{\[](?=[{\['"])).*""")


def mask_secrets(text: str) -> str:
    """The text keeps its length, so a cut in it stays in place."""
    for pattern in _SECRETS:
        text = pattern.sub(_masked, text)
    return text


def without_quotations(message: str) -> str:
    """An error's message up to the first thing that it quotes, which may come from a log."""
    return _QUOTATION.sub("…", message)


def without_transcripts(details: Any) -> Any:
    """Plain JSON without any message or list of messages, at any depth and under any name."""
    if isinstance(details, dict):
        return {key: without_transcripts(each) for key, each in details.items() if not _is_transcript(each)}
    if isinstance(details, list):
        return [without_transcripts(each) for each in details if not _is_transcript(each)]
    return details


def _is_transcript(value: Any) -> bool:
    messages = value if isinstance(value, list) else [value]
    return any(
        isinstance(each, dict) and "role" in each and each.keys() & {"content", "tool_calls"} for each in messages
    )


def _masked(found: re.Match[str]) -> str:
    start, end = (index - found.start() for index in found.span(1))
    return found[0][:start] + "•" * (end - start) + found[0][end:]
