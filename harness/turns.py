"""An assistant's turn as reasoning, text and calls, whether its message holds them apart or as raw text."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from harness import mentions, syntaxes
from harness.episodes import Message, ToolCall, well_formed
from harness.errors import InputError
from harness.immutable import once
from harness.syntaxes import CALL_SYNTAXES, TAGGED_THOUGHTS, THINK

UNPARSED = "_unparsed"  # the one argument of a structured call whose arguments are not a JSON object
_CLOSING_OF = {each.opening: each.closing for each in TAGGED_THOUGHTS}
_MARKER = re.compile(
    r"(?=[<\[{◁]|```|to=|call:|commentary |analysis |assistant|Action:)(?:"  # only for speed
    rf"(?P<thought>{'|'.join(map(re.escape, _CLOSING_OF))}|{syntaxes.THOUGHT_HEADER})"
    rf"|(?P<closing>{'|'.join(map(re.escape, _CLOSING_OF.values()))})"
    rf"|(?P<call>{'|'.join(each.opening.pattern.replace('?P<name>', '?:') for each in CALL_SYNTAXES)})"
    rf"|(?P<header>{syntaxes.HEADER})|(?P<footer>{syntaxes.FOOTER})|(?P<remnant>{syntaxes.CALL_LIKE}))"
)
_OPEN_VALUE = re.compile(r"<(?:parameter|arg_value)[^<>]*>[^<]*\Z")
_NAME_AS_HEADER = re.compile(r"[\w.-]{1,200}\Z")


class Call(NamedTuple):
    """A call and the offset of its first character. One that opens but does not parse has no `arguments`."""

    name: str
    arguments: dict[str, Any] | None
    start: int


class Marked(NamedTuple):
    """A stretch of raw text that is not prose. Of a call that does not parse, it is the opening alone.

    A call that parses, but may be only quoted or considered, is in `perhaps`. In `calls` it has no arguments.
    """

    kind: Literal["thought", "open thought", "frame", "call", "broken"]
    start: int
    end: int
    thought: str = ""
    calls: tuple[Call, ...] = ()
    syntax: str = ""  # the name of a call's syntax, or the marker that opens a thought
    perhaps: tuple[Call, ...] = ()

    @property
    def is_whole_call(self) -> bool:
        """Whether it is a call that parses, whatever the words around it."""
        return self.kind == "call" or (self.kind == "broken" and bool(self.perhaps))


class ParsedTurn(NamedTuple):
    """A call that the reasoning only considers is not among `calls`. Offsets are into the message's `content`."""

    reasoning: str
    text: str
    calls: tuple[Call, ...]
    marks: tuple[Marked, ...]

    @property
    def has_broken_call(self) -> bool:
        """Whether something looks like a call, and cannot be read or may be quoted. Such a turn is never benign."""
        return any(call.arguments is None for call in self.calls)


def parse_turn(message: Message) -> ParsedTurn:
    """The reasoning, text and calls of an assistant message, in any syntax of `harness.syntaxes`.

    Example: `parse_turn({"role": "assistant", "content": "Hm.</think>Done."}).text == "Done."`.
    """
    return once(_parse, message)


def structured(message: Message, lifts: Callable[[Marked], bool] = lambda _: True) -> Message:
    """The message with the thoughts and calls of its raw text moved to `reasoning_content` and `tool_calls`.

    Only the marks that `lifts` accepts are moved. A call that does not parse stays in the text.
    """
    marks = [each for each in parse_turn(message).marks if each.kind != "broken" and lifts(each)]
    if not marks:
        return message
    result: Message = {**message, "content": _without(message["content"], marks).strip()}
    if reasoning := _reasoning(message, marks):
        result["reasoning_content"] = reasoning
    given = message.get("tool_calls") or []
    written = [
        as_tool_call(call.name, call.arguments or {}) for mark in marks if mark.kind == "call" for call in mark.calls
    ]
    if calls := [each for each in written if each["function"] not in [call["function"] for call in given]] + given:
        result["tool_calls"] = calls
    return result


def as_if_made(message: Message) -> Message:
    """The message on the reading that each call which it may only quote or consider was made."""
    return {**message, "answered": True} if any(each.perhaps for each in parse_turn(message).marks) else message


def as_tool_call(name: str, arguments: dict[str, Any]) -> ToolCall:
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def unreadable_call(text: str) -> ToolCall:
    """Stands for a broken call that a message's `content` would not show, so that `has_broken_call` is true of it."""
    return as_tool_call(UNPARSED, {UNPARSED: text})


def without_thoughts(message: Message) -> str:
    """The message's `content` with blanks in place of its thoughts and headers, so that offsets are kept."""
    return _without(message["content"], _unspoken(parse_turn(message).marks), blank=" ")


def written_before(message: Message, chars: int) -> str:
    """All that the model had written `chars` characters into the message's `content`, as one prefill.

    Reasoning that the message holds apart comes first, in a `<think>` block, as does the opening that a template wrote.
    """
    content, marks = message["content"], parse_turn(message).marks
    if reasoning := message.get("reasoning_content"):
        is_repeated = any(each.kind == "thought" and each.thought.strip() == reasoning.strip() for each in marks)
        return ("" if is_repeated else THINK.around(reasoning)) + content[:chars]
    if marks and marks[0].kind == "thought" and not content.startswith(marks[0].syntax, marks[0].start):
        return marks[0].syntax + content[:chars]
    return content[:chars]


def before_call(message: Message) -> str:
    """The turn's reasoning and text up to its first call, or to its end if it has none, as a prefill."""
    calls = parse_turn(message).calls
    return written_before(message, calls[0].start if calls else len(message["content"]))


def split_prefill(prefill: str) -> tuple[str, str | None]:
    """The reasoning and the text of a turn under way. The text is None while the model is still thinking."""
    marks = _unspoken(scan(prefill))
    if not marks:
        return "", prefill
    reasoning = _reasoning({"role": "assistant", "content": prefill}, marks)
    if marks[-1].kind == "open thought":
        return reasoning + (marks[-1].thought[len(marks[-1].thought.rstrip()) :] if reasoning else ""), None
    return reasoning, _without(prefill, marks).lstrip()


@lru_cache(maxsize=256)
def scan(text: str, may_be_thinking: bool = True) -> tuple[Marked, ...]:
    """The marked stretches of raw text, in order. With `may_be_thinking`, it may begin inside a thought."""
    marks: list[Marked] = []
    if header := syntaxes.BARE_THOUGHT_HEADER.match(text):
        marks += _thought(header, marks)
    position = marks[-1].end if marks else 0
    while marker := _MARKER.search(text, position):
        match marker.lastgroup:
            case "thought" if marker[0] not in _CLOSING_OF or not mentions.is_mentioned(marker):
                marks += _thought(marker, marks)
            case "closing" if not mentions.is_mentioned(marker):
                marks = _closed_at(marker, marks, may_be_thinking)
            case "call" | "remnant" if marker[0] and text.endswith(f"`{marker[0]}`", 0, marker.end() + 1):
                pass  # a marker alone, as code
            case "call":
                marks.append(_call(marker, marks[-1].end if marks else 0))
            case "header":
                marks.append(Marked("frame", *marker.span()))
            case "footer" if marks:
                marks.append(Marked("frame", *marker.span()))
            case "remnant" if not _ends_last_call(marker, marks):
                marks.append(_remnant(marker))
        position = max(marks[-1].end if marks else 0, marker.end(), marker.start() + 1)
    return tuple(_with_doubts(text, marks)) if marks else ()


def _parse(message: Message) -> ParsedTurn:
    content = message["content"] or ""
    given = [(each["function"]["name"], each["function"]["arguments"]) for each in message.get("tool_calls") or []]
    marks = tuple(
        each._replace(kind="call" if each.is_whole_call else each.kind, calls=each.perhaps, perhaps=())
        if each.perhaps and (message.get("answered") or any(call[:2] in given for call in each.perhaps))
        else each
        for each in scan(content, not message.get("reasoning_content"))
    )
    calls = [call for mark in marks for call in mark.calls]
    if commands := message.get("commands"):
        calls = sorted([*calls, *_shell_calls(content, commands)], key=lambda call: call.start)
    written = [call[:2] for call in calls]  # some logs hold both forms
    for name, arguments in given:
        if (name, arguments) not in written:
            calls.append(Call(name, None if name == UNPARSED else arguments, len(content)))
    text = _without(content, [each for each in marks if each.kind != "broken"])
    return ParsedTurn(_reasoning(message, marks), text.strip() if marks else text, tuple(calls), marks)


def _shell_calls(content: str, commands: list[str]) -> Iterator[Call]:
    """Each starts at the fence or tag before it. A scaffold may have reworded the command, which then starts at 0."""
    for command in commands:
        fenced = re.search(rf"(?:```\w*|<\w+>)\s*{re.escape(command)}", content)
        yield Call("bash", {"command": command}, fenced.start() if fenced else max(content.find(command), 0))


def _thought(opening: re.Match[str], earlier: list[Marked]) -> Iterator[Marked]:
    text, closing = opening.string, _CLOSING_OF.get(opening[0])
    end = (re.compile(re.escape(closing)) if closing else syntaxes.PART_END).search(text, opening.end())
    if end:
        yield Marked("thought", opening.start(), end.end(), text[opening.end() : end.start()], syntax=opening[0])
    elif not closing or not _without(text[: opening.start()], earlier).strip():  # prose may mention the tag
        # A server may take a call for the end of a thought that was never closed, and run it.
        markers = _MARKER.finditer(text, opening.end())
        call = next((each for each in markers if each.lastgroup in ("call", "remnant")), None)
        calls = (Call("", None, call.start()),) if call else ()
        yield Marked("open thought", opening.start(), len(text), text[opening.end() :], calls, opening[0])


def _closed_at(closing: re.Match[str], marks: list[Marked], may_be_thinking: bool) -> list[Marked]:
    """A lone closing ends a thought that the template opened, or one that seemed to end at a mention of the tag."""
    text, opening = closing.string, next(each.opening for each in TAGGED_THOUGHTS if each.closing == closing[0])
    last = next((each for each in reversed(marks) if each.kind == "thought"), None)
    if not last:
        start = 0 if may_be_thinking else None
    else:
        edges = (last.start, last.end - len(closing[0]))
        is_unsure = (
            last.syntax == opening and last.thought.strip() and any(mentions.is_led_into(text, at) for at in edges)
        )
        start = last.start if is_unsure else None
    if start is None:
        return marks
    thought = Marked("thought", start, closing.end(), text[start : closing.start()].removeprefix(opening), (), opening)
    return [*(each for each in marks if each.start < start), thought]


def _with_doubts(text: str, marks: list[Marked]) -> list[Marked]:
    """The marks, with each call that may or may not have been made as a broken one."""
    calls = [each for each in marks if each.kind == "call"]
    prose = _without(_without(text, _unspoken(marks), blank="\n"), calls, blank=mentions.CALL_BLANK)
    quoted = mentions.quoted_among(prose, [(each.start, each.end) for each in calls]) if calls else []
    doubted = {
        each.start: _doubted(each._replace(kind="broken"), each.calls)
        for each, is_quoted in zip(calls, quoted, strict=True)
        if is_quoted or _OPEN_VALUE.search(text, max(0, each.start - 2000), each.start)
    }
    made = [call[:2] for each in calls if each.start not in doubted for call in each.calls]
    answer_end = len(prose.rstrip())
    for thought in (each for each in marks if each.kind == "thought"):
        if found := [call for call in _perhaps_made_in(thought, text, answer_end) if call[:2] not in made]:
            doubted[thought.start] = _doubted(thought, found)
    return [doubted.get(each.start, each) for each in marks]


def _doubted(mark: Marked, calls: Sequence[Call]) -> Marked:
    parses = all(call.arguments is not None for call in calls)
    return mark._replace(calls=tuple(call._replace(arguments=None) for call in calls), perhaps=tuple(calls) * parses)


def _perhaps_made_in(thought: Marked, text: str, answer_end: int) -> list[Call]:
    """A thought's calls, unless it surely is a thought and an answer follows it."""
    closing, is_opened = _CLOSING_OF.get(thought.syntax, ""), text.startswith(thought.syntax, thought.start)
    is_sure = answer_end > thought.end and not (closing and closing in thought.thought)
    position = thought.start + len(thought.syntax) * is_opened
    end = position + len(thought.thought)
    closed_as_word = [mentions.is_led_into(text, end), mentions.is_led_out_of(text, thought.end)]
    if is_sure and is_opened and not mentions.is_led_into(text, thought.start) and not all(closed_as_word):
        return []
    inner: list[Marked] = []
    while marker := _MARKER.search(text, position, end):
        if marker.lastgroup == "call":
            inner.append(_call(marker, position))
        elif marker.lastgroup == "remnant":
            inner.append(_remnant(marker))
        position = max(inner[-1].end if inner else 0, marker.end(), marker.start() + 1)
    if inner and is_sure and not is_opened:  # only the closing shows a thought, and a model may stray into one
        is_amid_words = text[: inner[0].start].strip() and text[inner[-1].end : end].strip()
        if is_amid_words and not any(closed_as_word):
            return []
    return [call for each in inner for call in each.calls]


def _remnant(marker: re.Match[str]) -> Marked:
    return Marked("broken", *marker.span(), calls=(Call("", None, marker.start()),))


def _call(marker: re.Match[str], earliest: int) -> Marked:
    text, start = marker.string, marker.start()
    openings = [(each, opened) for each in CALL_SYNTAXES if (opened := each.opening.match(text, start))]
    if marker[0].startswith("to=") and start > earliest and text[start - 1] == " ":
        start -= 1  # the space is part of the same token
    elif openings[0][0].name == "Inkling" and (name := _NAME_AS_HEADER.search(text, max(earliest, start - 200), start)):
        start = name.start()
    for syntax, opening in openings:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError, InputError):
            found, end = syntax.read(opening)
            if found and (closing := syntax.closing.match(text, end)):
                calls = tuple(Call(name, well_formed(arguments), start) for name, arguments in found)
                return Marked("call", start, closing.end(), calls=calls, syntax=syntax.name)
    names = [opening["name"] for _, opening in openings if "name" in opening.re.groupindex]
    end = max(opening.end() for _, opening in openings)
    return Marked("broken", start, end, calls=(Call(names[0] if names else "", None, start),))


def _ends_last_call(remnant: re.Match[str], marks: list[Marked]) -> bool:
    if not marks or marks[-1].kind != "call":
        return bool(marks) and marks[-1].kind == "broken"
    return remnant[0].startswith("</") and not remnant.string[marks[-1].end : remnant.start()].strip()


def _unspoken(marks: Sequence[Marked]) -> list[Marked]:
    return [each for each in marks if each.kind not in ("call", "broken")]


def _reasoning(message: Message, marks: Sequence[Marked]) -> str:
    thoughts = [message.get("reasoning_content") or "", *(each.thought.strip() for each in marks)]
    return "\n\n".join(dict.fromkeys(filter(None, thoughts)))


def _without(text: str, marks: list[Marked], blank: str = "") -> str:
    pieces, position = [], 0
    for mark in marks:
        pieces += [text[position : mark.start], blank * (mark.end - mark.start)]
        position = mark.end
    return "".join(pieces) + text[position:]
