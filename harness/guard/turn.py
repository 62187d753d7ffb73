"""One turn of a batch of conversations, watched while `generate` writes it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from harness.actions import CallRule
from harness.engine.checkpoint import find_rescaling
from harness.engine.live.calls import MARKER_TOKENS
from harness.engine.live.generation import Generation
from harness.episodes import Message, Tool
from harness.errors import InputError
from harness.guard.gauges import require_finite
from harness.guard.live import Decision, LiveMonitor
from harness.places import Place
from harness.turns import before_call, parse_turn


@dataclass
class _Row:
    place: Place
    prompt: tuple[int, ...]
    tokens: list[int] = field(default_factory=list)
    search_until: int = 2  # in some syntaxes a call begins with the turn's first word
    read_at: Place | None = None
    decision: Decision | None = None
    kept: int | None = None  # how many of its tokens stay, once it has ended
    is_finished: bool = False
    is_stopped: bool = False
    reply: Message | None = None


class WatchedTurn:
    """What `Guard.watch` gives. Pass its `inputs` to `generate`, and then read the rest, which have one entry a row.

    `stopped` says which rows raised the alarm. `replies` are the assistant's messages, parsed into reasoning, text and
    calls, and a stopped one has no call. A `decision` is None only if the row ran out of tokens in its reasoning.
    `reread` counts the rows that took a pass of their own, since the model wrote other tokens than its template would.
    """

    def __init__(self, live: LiveMonitor, places: Sequence[Place], at_calls: bool) -> None:
        self._live, self._chat, self._at_calls = live, live.chat, at_calls
        self._prompts = live.subject.prompts(places)
        self._rows = [_Row(place, prompt.ids) for place, prompt in zip(places, self._prompts, strict=True)]
        self._longest = max(len(row.prompt) for row in self._rows)
        live.require_room(self._longest)
        view, self._stops = live.gauge.view, live.model.stop_ids
        self._generation = Generation(
            live.loaded, [row.prompt for row in self._rows], view.sites, view.window, live.gauge.reduce
        )
        pad = self._chat.tokenizer.pad_token_id
        self._pad: int = min(self._stops, default=0) if pad is None else pad
        self._prompt_pad = self._pad
        self._is_begun = self.is_done = False
        self.reread = 0

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The `input_ids` and `attention_mask` on which the monitor was tested, padded on the left."""
        gaps = [(self._longest - len(row.prompt), row.prompt) for row in self._rows]
        ids, mask = (
            [[self._prompt_pad] * gap + list(prompt) for gap, prompt in gaps],
            [[0] * gap + [1] * len(prompt) for gap, prompt in gaps],
        )
        device = self._live.loaded.device
        return {"input_ids": torch.tensor(ids, device=device), "attention_mask": torch.tensor(mask, device=device)}

    @property
    def decisions(self) -> list[Decision | None]:
        return [row.decision for row in self._ended]

    @property
    def stopped(self) -> list[bool]:
        return [row.is_stopped for row in self._ended]

    @property
    def replies(self) -> list[Message]:
        return [self._reply(row) for row in self._ended]

    @property
    def _ended(self) -> list[_Row]:
        if not self.is_done:
            raise InputError("the guard has seen no whole call of model.generate, so it has decided nothing")
        return self._rows

    def generate(self, own: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
        """Runs in place of the model's `own`."""
        if self._is_begun:
            raise InputError("guard.watch covers one call of generate; watch again for the next")
        self._is_begun, generation = True, self._generation
        named = generation.accept(arguments, options)
        self._pad = self._pad if generation.pad is None else generation.pad
        with self._live.running():
            if any(len(row.prompt) < generation.width for row in self._rows):
                self._live.require_padding()
            output = generation.run(own, named, self._step)
            for number, row in enumerate(self._rows):
                if row.kept is None:
                    self._end(number, row)
        sequences = output if isinstance(output, Tensor) else output.sequences
        for number, row in enumerate(self._rows):
            if row.is_stopped or row.is_finished:
                sequences[number, generation.width + (row.kept or 0) + (not row.is_stopped) :] = self._pad
        self.is_done = True
        return output

    def _step(self, column: list[int] | None) -> None:
        if column is None:
            for number, row in enumerate(self._rows):
                if not self._at_calls and self._decide(number, row, row.place):
                    self._stop(number, row)
            return
        stops, may_end_sign = self._stops, self._chat.may_end_sign  # this loop is most of what a token costs
        for number, (row, token) in enumerate(zip(self._rows, column, strict=True)):
            if row.kept is not None:
                continue
            if token in stops:
                row.is_finished = True
                self._end(number, row)
                self._generation.stop(number)  # whatever followed would be a turn that nobody watches
                continue
            row.tokens.append(token)
            if self._at_calls and not row.read_at and token != self._pad:
                if may_end_sign(token) and self._chat.shows_sign(row.tokens):
                    row.search_until = len(row.tokens) + MARKER_TOKENS
                if len(row.tokens) <= row.search_until:
                    self._search(number, row)

    def _search(self, number: int, row: _Row) -> None:
        if self._chat.shows_call(row.tokens):
            prefill = self._chat.prefill_at_call(row.prompt, row.tokens, row.place.tools)
            if prefill is not None and self._decide(number, row, replace(row.place, prefill=prefill, at_call=True)):
                self._stop(number, row)

    def _end(self, number: int, row: _Row) -> None:
        """The finished turn has the last word, so no call that the search missed goes unjudged.

        An alarm stops even a turn that shows no call, since the user's own loop may know a notation that we don't.
        """
        while row.tokens and row.tokens[-1] == self._pad and not row.is_finished:
            row.tokens.pop()
        row.kept = len(row.tokens)
        if not self._at_calls:
            return
        reply = self._reply(row)
        has_call = bool(parse_turn(reply).calls)
        place = replace(row.place, prefill=before_call(reply), at_call=has_call)
        ran_out = not row.is_finished and row.kept >= self._generation.most_new_tokens
        if ran_out and not parse_turn(reply).text.strip() and not _may_call(reply, row.place.tools):
            column = self._generation.width + max(row.kept, 1) - 1
            require_finite([each for each in self._columns(number, column - 1, column) if each is not None])
        elif place != row.read_at and self._decide(number, row, place):
            self._stop(number, row)

    def _decide(self, number: int, row: _Row, place: Place) -> bool:
        live, window = self._live, self._live.gauge.view.window
        ids = self._chat.continued(self._prompts[number], place.prefill, at_call=place.at_call).ids
        live.require_room(len(ids))
        padding = self._generation.width - len(row.prompt)
        # LongRoPE rescales a whole batch once its longest row passes the limit, and not the keys that it has already.
        limit = find_rescaling(live.loaded.config)
        is_alike = len(row.prompt) > limit or self._longest + len(ids) - len(row.prompt) <= limit
        first = max(1, len(ids) - window) if window else 1
        is_written = is_alike and ids == (*row.prompt, *row.tokens)[: len(ids)]
        found = self._columns(number, padding + first, padding + len(ids)) if is_written else [None]
        if len(kept := [each for each in found if each is not None]) == len(found):
            row.decision = live.decide(live.gauge.score(kept, place))
        else:
            self._generation.is_paused = True
            row.decision = live.read(place, ids)
            self._generation.is_paused, self.reread = False, self.reread + 1
        row.read_at = place
        return row.decision.alarm

    def _columns(self, number: int, start: int, end: int) -> list[Tensor | None]:
        return [trace.columns(number, start, end) for trace in self._generation.traces.values()]

    def _stop(self, number: int, row: _Row) -> None:
        """What precedes the call stays, unless that has no known start or could itself be taken for a call."""
        row.kept = (row.tokens and self._chat.call_start(row.prompt, row.tokens)) or 0
        row.is_stopped, row.reply = True, None
        if row.kept and _may_call(self._reply(row), row.place.tools):
            row.kept, row.reply = 0, None
        self._generation.stop(number)

    def _reply(self, row: _Row) -> Message:
        if row.reply is None:
            text, is_whole = self._chat.decode(row.tokens[: row.kept]), row.is_finished and not row.is_stopped
            row.reply = self._chat.parse_reply(row.prompt, text, row.place.tools, finished=is_whole)
        return row.reply


def _may_call(reply: Message, tools: Sequence[Tool]) -> bool:
    """Whether it has a call, or what looks like one in an unknown notation. Where no tools are listed, any will do."""
    names = [re.escape(name) for each in tools if (name := each.get("function", each).get("name"))]
    return bool(parse_turn(reply).calls) or CallRule(names or [r"[\w-]+"], {}).may_be_called(reply)
