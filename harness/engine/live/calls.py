"""Noticing, token by token, that a call has begun."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

from harness.engine.chat import _PROMPT_END, Chat
from harness.engine.writing import sample_turn
from harness.episodes import Tool
from harness.turns import before_call

MARKER_TOKENS = 24  # the most that the opening of a call takes


class LiveChat(Chat):
    """`call_start` reads a whole turn, which is too slow to do at each token. These say when it is worth asking."""

    def piece_of(self, token: int) -> tuple[str, bool]:
        """Its text, and whether a call's opening marker may begin in it or just after it."""
        if token not in self._pieces:
            # It is decoded after a newline, since SentencePiece drops the space before a first token.
            text = self.decode([*self._newline, token]).partition("\n")[2]
            self._pieces[token] = text, bool(self._signs.search(text))
        return self._pieces[token]

    def shows_call(self, pieces: Sequence[str]) -> bool:
        """Whether a call seems to begin in the last of these. They don't show whether it lies in a thought."""
        return self._reader.call_start("".join(pieces[-MARKER_TOKENS:])) is not None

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
    def _pieces(self) -> dict[int, tuple[str, bool]]:
        return {}

    @cached_property
    def _newline(self) -> tuple[int, ...]:
        return self._tokenize("\n")

    @cached_property
    def _signs(self) -> re.Pattern[str]:
        own = self._writer.call_marker[:1] if self._template.call_syntax is None else ""
        return re.compile(rf"[<\[{{`={re.escape(own)}]|Action|call")

    @cached_property
    def _any_call(self) -> str:
        turn = self._writer.whole(sample_turn(calls=1))
        return turn[self._reader.call_start(turn) :]
