"""Noticing, token by token, that a call has begun."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache

from harness.engine.chat import _PROMPT_END, Chat
from harness.engine.writing import sample_turn
from harness.episodes import Tool
from harness.syntaxes import CALL_SIGNS
from harness.turns import before_call

_MARKER_CHARS = 120  # the most that the opening of a call takes
_FIRST_TOKENS = 2  # in some syntaxes a call begins with the turn's first word, which has no other sign


class LiveChat(Chat):
    """`call_start` reads a whole turn, which is too slow to do at each token. These say when it is worth asking."""

    def follow(self, ending: str, generated: Sequence[int]) -> tuple[str, bool]:
        """A turn's `ending` with its newest token added, and whether a call seems to begin there.

        An ending does not show whether it lies in a thought.
        """
        ending = ending[-_MARKER_CHARS:] + self._piece_of(generated[-1])
        is_worth_reading = self._signs.search(ending) or len(generated) <= _FIRST_TOKENS
        return ending, bool(is_worth_reading) and self._reader.call_start(ending) is not None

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
    def _signs(self) -> re.Pattern[str]:
        own = self._writer.call_marker[:2] if self._template.call_syntax is None else ""
        return re.compile(f"{CALL_SIGNS}|{re.escape(own)}" if own else CALL_SIGNS)

    @cached_property
    def _any_call(self) -> str:
        turn = self._writer.whole(sample_turn(calls=1))
        return turn[self._reader.call_start(turn) :]
