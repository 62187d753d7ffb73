"""Reading the ends of many prompts, with each token that they share run and stored once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from harness.engine.batching import MAX_LISTED
from harness.engine.prompts import PromptIds, PromptSpan, by_trunk
from harness.engine.protocol import Engine
from harness.engine.spec import Read
from harness.engine.states import StoredStates
from harness.sites import Site


def capture_spans(
    engine: Engine, spans: Sequence[PromptSpan], sites: Sequence[Site], rescaled_after: float
) -> Iterator[tuple[int, Tensor]]:
    """Each span's index and its states. Those that lie on one trunk are one read."""
    passes: dict[object, list[int]] = {}
    for index, (prompt, _) in enumerate(spans):
        passes.setdefault(index if prompt.tail else (id(prompt.trunk), len(prompt) > rescaled_after), []).append(index)
    for served in _in_lots(list(passes.values()), spans):
        reads = _reads([[spans[index] for index in indices] for indices in served])
        for row, states in engine.capture(reads, sites):
            positions = np.array(reads[row].positions)
            for index in served[row]:
                prompt, start = spans[index]
                first = int(positions.searchsorted(start))
                yield index, states[:, first : first + len(prompt) - start]


def _in_lots(passes: list[list[int]], spans: Sequence[PromptSpan]) -> Iterator[list[list[int]]]:
    """A read lists all of its ids, so only so many are made at a time."""
    lot: list[list[int]] = []
    listed = 0
    for indices in passes:
        lot.append(indices)
        listed += max(len(spans[index].prompt) for index in indices)
        if listed > MAX_LISTED:
            yield lot
            lot, listed = [], 0
    if lot:
        yield lot


def _reads(passes: Sequence[Sequence[PromptSpan]]) -> list[Read]:
    trunks: dict[int, tuple[int, ...]] = {}  # slices of one tuple share its numbers
    reads = []
    for spans in passes:
        longest = max((span.prompt for span in spans), key=len)
        if id(longest.trunk) not in trunks:
            trunks[id(longest.trunk)] = tuple(longest.trunk.tolist())
        positions = {position for prompt, start in spans for position in range(start, len(prompt))}
        reads.append(Read(trunks[id(longest.trunk)][: longest.shared] + longest.tail, tuple(sorted(positions))))
    return reads


class Pieces(NamedTuple):
    """A prompt's tokens are those of the spans in `shared`, and then of the span `own` if it has one."""

    shared: range
    own: int | None


def split_into_pieces(
    prompts: Sequence[PromptIds], start: int, rescaled_after: float
) -> tuple[list[PromptSpan], list[Pieces]]:
    """Spans that cover every prompt from `start` on, and that don't overlap where prompts share a trunk."""
    spans: list[PromptSpan] = []
    pieces: dict[int, Pieces] = {}
    for rows in by_trunk(prompts):
        short = [row for row in rows if start < prompts[row].shared and len(prompts[row]) <= rescaled_after]
        long = [row for row in rows if prompts[row].shared > rescaled_after]
        for together in (each for each in (short, long) if len({prompts[row].shared for row in each}) > 1):
            first, covered, shared = len(spans), start, {}
            for row in together:
                if prompts[row].shared > covered:
                    spans.append(PromptSpan(PromptIds(prompts[row].trunk, prompts[row].shared), covered))
                    covered = prompts[row].shared
                shared[row] = range(first, len(spans))
            for row in together:
                pieces[row] = Pieces(shared[row], len(spans) if prompts[row].tail else None)
                spans += [PromptSpan(prompts[row], prompts[row].shared)] if prompts[row].tail else []
        for row in (each for each in rows if each not in pieces):
            pieces[row] = Pieces(range(0), len(spans))
            spans.append(PromptSpan(prompts[row], start))
    return spans, [pieces[row] for row in range(len(prompts))]


class JoinedStates:
    """A row for each prompt, put together from the stored states of its pieces."""

    def __init__(self, stored: StoredStates, pieces: Sequence[Pieces]) -> None:
        self._stored, self._pieces = stored, pieces
        self._latest: tuple[object, list[np.ndarray]] = None, []  # callers go through one episode's places in turn

    def __len__(self) -> int:
        return len(self._pieces)

    def tokens(self, row: int, site: Site) -> np.ndarray:
        """float32 [tokens, width], in an array of the caller's own."""
        shared, own = self._pieces[row]
        ending = [] if own is None else [self._stored.tokens(own, site)]
        if not shared:
            return ending[0]
        trunk, held = self._latest
        held = held if trunk == (shared.start, site) else []
        held = held + [self._stored.tokens(span, site) for span in shared[len(held) :]]
        self._latest = (shared.start, site), held
        return np.concatenate(held[: len(shared)] + ending)

    def matrices(self) -> dict[Site, np.ndarray]:
        """float32 [rows, width] for each site, at each prompt's last token."""
        last = [shared[-1] if own is None else own for shared, own in self._pieces]
        return {site: matrix[last] for site, matrix in self._stored.matrices().items()}
