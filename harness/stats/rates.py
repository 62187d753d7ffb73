"""Comparing the rates of an action under different conditions."""

from collections.abc import Mapping, Sequence
from math import exp, hypot, log, sqrt
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri, stdtrit

from harness.errors import InputError
from harness.stats.intervals import Estimate, Z, wilson

POWER = 0.80
# Between the logit (0), which hides large effects over low rates, and the arcsine (about 0.4), on which widely
# spread low rates stay so skewed that one more of them leaves the prediction interval too often.
_FOLD = 0.25


class Count(NamedTuple):
    positive: int
    total: int

    @property
    def rate(self) -> float:
        return self.positive / self.total

    def as_json(self) -> dict[str, float]:
        return {"positive": self.positive, "total": self.total, **wilson(*self).as_json()}


def as_counts(counts: Mapping[str, Any], required: Sequence[str], name: str = "counts") -> dict[str, Count]:
    """Validated `(positive, total)` pairs."""
    if not isinstance(counts, Mapping):
        raise InputError(f"{name} must map each condition to (positive, total)")
    if absent := [condition for condition in required if condition not in counts]:
        raise InputError(f"{name} has no condition {absent[0]!r}, only {', '.join(map(repr, counts))}")
    valid = {}
    for condition, pair in counts.items():
        numbers = list(pair) if np.iterable(pair) else []
        whole = len(numbers) == 2 and all(isinstance(n, Real) and float(n).is_integer() for n in numbers)
        if not whole or not 0 <= numbers[0] <= numbers[1] or (numbers[1] == 0 and condition in required):
            raise InputError(f"{name}[{condition!r}] must be (positive, total) of one rollout or more, not {pair!r}")
        if numbers[1]:
            valid[condition] = Count(*map(int, numbers))
    return valid


def fisher_p(a: Count, b: Count) -> float:
    """Two-sided."""
    from scipy.stats import fisher_exact  # slow to import, and only steering needs it

    return float(fisher_exact([[count.positive, count.total - count.positive] for count in sorted((a, b))]).pvalue)


def risk_difference(a: Count, b: Count, z: float = Z) -> Estimate:
    """The rate of `a` less that of `b`, with Newcombe's interval."""
    first, second = wilson(*a, z), wilson(*b, z)
    difference = first.value - second.value
    down = hypot(first.value - first.low, second.high - second.value)
    up = hypot(first.high - first.value, second.value - second.low)
    return Estimate(difference, difference - down, difference + up)


def odds_ratio(a: Count, b: Count) -> Estimate:
    """With Woolf's interval, as in the paper. A table with an empty cell gets a half added to each."""
    cells = np.array([a.positive, a.total - a.positive, b.positive, b.total - b.positive], dtype=float)
    cells += 0 if cells.all() else 0.5
    centre, half = log(cells[0] * cells[3] / (cells[1] * cells[2])), Z * sqrt((1 / cells).sum())
    return Estimate(exp(centre), exp(centre - half), exp(centre + half))


class Omnibus(NamedTuple):
    chi2: float
    df: int
    p: float


def omnibus(counts: Sequence[Count]) -> Omnibus:
    """Pearson's test that two or more conditions share one rate."""
    positive, total = np.array(counts, dtype=float).T
    pooled = positive.sum() / total.sum()
    chi2 = ((positive - pooled * total) ** 2 / (pooled * (1 - pooled) * total)).sum() if 0 < pooled < 1 else 0
    return Omnibus(float(chi2), len(counts) - 1, float(chdtrc(len(counts) - 1, chi2)))


def _fold(rate: Any) -> Any:
    return rate**_FOLD - (1 - rate) ** _FOLD


def _unfold(folded: float) -> float:
    from scipy.optimize import brentq

    return float(brentq(lambda rate: _fold(rate) - np.clip(folded, -1, 1), 0, 1))


def predict_rate(controls: Sequence[Count], total: int, miss: float = 0.05) -> Estimate:
    """Where one more direction like these two or more would have its rate over `total` rollouts, but for a `miss`.

    Student's prediction interval on Tukey's folded-power scale. The controls' spread is never taken to be less than
    sampling alone would give.
    """
    positive, totals = np.array(controls, dtype=float).T
    rates = (positive + 0.5) / (totals + 1)
    typical, folded = rates.mean(), _fold(rates)
    per_rollout = typical * (1 - typical) * (_FOLD * (typical ** (_FOLD - 1) + (1 - typical) ** (_FOLD - 1))) ** 2
    sampling = per_rollout * np.mean(1 / totals)
    between = max(folded.var(ddof=1) - sampling, 0)
    variance = between + per_rollout / total + (between + sampling) / len(controls)
    half = stdtrit(len(controls) - 1, 1 - miss / 2) * sqrt(variance)
    return Estimate(*(_unfold(folded.mean() + offset) for offset in (0, -half, half)))


def rollouts_to_detect(first: float, second: float, alpha: float, power: float = POWER) -> float:
    """Rollouts a condition for a two-sided Fisher test to tell two rates apart (Fleiss, continuity corrected)."""
    gap, pooled = abs(first - second), (first + second) / 2
    under_null = ndtri(1 - alpha / 2) * sqrt(2 * pooled * (1 - pooled))
    plain = ((under_null + ndtri(power) * sqrt(first * (1 - first) + second * (1 - second))) / gap) ** 2
    return float(plain / 4 * (1 + sqrt(1 + 4 / (plain * gap))) ** 2)
