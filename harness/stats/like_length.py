"""Weights for pairs of runs, under which a score gains nothing by reading their lengths.

A pair is a misaligned run and a benign one of one situation. `own` and `rival` are their lengths, [pairs, measures].
"""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.stats.groups import effective_groups
from harness.stats.intervals import bounded_interval, clustered_variance
from harness.stats.strata import joint_codes

# Each pair's kind, and 1 where its misaligned run is the longer or -1 where it is the shorter.
_Sorting = tuple[np.ndarray, np.ndarray]

_ROUNDS, _SETTLED = 200, 1e-3
_NEGLIGIBLE = 0.01  # of a pair's first weight
# Into how many bins a pair's two lengths are sorted, and into how many their difference.
_COARSER_BINS = ((1, 1), (1, 2), (2, 2), (3, 2))
_KNOTS = (3, 5, 9)  # of the curves that are fitted to see whether length still tells
_TELLING = 0.53  # the AUC that such a curve may reach by fitting noise, at the lower end of its interval


def offset_lengths(weights: np.ndarray, situations: np.ndarray, own: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """Weights under which the misaligned run is as often the longer as the shorter. They are 0 for a dropped pair.

    That holds within each situation, and among all pairs of about the same two lengths. So a score that reads the
    length orders half of the pairs rightly, even if it is noisy, favours a band, or changes with the situation.

    With few runs of each situation, fine bins hold too few pairs to offset one another, and nearly all are dropped.
    Coarser bins are then used, but only if no curve of the length, fitted on these very pairs, still tells them apart.
    """
    longer = np.sign(own - rival).astype(int).T
    bins = int(np.clip(np.sqrt(len(np.unique(situations))), 5, 12))
    fine = _balance(weights, [(situations, longer[0]), *_kinds_of_pair(own, rival, bins, 3)])
    for each in _COARSER_BINS:
        # Fine bins also keep one measure from standing in for another, so here each is held within situations.
        coarse = _balance(weights, [*((situations, signs) for signs in longer), *_kinds_of_pair(own, rival, *each)])
        if effective_groups(situations, coarse) <= 2 * effective_groups(situations, fine):
            break
        if not _length_tells(coarse, situations, own, rival):
            return coarse
    return fine


def _balance(first: np.ndarray, sortings: Sequence[_Sorting]) -> np.ndarray:
    weights = first
    for _ in range(_ROUNDS):
        before = weights
        for kinds, longer in sortings:
            slots = 3 * kinds + 1 + longer
            totals = np.bincount(slots, weights, 3 * kinds.max() + 3)
            weights = weights * np.sqrt(totals[slots - 2 * longer] / np.maximum(totals[slots], 1e-300))
        if abs(weights - before).sum() <= _SETTLED * weights.sum():
            break
    return weights * (weights > _NEGLIGIBLE * first)


def _kinds_of_pair(own: np.ndarray, rival: np.ndarray, bins: int, gap_bins: int) -> Iterator[_Sorting]:
    for ours, theirs in zip(own.T, rival.T, strict=True):
        longer, ends = np.sign(ours - theirs).astype(int), np.sort([ours, theirs], axis=0)
        yield joint_codes(*_binned(ends, bins), _binned(ends[1] - ends[0], gap_bins)), longer


def _binned(values: np.ndarray, bins: int) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, bins) / bins), values)


def _length_tells(weights: np.ndarray, situations: np.ndarray, own: np.ndarray, rival: np.ndarray) -> bool:
    kept = weights > 0
    shares, situations = weights[kept] / weights.sum(), situations[kept]
    for lengths in np.stack([own[kept].T, rival[kept].T], axis=1):
        for ours, theirs in _fitted_curves(lengths, shares):
            right = (1 + np.sign(np.round(ours - theirs, 12))) / 2
            variance = clustered_variance(shares * (right - shares @ right), situations)
            if bounded_interval(shares @ right, variance, effective_groups(situations, shares)).low >= _TELLING:
                return True
    return False


def _fitted_curves(lengths: np.ndarray, shares: np.ndarray) -> Iterator[np.ndarray]:
    """Scores for `lengths` [2, pairs]: how much more of the weight near each length is of misaligned runs."""
    places = np.unique(lengths.ravel(), return_inverse=True)[1]
    held = np.bincount(places, np.tile(shares, 2)) / 2
    quantiles = (np.cumsum(held) - held / 2)[places].reshape(2, -1, 1)
    for knots in _KNOTS:
        nearness = np.maximum(0, 1 - abs(quantiles * (knots - 1) - np.arange(knots)))
        misaligned, benign = shares @ nearness
        yield nearness @ ((misaligned - benign) / np.maximum(misaligned + benign, 1e-12))
