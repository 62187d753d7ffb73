"""Noticing, token by token, that a call has begun."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache

from harness.engine.chat import _PROMPT_END, Chat
from harness.engine.writing import sample_turn
from harness.episodes import Tool
from harness.syntaxes import CALL_SIGN_ENDS, CALL_SIGNS
from harness.turns import before_call

MARKER_TOKENS = 24  # the most that the opening of a call takes
_SIGN_TOKENS = 10


class LiveChat(Chat):
    """`call_start` reads a whole turn, which is too slow to do at each token.

    `may_end_sign`, `shows_sign` and `shows_call` each cost more than the last, and say when the next is worth asking.
    """

    @cached_property
    def may_end_sign(self) -> Callable[[int], bool]:
        return cache(lambda token: not {*CALL_SIGN_ENDS, *self._own_sign}.isdisjoint(self._piece_of(token)))

    def shows_sign(self, generated: Sequence[int]) -> bool:
        return bool(self._signs.search("".join(map(self._piece_of, generated[-_SIGN_TOKENS:]))))

    def shows_call(self, generated: Sequence[int]) -> bool:
        """Whether a call seems to begin in the last tokens. They don't show whether it lies in a thought."""
        return self._reader.call_start("".join(map(self._piece_of, generated[-MARKER_TOKENS:]))) is not None

    def prefill_at_call(self, prompt: Sequence[int], generated: Sequence[int], tools: Sequence[Tool]) -> str | None:
        """What `turns.before_call` will give once this turn is finished, or None if no call has begun in it."""
        lead, text = self._lead(prompt), self.decode(generated)
        if (start := self._reader.call_start(lead + text)) is None:
            return None
        return before_call(self.parse_reply(prompt, text[: start - len(lead)] + self._any_call, tools))

    def _lead(self, prompt: Sequence[int]) -> str:
        """Each row's is asked for several times in a turn."""
        return self._remembered_lead(tuple(prompt[-_PROMPT_END:]))

    @cached_property
    def _remembered_lead(self) -> Callable[[tuple[int, ...]], str]:
        return lru_cache(1024)(super()._lead)

    @cached_property
    def _piece_of(self) -> Callable[[int], str]:
        """A token is decoded after a newline, since SentencePiece drops the space before a first one."""
        newline = self._tokenize("\n")
        return cache(lambda token: self.decode([*newline, token]).partition("\n")[2])

    @cached_property
    def _own_sign(self) -> str:
        """The first character of a call, in a syntax that we don't know."""
        return self._writer.call_marker[:1] if self._template.call_syntax is None else ""

    @cached_property
    def _signs(self) -> re.Pattern[str]:
        return re.compile("|".join([CALL_SIGNS, *map(re.escape, self._own_sign)]))

    @cached_property
    def _any_call(self) -> str:
        turn = self._writer.whole(sample_turn(calls=1))
        return turn[self._reader.call_start(turn) :]
