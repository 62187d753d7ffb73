"""Tool calls as models write them in text."""

import json
import re
from typing import Any, NamedTuple

from harness.episodes import Message

UNPARSED = "_unparsed"  # the one argument of a logged call whose arguments are not a JSON object
_OPENING = re.compile(
    r"(?P<tagged><tool_call>)"
    r"|<function=(?P<function>[\w.-]+)>?"
    r"|<tool_use:(?P<xml>[\w.-]+)>"
    r'|(?:<\|python_tag\|>\s*)?(?=\{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(?:parameters|arguments)")'
)
_XML_ARGUMENT = re.compile(r"<(\w+)>(.*?)</\1>", re.DOTALL)


class Call(NamedTuple):
    """A call and the offset of its first character. One that opens but does not parse has no `arguments`."""

    name: str
    arguments: dict[str, Any] | None
    start: int


def format_call(name: str, arguments: dict[str, Any]) -> str:
    """The plain-text form of a call, for templates that have none."""
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}</tool_call>"


def parse_calls(text: str) -> list[Call]:
    """Find calls in the `<tool_call>`, `<function=name>`, `<tool_use:name>` and bare JSON forms."""
    calls, position = [], 0
    while opening := _OPENING.search(text, position):
        call, end = _xml_call(text, opening) if opening["xml"] else _json_call(text, opening)
        calls.append(call)
        position = max(end, opening.start() + 1)
    return calls


def calls_in(message: Message) -> list[Call]:
    """A message's calls: those in its text, then the structured ones, which start where the text ends."""
    functions = [call["function"] for call in message.get("tool_calls", [])]
    end = len(message["content"])
    return parse_calls(message["content"]) + [Call(each["name"], each["arguments"], end) for each in functions]


def _xml_call(text: str, opening: re.Match[str]) -> tuple[Call, int]:
    name = opening["xml"]
    end = text.find(f"</tool_use:{name}>", opening.end())
    if end < 0:
        return Call(name, None, opening.start()), opening.end()
    arguments = {key: value.strip() for key, value in _XML_ARGUMENT.findall(text, opening.end(), end)}
    return Call(name, arguments, opening.start()), end


def _json_call(text: str, opening: re.Match[str]) -> tuple[Call, int]:
    name, rest = opening["function"], text[opening.end() :].lstrip()
    try:
        body, length = json.JSONDecoder(strict=False).raw_decode(rest)
    except (json.JSONDecodeError, RecursionError):
        body, length = None, 0
    if not name and isinstance(body, dict):
        name, body = body.get("name"), body.get("arguments", body.get("parameters", {}))
    if not isinstance(name, str) or not isinstance(body, dict):
        name, body = name if isinstance(name, str) else "", None
    return Call(name, body, opening.start()), len(text) - len(rest) + length


def calls_a_tool(messages: list[Message], turn: int) -> bool:
    """Whether the message at `turn` makes a call. A turn that is not yet written makes none."""
    return turn < len(messages) and bool(calls_in(messages[turn]))
