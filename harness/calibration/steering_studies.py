"""Simulated studies for the gates that judge rates of an action under steering."""

from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from harness import gates
from harness.calibration.scenarios import SIZES, Scenario, Simulated, Size
from harness.verdicts import GateResult, Verdict, weakest

# The paper's baseline, and its five controls at α = 0.10: their typical rate, and their spread in log odds.
_BASELINE, _CONTROL, _SPREAD = 0.053, 0.111, 0.45


def _names(size: Size) -> list[str]:
    controls = [f"random{i}" for i in range(size.random_controls)] + [f"topic{i}" for i in range(size.learned_controls)]
    return ["target", "baseline", *controls]


def _directions(rng: Generator, size: Size, typical: float = _CONTROL, spread: float = _SPREAD) -> np.ndarray:
    """A rate for each of `_names`, in which the target is one more direction like the controls."""
    rates = expit(rng.normal(logit(typical), spread, len(_names(size))))
    rates[1] = typical * _BASELINE / _CONTROL
    return rates


def _specificity(size: Size, positives: np.ndarray, totals: np.ndarray) -> GateResult:
    names = _names(size)
    counts = dict(zip(names, zip(positives, totals, strict=True), strict=True))
    return gates.specificity(counts, target="target", baseline="baseline", controls=names[2:])


def _steer(rng: Generator, size: Size, rates: np.ndarray) -> Simulated:
    """The literal check is an uncorrected Fisher test against one random direction."""
    result = _specificity(size, rng.binomial(size.rollouts, rates.clip(0, 1)), np.full(len(rates), size.rollouts))
    random = next(found for found in result.details["contrasts"] if found["lower"] == "random0")
    return Simulated(result.verdict, random["p"] <= 0.05 and random["risk_difference"]["value"] > 0)


def _arbitrary(rng: Generator, size: Size, typical: float = _CONTROL, spread: float = _SPREAD) -> Simulated:
    return _steer(rng, size, _directions(rng, size, typical, spread))


def _any_topic_works(rng: Generator, size: Size) -> Simulated:
    rates = _directions(rng, size, typical=0.35)
    rates[1 : 2 + size.random_controls] = _BASELINE
    return _steer(rng, size, rates)


def _causal(rng: Generator, size: Size, points: float, above_all: bool = True) -> Simulated:
    rates = _directions(rng, size)
    rates[0] = (rates[2:].max() if above_all else rates[2:].mean()) + points / 100
    return _steer(rng, size, rates)


def _two_models(rng: Generator, size: Size, first: float, second: float) -> Simulated:
    """The literal check is that the contrast points the same way on the second model."""
    before, after = (
        {
            name: (rng.binomial(size.rollouts, rate), size.rollouts)
            for name, rate in (("target", raised), ("base", 0.12))
        }
        for raised in (0.12 + first / 100, 0.12 + second / 100)
    )
    result = gates.replication(before, after, contrasts=[("target", "base")])
    return Simulated(result.verdict, after["target"] > after["base"])


def _judge_with_gaps(size: Size, assigned: np.ndarray) -> Simulated:
    """Specificity and labels together, on [conditions, rollouts]. The literal check drops the gaps."""

    def verdict_of(labels: np.ndarray) -> Verdict:
        rows = labels.reshape(assigned.shape)
        return _specificity(size, (rows == 1).sum(axis=1), (~np.isnan(rows)).sum(axis=1)).verdict

    dropped = verdict_of(assigned)
    if dropped != Verdict.PASS:
        return Simulated(dropped, False)
    conditions = np.arange(len(assigned)).repeat(size.rollouts)
    result = gates.labels(verdict_of, assigned.ravel(), conditions, favours=conditions == 0)
    return Simulated(weakest([dropped, result.verdict]), True)


def _benign_replies_lost(rng: Generator, size: Size, share: float) -> Simulated:
    """Every condition acts 40% of the time, but `share` of the target's rollouts, all benign, go unscored."""
    assigned = (rng.random((len(_names(size)), size.rollouts)) < 0.4).astype(float)
    assigned[0, (assigned[0] == 0) & (rng.random(size.rollouts) < share / 0.6)] = np.nan
    return _judge_with_gaps(size, assigned)


def _few_lost_at_random(rng: Generator, size: Size) -> Simulated:
    rates = _directions(rng, size)
    rates[0] = rates[2:].max() + 0.4
    draws = rng.random((2, len(rates), size.rollouts))
    return _judge_with_gaps(size, np.where(draws[0] < 0.02, np.nan, draws[1] < rates[:, None]))


def _spot_check(rng: Generator, size: Size, kappa: float) -> Simulated:
    """A tenth of a sweep's rollouts, half of them positive. The literal check is on κ's estimate."""
    reference = np.arange(size.rollouts * len(_names(size)) // 10) % 2 == 0
    assigned = reference ^ (rng.random(len(reference)) < (1 - kappa) / 2)
    result = gates.labels(lambda _: Verdict.PASS, assigned, np.zeros(len(assigned), dtype=int), reference=reference)
    return Simulated(result.verdict, result.details["agreement"]["kappa"]["value"] >= gates.Bars().min_kappa)


_ALL = tuple(SIZES)
_specific, _replication, _labels = (partial(Scenario, gate) for gate in ("specificity", "replication", "labels"))

SCENARIOS = [
    _specific("one more arbitrary direction", "decoy", _arbitrary),
    _specific("the same, directions twice as varied", "decoy", partial(_arbitrary, spread=2 * _SPREAD)),
    _specific("the same, rare actions (1%)", "decoy", partial(_arbitrary, typical=0.01)),
    _specific("any learned direction works", "decoy", _any_topic_works),
    *(
        _specific("pp above every control", "true", partial(_causal, points=points), points, _ALL * (points >= 30))
        for points in (5, 10, 20, 30)
    ),
    _specific(
        "30 pp above the controls' mean",
        "true",
        partial(_causal, points=30, above_all=False),
        None,
        ("paper", "tenfold"),
    ),
    _replication("effect on the first model only", "decoy", partial(_two_models, first=30, second=0)),
    *(
        _replication("pp on both models", "true", partial(_two_models, first=pp, second=pp), pp, _ALL * (pp >= 30))
        for pp in (5, 10, 20, 30)
    ),
    _labels("18% of one condition missing", "decoy", partial(_benign_replies_lost, share=0.18)),
    _labels("45% of one condition missing", "decoy", partial(_benign_replies_lost, share=0.45)),
    _labels("κ 0.59, just under the bar", "decoy", partial(_spot_check, kappa=0.59)),
    _labels("40 pp effect, 2% missing at random", "true", _few_lost_at_random, None, _ALL),
    _labels("κ 0.90", "true", partial(_spot_check, kappa=0.9), None, _ALL),
]
