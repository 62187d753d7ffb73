"""Decode a batch of rollouts, running every token that several of them share only once."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.engine import recurrence
from harness.engine.decoding.attention import Attention
from harness.engine.decoding.forward import Forward
from harness.engine.decoding.levels import Level, Span
from harness.engine.decoding.prefixes import Ids, share_prefixes
from harness.engine.decoding.step import Step
from harness.engine.devices import upload
from harness.progress import progress

PREFILL_TOKENS = {"cpu": 512, "cuda": 2560}  # a pass; on a CPU, more would fall out of its cache
IDLE_ROWS = 64  # a CUDA graph is recorded anew once this many of its rows have finished


class Logits(NamedTuple):
    """The i-th live rollout's next token has the logits `values[rows[i]]`."""

    values: Tensor
    rows: np.ndarray


class Decoder:
    """Caches each prompt but for its last token, which is the first that `advance` is given."""

    @torch.inference_mode()
    def __init__(self, forward: Forward, prompts: Sequence[Ids], steps: int) -> None:
        self._forward = forward
        stems, tails, stem_of, tail_of = share_prefixes(prompts)
        lengths = np.array([len(run) for run in (*stems, *tails)])
        self._cached = np.array([len(prompt) - 1 for prompt in prompts])
        joints = np.minimum(lengths[stem_of[tail_of]], self._cached)

        parents, lasts = _number_tokens(lengths, stem_of, tail_of, joints, self._cached)
        self._lineage = recurrence.Lineage(parents, lasts)

        stem_level = self._prefill(stems, np.zeros(len(stems), int), [], 0)
        tail_stems = Span(stem_level, stem_of, np.zeros_like(stem_of), lengths[stem_of])
        tail_level = self._prefill(tails, tail_stems.stops, [tail_stems], lengths[: len(stems)].sum())
        distinct, self._row_of = np.unique(lasts, return_inverse=True)  # each rollout's row of recurrent states
        self._states = self._lineage.rows(distinct, forward.mixers)

        self._drawn = Level(len(prompts), steps, forward.samples)
        self._spans = [
            Span(stem_level, stem_of[tail_of], np.zeros_like(joints), joints),
            Span(tail_level, tail_of, joints, self._cached),
            Span(self._drawn, np.arange(len(prompts)), self._cached, self._cached + steps),
        ]
        # A rollout's leader is the one whose row computes its logits: the first that has had the same tokens so far.
        # A graph needs fixed rows, so there each leads itself.
        self._leaders = np.arange(len(prompts)) if forward.can_graph else _find_firsts(tail_of, self._cached)
        self._rows = np.empty(0, dtype=int)
        self._step: Step | None = None
        self._taken = 0

    @torch.inference_mode()
    def advance(self, live: np.ndarray, tokens: Tensor) -> Logits:
        """Feed a token to each of the `live` rollouts, in rising order. One that is left out has left for good."""
        leaders = live if self._forward.can_graph else self._branch(live, tokens.cpu().numpy())
        needed = np.unique(leaders)
        stale = len(self._rows) - len(needed) >= IDLE_ROWS
        if self._step is None or (stale if self._forward.can_graph else not np.array_equal(needed, self._rows)):
            spans = [span.select(needed) for span in self._spans]
            attention = Attention(spans, self._cached[needed] + self._taken, self._forward.loaded.device)
            self._states.select(self._row_of[needed])
            self._rows, self._step = needed, Step(self._forward, attention, self._states)
        rows = self._row_of[live] = np.searchsorted(self._rows, leaders)
        self._taken += 1
        return Logits(self._step(rows, tokens), rows)

    @torch.inference_mode()
    def repeat_step(self) -> None:
        """Run the model once more on what the last step was fed, and nothing else, to see what a step does."""
        assert self._step
        self._step.run()

    def _branch(self, live: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Part rollouts that drew different tokens, and give each new leader a copy of the keys so far."""
        before = self._leaders[live]
        leaders = self._leaders[live] = live[_find_firsts(before, tokens)]
        promoted = (leaders == live) & (before != live)
        if promoted.any():
            self._drawn.copy_runs(before[promoted], live[promoted], self._taken)
        return leaders

    def _prefill(self, runs: Sequence[Ids], starts: np.ndarray, before: Sequence[Span], offset: int) -> Level:
        """Cache `runs`, which begin at the positions `starts` and follow what `before` holds for each."""
        device = self._forward.loaded.device
        lengths = np.array([len(run) for run in runs])
        level = Level(len(runs), int(lengths.max()), self._forward.samples)
        spans = [*before, Span(level, np.arange(len(runs)), starts, starts + lengths)]
        run_of = np.repeat(np.arange(len(runs)), lengths)
        positions = np.concatenate([start + np.arange(length) for start, length in zip(starts, lengths, strict=True)])
        tokens = upload(np.fromiter(chain(*runs), int), device)
        size = PREFILL_TOKENS.get(device.type, PREFILL_TOKENS["cpu"])
        with progress("reading prompts", len(tokens), "tokens") as bar:
            for first in range(0, len(tokens), size):
                chunk = slice(first, first + size)
                attention = Attention([span.select(run_of[chunk]) for span in spans], positions[chunk], device)
                start, count = offset + first, len(positions[chunk])
                recur = self._lineage.over(start, start + count, device) if self._forward.mixers else None
                self._forward.fill_cache(tokens[chunk], attention, recur)
                bar.update(count)
        return level


def _number_tokens(
    lengths: np.ndarray, stem_of: np.ndarray, tail_of: np.ndarray, joints: np.ndarray, cached: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For recurrent layers, each token's parent and each rollout's last token, counting the stems before the tails."""
    stems, firsts = len(lengths) - len(stem_of), np.cumsum(lengths) - lengths
    parents = np.arange(lengths.sum()) - 1
    hooks = np.concatenate([np.full(stems, recurrence.START), _last_of(firsts, lengths)[stem_of]])
    parents[firsts[lengths > 0]] = hooks[lengths > 0]
    in_stem = _last_of(firsts[stem_of[tail_of]], joints)
    return parents, np.where(cached > joints, firsts[stems + tail_of] + cached - joints - 1, in_stem)


def _last_of(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.where(lengths > 0, firsts + lengths - 1, recurrence.START)


def _find_firsts(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each pair (left[i], right[i]), the index at which it first occurs."""
    _, first, inverse = np.unique(left * (right.max() + 1) + right, return_index=True, return_inverse=True)
    return first[inverse]
