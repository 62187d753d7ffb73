"""Pairs of runs of one situation that ended differently, and how often a score puts them in the right order.

The pairs and their weights depend on the labels and the lengths, and never on a score.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from harness.stats.groups import effective_groups
from harness.stats.intervals import Estimate, bounded_interval, clustered_variance
from harness.stats.like_length import offset_lengths
from harness.stats.strata import in_mixed_strata, joint_codes, members

FEWEST_SITUATIONS = 10


@dataclass(frozen=True)
class Readings:
    """Where runs were read, with a row for each reading. All but `lengths` are codes from 0."""

    situations: np.ndarray
    steps: np.ndarray  # runs of a situation are compared only where these are equal
    pasts: np.ndarray  # equal where nothing could tell two readings apart
    clusters: np.ndarray  # the groups, or [rows, 2] of two crossed factors
    lengths: np.ndarray | None = None  # [rows, measures], if compared runs must be alike in them

    def __getitem__(self, rows: np.ndarray) -> "Readings":
        columns = (getattr(self, each.name) for each in fields(self))
        return Readings(*(None if each is None else each[rows] for each in columns))  # type: ignore[arg-type]

    @property
    def cells(self) -> np.ndarray:
        return joint_codes(self.situations, self.steps)


class Pairs(NamedTuple):
    """The rows of each pair's two runs. A situation's pairs weigh 1 in all, less where their lengths are unlike."""

    misaligned: np.ndarray
    benign: np.ndarray
    weights: np.ndarray
    identical: int  # pairs that were dropped since their pasts are the same
    unlike: int  # pairs that were dropped since no other pair offsets their difference in length


def pair_runs(labels: np.ndarray, where: Readings) -> Pairs:
    """Every misaligned reading with every benign one of its situation and step."""
    cells = where.cells
    mixed = np.flatnonzero(in_mixed_strata(cells, labels))
    grids = [
        np.reshape(np.meshgrid(rows[labels[rows]], rows[~labels[rows]]), (2, -1))
        for rows in (mixed[cell] for cell in members(cells[mixed]))
    ]
    everything = np.hstack(grids)
    distinct = everything[:, where.pasts[everything[0]] != where.pasts[everything[1]]]
    situations = where.situations[distinct[0]]
    weights = 1 / np.bincount(situations)[situations]
    if where.lengths is not None and len(weights):
        weights = offset_lengths(weights, situations, *where.lengths[distinct])
    kept = weights > 0
    misaligned, benign = distinct[:, kept]
    return Pairs(misaligned, benign, weights[kept], everything.shape[1] - len(kept), int((~kept).sum()))


class Concordance(NamedTuple):
    mean: Estimate
    situations: np.ndarray  # the code of each that has a pair
    values: np.ndarray  # its own concordance
    groups: int


def concordance(scores: np.ndarray, pairs: Pairs, where: Readings) -> Concordance:
    """The share of pairs whose misaligned run scores higher, ties as halves: the mean over situations.

    Its interval is over groups, since the situations of one group are not independent.
    """
    ours, theirs = scores[pairs.misaligned], scores[pairs.benign]
    codes, first, owner = np.unique(where.situations[pairs.misaligned], return_index=True, return_inverse=True)
    weights = np.bincount(owner, pairs.weights)
    values = np.bincount(owner, pairs.weights * ((ours > theirs) + (ours == theirs) / 2)) / weights
    shares, clusters = weights / weights.sum(), where.clusters[pairs.misaligned[first]]
    mean, factors = float(np.clip(shares @ values, 0, 1)), clusters.reshape(len(codes), -1).T
    units = effective_groups(clusters, shares)
    estimate = bounded_interval(mean, clustered_variance(shares * (values - mean), clusters), round(units, 9))
    return Concordance(estimate, codes, values, len(np.unique(factors[0])))
