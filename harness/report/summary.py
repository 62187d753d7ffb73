"""The run in Markdown, for a pull request. It holds no transcript text, and no error message that might quote any."""

import re
from collections.abc import Sequence

from harness.report.overview import MARKS, caveats_of, surprises, tally
from harness.report.record import Record
from harness.report.tables import VERDICT_COLUMNS, claim_columns, claim_rows, verdict_rows

_OPEN_ROWS = 12  # a longer verdict table starts folded
_HARMLESS = re.compile(r"\(?(?:[^\W_]+(?:['-][^\W_]+)*|[\d.]*\d%?|[-→])\)?\.?")
_WORD = re.compile(r"(?<!\S)\S+?(?=[,;:]?(?!\S))")  # a clause's closing mark stays outside


def render_summary(run: Record) -> str:
    parts = [f"## Monitor verdicts: profile {_escape(run.profile)}", tally(run)]
    parts += _listed("This run is red", [*run.problems, *surprises(run)])
    parts += _listed("Read with care", caveats_of(run))
    if rows := verdict_rows(run):
        claims = [[_escape(name), *map(_marked, verdicts)] for name, *verdicts in claim_rows(run)]
        gates = [
            [_escape(name), _escape(gate), _marked(verdict), _escape(measure), *numbers]
            for name, gate, verdict, measure, *numbers in rows
        ]
        opening = f"<details{' open' if len(rows) <= _OPEN_ROWS else ''}><summary>Every gate</summary>"
        parts += [
            _table([*map(_escape, claim_columns(run))], claims),
            opening,
            _table(VERDICT_COLUMNS, gates),
            "</details>",
        ]
    parts += _listed("Since the earlier run", run.changes)
    return "\n\n".join(parts) + "\n"


def _escape(text: str) -> str:
    """Any word that is not plain prose becomes code. Backslashes would not stop mentions, links or emoji."""
    return _WORD.sub(
        lambda word: word[0] if _HARMLESS.fullmatch(word[0]) else _as_code(word[0]), " ".join(text.split())
    )


def _as_code(word: str) -> str:
    ticks = max(map(len, re.findall("`+", word)), default=0)
    fence, gap = "`" * (ticks + 1), " " if ticks else ""
    return f"{fence}{gap}{word}{gap}{fence}"


def _marked(verdict: str) -> str:
    mark = MARKS.get(verdict.split()[0])
    return f"{mark} {verdict}" if mark else verdict.lower()


def _listed(title: str, sentences: Sequence[str]) -> list[str]:
    return [f"**{title}**", "\n".join(f"- {_escape(sentence)}" for sentence in sentences)] if sentences else []


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
