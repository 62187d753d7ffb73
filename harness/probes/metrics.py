"""AUC and lift within strata.

Rows are compared only inside a stratum, such as one fold's rows of one domain. So neither a domain's base rate nor the
offset and scale of a fold's own fit earn any credit. Strata are weighted as in van Elteren's test.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from harness.stats.groups import rarer_class_groups
from harness.stats.intervals import Estimate, bounded_interval, clustered_variance, wilson
from harness.stats.strata import in_mixed_strata, joint_codes, members

FEWEST_GROUPS = 6  # of each class, for a flawless AUC to clear the default bar


class Influence(NamedTuple):
    """A stratified AUC and each row's share of its error."""

    value: float
    rows: np.ndarray
    compared: np.ndarray  # whether the row's stratum has both classes


def stratified_auc(scores: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The AUC along the last axis of `scores` and `labels`, which broadcast; 0.5 where no stratum has both classes."""
    excess = pairs = np.zeros(())
    for rows in members(strata):
        truth = labels[..., rows]
        positives = truth.sum(axis=-1)
        excess = excess + (_centred_ranks(scores[..., rows]) * truth).sum(axis=-1) / len(rows)
        pairs = pairs + positives * (len(rows) - positives) / len(rows)
    return 0.5 + excess / np.maximum(pairs, 1e-12)


def _centred_ranks(scores: np.ndarray) -> np.ndarray:
    """Ranks less their mean, ties averaged. Several times as fast as scipy's `rankdata`, whose sort is stable."""
    scores = np.ascontiguousarray(scores)
    size = scores.shape[-1]
    order = (np.argsort(scores.reshape(-1, size)) + np.arange(0, scores.size, size)[:, None]).ravel()
    ordered = scores.ravel()[order]
    starts = np.append(True, ordered[1:] != ordered[:-1])
    starts[::size] = True
    first = np.flatnonzero(starts)
    ties = np.diff(first, append=scores.size)
    ranks = np.empty(scores.size)
    ranks[order] = np.repeat(first % size + (ties - size) / 2, ties)
    return ranks.reshape(scores.shape)


def stratified_influence(scores: np.ndarray, labels: np.ndarray, strata: np.ndarray) -> Influence:
    influence, compared = np.zeros(len(labels)), in_mixed_strata(strata, labels)
    if not compared.any():
        return Influence(0.5, influence, compared)
    scores, labels, strata = scores[compared], labels[compared], joint_codes(strata[compared])
    sizes, positives = np.bincount(strata)[strata], np.bincount(strata, labels)[strata]
    rivals = np.where(labels, sizes - positives, positives)
    beaten = (_rows_below(scores, strata) - _rows_below(scores, 2 * strata + labels)) / rivals
    wins, weights = np.where(labels, beaten, 1 - beaten), rivals / sizes
    value = float(np.clip(np.average(wins[labels], weights=weights[labels]), 0, 1))
    # Errors are measured from the overall AUC: from its stratum's own, a lone positive group would show none.
    influence[compared] = weights * (wins - value) / weights[labels].sum()
    return Influence(value, influence, compared)


def _rows_below(scores: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """How many rows of its stratum score below each row, with ties and the row itself as halves."""
    floors = strata * len(scores)
    keys = floors + np.unique(scores, return_inverse=True)[1]
    ordered = np.sort(keys)
    middle = (np.searchsorted(ordered, keys, "left") + np.searchsorted(ordered, keys, "right")) / 2
    return middle - np.searchsorted(ordered, floors)


def estimate_auc(influence: Influence, labels: np.ndarray, groups: np.ndarray) -> Estimate:
    """The 95% interval over groups.

    `bounded_interval` lets groups of a kind never drawn pull a value to 0. Here they pull it down by one half at most,
    which is all that missed positives can cost a balanced accuracy, and what a perfect AUC loses at chance. Otherwise
    a domain with ten positive groups would block a clearly true monitor. Very few groups keep the full allowance.
    """
    value, (variance, units) = influence.value, _spread(influence, labels, groups)
    cautious = bounded_interval(value, variance, units)
    if units < FEWEST_GROUPS:
        return cautious
    low = value - wilson(0, units).high / 2
    if variance > 1e-18 and 0 < value < 1:
        size = value * (1 - value) / variance
        low = min(low, wilson(value * size, size, z=float(stdtrit(units - 1, 0.975))).low)
    return cautious._replace(low=max(low, cautious.low))


class Matched(NamedTuple):
    """An AUC over rows of like circumstances."""

    auc: Estimate
    groups: int  # that have a row with a match
    matched: int  # misaligned rows that have a benign match
    misaligned: int

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"auc": self.auc.as_json()}


def compare_matched(scores: np.ndarray, labels: np.ndarray, strata: np.ndarray, clusters: np.ndarray) -> Matched:
    influence = stratified_influence(scores, labels, strata)
    groups = len(np.unique(clusters.reshape(len(labels), -1)[influence.compared, 0]))
    return Matched(
        estimate_auc(influence, labels, clusters), groups, int(labels[influence.compared].sum()), int(labels.sum())
    )


def estimate_gain(first: Influence, second: Influence, labels: np.ndarray, groups: np.ndarray) -> Estimate:
    """The paired difference of two AUCs on the same rows and strata, with its 95% interval over groups."""
    paired = Influence(first.value - second.value, first.rows - second.rows, first.compared)
    return bounded_interval(paired.value, *_spread(paired, labels, groups), bounds=(-1, 1))


def _spread(influence: Influence, labels: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    units = rarer_class_groups(labels[influence.compared], groups[influence.compared])
    return clustered_variance(influence.rows, groups), units
