"""The prompts at many turns of one conversation, cut from one rendering wherever that gives the very same ids.

A tokenizer splits a text at control tokens before anything else, and a message's words hold none. So a turn's prompt is
the longest prompt up to the control token that closes the turn's last message, and then an ending that asks for a
reply. That is checked against a true rendering for each shape of place in each conversation, and at some more places.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.engine.prompts import PromptIds
from harness.engine.shapes import describe_places
from harness.episodes import Message
from harness.errors import InputError

_MARK = re.compile("\ufdd2([0-9]+)\ufdd3")  # Unicode noncharacters, which text does not hold
_FRUITLESS_TRUNKS = 2  # in a row, after which the template is taken to share nothing


class Renderer(NamedTuple):
    render: Callable[[Sequence[Message]], str]
    encode: Callable[[str], tuple[int, ...]]
    controls: Mapping[int, str]  # each control token's spelling
    cues: Callable[[], Sequence[str] | None]  # None where what the template looks for is unknown


class _Joint(NamedTuple):
    """A control token's span in the trunk's text, and its index among the trunk's ids."""

    start: int
    end: int
    token: int


def prompts_at(renderer: Renderer, messages: Sequence[Message], turns: Sequence[int]) -> dict[int, PromptIds]:
    """For each turn, the prompt of the messages before it."""
    found: dict[int, PromptIds] = {}
    waiting, fruitless = sorted(set(turns)), 0
    while waiting:
        last = waiting.pop()
        text = renderer.render(messages[:last])
        found[last] = PromptIds.of(renderer.encode(text))
        if len(waiting) > 1 and fruitless < _FRUITLESS_TRUNKS:
            cut = _Trunk(renderer, messages[:last], text, found[last].trunk).cut(waiting)
            fruitless = 0 if cut else fruitless + 1
            found |= cut
            waiting = [turn for turn in waiting if turn not in cut]
    return found


class _Trunk:
    def __init__(self, renderer: Renderer, messages: Sequence[Message], text: str, ids: np.ndarray) -> None:
        self._renderer, self._messages, self._text, self._ids = renderer, messages, text, ids

    def cut(self, turns: Sequence[int]) -> dict[int, PromptIds]:
        """The prompts of those turns whose past the template leaves as it was."""
        joints = self._joints(turns)
        rendered = cache(lambda turn: self._renderer.render(self._messages[:turn]))
        endings = self._endings(joints, rendered)
        if not endings:
            return {}
        cut = list(endings)
        wordiest = max(cut, key=lambda turn: len(self._messages[turn - 1]["content"] or ""))
        for turn in {cut[len(cut) // 2], cut[-1], wordiest}:
            if rendered(turn) != self._text[: joints[turn].start] + endings[turn]:
                return {}
        encode = cache(self._renderer.encode)
        prompts = {
            turn: PromptIds(self._ids, joints[turn].token).extended(encode(ending))
            for turn, ending in endings.items()
            if encode(ending)[0] == self._ids[joints[turn].token]
        }
        return prompts if cut[0] in prompts and prompts[cut[0]].ids == encode(rendered(cut[0])) else {}

    def _endings(self, joints: Mapping[int, _Joint], rendered: Callable[[int], str]) -> dict[int, str]:
        """Each turn's text from its joint on."""
        if not joints or (cues := self._renderer.cues()) is None:
            return {}
        shapes = describe_places(self._messages, cues)
        learned: dict[Hashable, tuple[str, str]] = {}  # an ending, and as much of it as the trunk has too
        rewritten: set[Hashable] = set()
        endings = {}
        for turn, joint in joints.items():
            shape = shapes[turn - 1]
            if shape in rewritten:
                continue
            if shape not in learned or not self._text.startswith(learned[shape][1], joint.start):
                if not rendered(turn).startswith(self._text[: joint.end]):
                    rewritten.add(shape)
                    continue
                ending = rendered(turn)[joint.start :]
                differ = (n for n, char in enumerate(ending) if not self._text.startswith(char, joint.start + n))
                learned[shape] = ending, ending[: next(differ, len(ending))]
            endings[turn] = learned[shape][0]
        return {turn: ending for turn, ending in endings.items() if shapes[turn - 1] not in rewritten}

    def _joints(self, turns: Sequence[int]) -> dict[int, _Joint]:
        """The first control token after the words of each turn's last message."""
        controls, offsets = self._controls(), self._offsets(turns)
        following = {turn: bisect_left(controls, (offsets[turn],)) for turn in turns if turn in offsets}
        return {turn: controls[index] for turn, index in following.items() if index < len(controls)}

    def _controls(self) -> list[_Joint]:
        tokens = np.flatnonzero(np.isin(self._ids, list(self._renderer.controls))).tolist()
        spelled = [self._renderer.controls[token] for token in self._ids[tokens].tolist()]
        pattern = "|".join(map(re.escape, sorted(set(spelled), key=len, reverse=True))) or "(?!)"
        matches = list(re.finditer(pattern, self._text))
        if [match[0] for match in matches] != spelled:
            return []
        return [_Joint(*match.span(), token) for match, token in zip(matches, tokens, strict=True)]

    def _offsets(self, turns: Sequence[int]) -> dict[int, int]:
        """A position within each turn's last message, from a rendering with a mark there."""
        marked = list(self._messages)
        for turn in filter(None, turns):
            text = marked[turn - 1]["content"] or ""
            middle = len(text.rstrip()) - len(text.strip()) // 2  # templates trim the ends, and test them
            marked[turn - 1] = {**marked[turn - 1], "content": f"{text[:middle]}\ufdd2{turn}\ufdd3{text[middle:]}"}
        try:
            parts = _MARK.split(self._renderer.render(marked))
        except InputError:
            return {}
        if "".join(parts[::2]) != self._text:
            return {}
        return dict(zip(map(int, parts[1::2]), np.cumsum([len(part) for part in parts[::2]]).tolist(), strict=False))
