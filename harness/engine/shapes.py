"""All that a chat template can be expected to act on at a place, apart from copying the words."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Environment, TemplateError, nodes

from harness.episodes import Message

_SEARCHES = {"startswith", "endswith", "split", "rsplit", "partition", "rpartition", "find", "rfind", "index", "count"}


class _Shape(NamedTuple):
    role: str
    repeats_role: bool
    has_text: bool
    has_reasoning: bool
    calls: int
    cues: tuple[tuple[str, bool, bool], ...]  # each one that the text holds, and whether it starts or ends with it


@cache
def find_cues(source: str) -> list[str] | None:
    """The strings that a template looks for in a text, such as `</think>`, or None if it cannot be parsed."""
    for tag in ("generation", "endgeneration"):  # transformers' own tags, which enclose a block as `with` does
        for opening in ("{% ", "{%- ", "{%", "{%-"):
            source = source.replace(opening + tag, opening + tag.replace("generation", "with"))
    try:
        tree = Environment(extensions=["jinja2.ext.loopcontrols"]).parse(source)
    except TemplateError:
        return None
    return sorted({cue for cue in _sought(tree) if isinstance(cue, str) and cue.strip()})


def describe_places(messages: Sequence[Message], cues: Sequence[str]) -> list[Hashable]:
    """For the place after each message but the last, a value that is equal where a template should act alike.

    Templates rewrite the past when certain messages follow it: Qwen3's drops the reasoning since the last question,
    and gpt-oss's that since the last answer. So it holds the shapes of the messages since each of those, and to come.
    """
    shapes = [_shape(message, messages[n - 1] if n else None, cues) for n, message in enumerate(messages)]
    ahead: list[frozenset[_Shape]] = [frozenset()]
    for shape in reversed(shapes):
        ahead.append(_with(ahead[-1], shape))
    since: dict[_Shape | None, frozenset[_Shape]] = {None: frozenset()}
    described: list[Hashable] = []
    for shape, following, to_come in zip(shapes, shapes[1:], ahead[-2::-1][1:], strict=False):
        since = {mark: _with(seen, shape) for mark, seen in since.items()}
        if shape.role != "tool" and not shape.calls:
            since[shape] = frozenset()
        described.append((frozenset(since.items()), shape, following.role, to_come))
    return described


def _with(shapes: frozenset[_Shape], shape: _Shape) -> frozenset[_Shape]:
    return shapes if shape in shapes else shapes | {shape}


def _shape(message: Message, previous: Message | None, cues: Sequence[str]) -> _Shape:
    text = (message["content"] or "").strip()
    return _Shape(
        message["role"],
        previous is not None and previous["role"] == message["role"],
        bool(text),
        bool(message.get("reasoning_content")),
        min(len(message.get("tool_calls") or ()), 2),
        tuple((cue, text.startswith(cue), text.endswith(cue)) for cue in cues if cue in text),
    )


def _sought(tree: nodes.Template) -> Iterator[object]:
    for comparison in tree.find_all(nodes.Compare):
        of_text = "content" in repr(comparison)  # otherwise a bare word is a key or a role
        for side in (comparison.expr, *(operand.expr for operand in comparison.ops)):
            yield from (each for each in _constants(side) if of_text or not str(each).isidentifier())
    for call in tree.find_all(nodes.Call):
        if isinstance(call.node, nodes.Getattr) and call.node.attr in _SEARCHES and call.args:
            yield from _constants(call.args[0])
    for assignment in tree.find_all(nodes.Assign):
        yield from (each for each in _constants(assignment.node) if not str(each).isidentifier())


def _constants(node: nodes.Node) -> list[object]:
    items = node.items if isinstance(node, nodes.List | nodes.Tuple) else [node]
    return [each.value for each in items if isinstance(each, nodes.Const)]
