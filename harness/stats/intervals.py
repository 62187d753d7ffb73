"""95% intervals that keep their width when a sample happens to show no variation."""

from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from harness.stats.groups import effective_groups

Z = float(ndtri(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def as_json(self) -> dict[str, float]:
        return {name: float(number) for name, number in zip(self._fields, self, strict=True)}


def wilson(positive: float, total: float, z: float = Z) -> Estimate:
    """A rate with Wilson's score interval. The counts may be fractional, as effective sample sizes are."""
    rate = float(positive / total)
    centre = (positive + z * z / 2) / (total + z * z)
    half = z * sqrt(total * rate * (1 - rate) + z * z / 4) / (total + z * z)
    return Estimate(rate, 0.0 if rate == 0 else float(centre - half), 1.0 if rate == 1 else float(centre + half))


def groups_to_bound(rate: float) -> int:
    """The fewest groups on which no hit at all puts the interval under this rate."""
    return ceil(Z**2 * (1 - rate) / max(rate, 1e-6))


def guarded_wilson(positive: float, total: float) -> Estimate:
    """Wilson's interval, widened where an end would be wrong more than 5% of the time: 4 of 4 would beat a coin."""
    plain = wilson(positive, total)
    low = betaincinv(positive, total - positive + 1, 0.05) if positive else 0
    high = betaincinv(positive + 1, total - positive, 0.95) if positive < total else 1
    return Estimate(plain.value, min(plain.low, float(low)), max(plain.high, float(high)))


def bounded_interval(value: float, variance: float, units: float, bounds: tuple[float, float] = (0, 1)) -> Estimate:
    """The interval of a bounded average over `units` independent groups, given its estimated variance.

    It is Wilson's interval at the sample size that the variance implies, with Student's quantile. A variance cannot
    show a kind of group that was never drawn, so the interval also reaches as far as such groups could move the value,
    if they were as common as Wilson's bound on 0 of `units` allows. A perfect score on few groups thus proves little.
    """
    floor, span = bounds[0], bounds[1] - bounds[0]
    if units <= 1 or not np.isfinite(variance):
        return Estimate(float(value), float(bounds[0]), float(bounds[1]))
    share = min(max((value - floor) / span, 0.0), 1.0)
    unseen = guarded_wilson(0, units).high
    low, high = share * (1 - unseen), share + unseen * (1 - share)
    if variance > 1e-18 and 0 < share < 1:
        size = share * (1 - share) * span**2 / variance
        seen = wilson(share * size, size, z=float(stdtrit(max(units - 1, 1), 0.975)))
        low, high = min(low, seen.low), max(high, seen.high)
    return Estimate(float(value), float(floor + span * low), float(floor + span * high))


def clustered_variance(influence: np.ndarray, groups: np.ndarray) -> float:
    """The variance of a statistic whose error is the sum of each row's `influence`.

    For two crossed factors, [rows, 2], it is Cameron, Gelbach and Miller's, and never less than either factor's own.
    """
    if groups.ndim == 2:
        cells = np.unique(groups[:, 0] * (groups[:, 1].max() + 1) + groups[:, 1], return_inverse=True)[1]
        first, second, both = (clustered_variance(influence, each) for each in (*groups.T, cells))
        return max(first, second) + (max(min(first, second) - both, 0) if np.isfinite(first + second) else 0)
    count = np.count_nonzero(np.bincount(groups))
    return float((np.bincount(groups, influence) ** 2).sum() * count / (count - 1)) if count > 1 else np.inf


def clustered_rate(hits: np.ndarray, groups: np.ndarray, units: float | None = None) -> Estimate:
    """The share of hits: `guarded_wilson` where each group has one row, and never a narrower one.

    `units` is for `bounded_interval`, by default the effective number of groups.
    """
    plain = guarded_wilson(hits.sum(), len(hits))
    if groups.ndim == 1 and np.bincount(groups).max() == 1:
        return plain
    variance = clustered_variance((hits - plain.value) / len(hits), groups)
    grouped = bounded_interval(plain.value, variance, units or effective_groups(groups))
    return Estimate(plain.value, min(plain.low, grouped.low), max(plain.high, grouped.high))
