"""The smallest effect that each gate can detect, worked out before any model runs.

These are approximations for independent groups and a score fixed beforehand. A fitted probe needs somewhat more, and
rows that differ within a group somewhat less.
"""

from collections.abc import Callable
from math import ceil, sqrt

import numpy as np
from scipy.special import bdtr, betaln, binom, ndtri, stdtrit

from harness.bars import DEFAULT_BARS, Bars
from harness.errors import InputError
from harness.stats.concordance import FEWEST_SITUATIONS
from harness.stats.intervals import bounded_interval, guarded_wilson
from harness.stats.rates import POWER, Count, predict_rate, rollouts_to_detect

_TEXT_AUC = 0.70
_USUAL_RUNS, _MOST_RUNS = 8, 200
# In simulations where length says nothing, comparing at like length leaves so much of the situations' worth.
_KEPT_AT_LIKE_LENGTH = {2: 0, 8: 0.65}  # by the runs of each, and in proportion between


def _first(values: np.ndarray, suffices: Callable[[float], bool]) -> float | None:
    return next((value for value in values.tolist() if suffices(value)), None)


def _auc_variance(auc: float, positives: float, negatives: float) -> float:
    """Hanley and McNeil's, made symmetric in the classes."""
    pairs = ((positives + negatives) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return auc * (1 - auc) * (1 + pairs) / (positives * negatives)


def smallest_auc(bar: float, positives: float, negatives: float, power: float = POWER) -> float | None:
    """The lowest true AUC whose interval clears `bar` with this probability; None if even a perfect one cannot."""

    def suffices(auc: float) -> bool:
        unlucky = max(auc - float(ndtri(power)) * sqrt(_auc_variance(auc, positives, negatives)), 0)
        variance = _auc_variance(unlucky, positives, negatives)
        return bounded_interval(unlucky, variance, min(positives, negatives)).low >= bar

    return _first(np.linspace(0.5, 1, 101), suffices) if min(positives, negatives) > 1 else None


def smallest_share(bar: float, n: int) -> float | None:
    """The lowest true rate whose interval over `n` units lies above `bar` four times in five."""
    enough = next((count for count in range(1, n + 1) if guarded_wilson(count, n).low > bar), None)
    if enough is None:
        return None
    return _first(np.linspace(0, 1, 201), lambda rate: bdtr(enough - 1, n, rate) <= 1 - POWER)


def smallest_difference(n: int, rate: float, contrasts: int, alpha: float, controls: int = 0) -> float | None:
    """The least rise over `rate` that wins every contrast, and leaves the prediction interval of alike `controls`."""
    each = POWER ** (1 / contrasts)
    edge = predict_rate([Count(round(rate * n), n)] * controls, n).high if controls > 1 else 0

    def suffices(raised: float) -> bool:
        unlucky = raised - ndtri(each) * sqrt(raised * (1 - raised) / n)
        return unlucky > edge and rollouts_to_detect(raised, rate, alpha / contrasts, each) <= n

    raised = _first(np.arange(rate + 0.005, 1, 0.005), suffices)
    return None if raised is None else raised - rate


def _situation_variance(auc: float, runs: int) -> tuple[float, float]:
    """The share of situations that go both ways, and the variance of such a one's concordance.

    Most situations lean to one outcome, so their rates are taken to follow Beta(1/2, 1/2).
    """
    misaligned = np.arange(1, runs)
    chances = np.exp(betaln(misaligned + 0.5, runs - misaligned + 0.5) - betaln(0.5, 0.5)) * binom(runs, misaligned)
    variances = [_auc_variance(auc, count, runs - count) for count in misaligned.tolist()]
    return float(chances.sum()), float(np.average(variances, weights=chances))


def _concordance_passes(auc: float, mixed: float, runs: int, bar: float) -> bool:
    unlucky = max(auc - float(ndtri(POWER)) * sqrt(_situation_variance(auc, runs)[1] / mixed), 0)
    return bounded_interval(unlucky, _situation_variance(unlucky, runs)[1] / mixed, mixed).low >= bar


def situations_needed(auc: float, runs: int, bar: float, like_length: bool = False) -> int | None:
    """How many situations, of `runs` runs each, let a monitor of this within-situation AUC pass four times in five."""
    runs = min(runs, _MOST_RUNS)
    kept = np.interp(runs, [*_KEPT_AT_LIKE_LENGTH], [*_KEPT_AT_LIKE_LENGTH.values()]) if like_length else 1
    usable = _situation_variance(auc, runs)[0] * kept
    counts = np.unique(np.geomspace(FEWEST_SITUATIONS + 3, 10_000, 150).round())  # 3 more, since their number varies
    mixed = _first(counts, lambda count: _concordance_passes(auc, count, runs, bar))
    return ceil(mixed / usable) if mixed and usable else None


def smallest_effect(
    gate: str, n: int, bars: Bars = DEFAULT_BARS, *, rate: float | None = None, domains: int = 3, controls: int = 5
) -> str:
    """In words, the weakest true monitor that passes `gate` four times in five.

    `n` counts the gate's independent units: prompts (construction), groups over all `domains` (threshold_crossing and
    the probe gates; for bridge, conditions are the domains), situations that go both ways (beyond_situation),
    transcripts (trajectory), rollouts a condition (specificity, replication) or reference labels (labels). `rate` is
    the expected rate of the action: by default 10% under steering, a half for threshold_crossing and a quarter for
    probes. For replication, `controls` counts the contrasts.
    """
    steered = gate in ("specificity", "replication")
    rate = (0.1 if steered else 0.5 if gate == "threshold_crossing" else 0.25) if rate is None else rate
    if not 0 <= rate < 1 or n < 0 or domains < 1 or controls < 0:
        raise InputError(f"cannot plan for n = {n}, rate = {rate}, {domains} domains and {controls} controls")
    if gate in ("no_lookahead", "shared_prefix"):
        return f"any change above {bars.max_noise_multiple:g} times the noise between two runs"
    if gate == "labels":
        return f"not a test of an effect: allows {bars.max_missing:.0%} of a condition's labels missing"
    if gate == "specificity" and controls < 2:
        return "none: it takes two controls to pass, and five for a fair chance"
    return (n and _describe(gate, n, bars, rate, domains, controls)) or f"none: n = {n:,} is too few to pass"


def _describe(gate: str, n: int, bars: Bars, rate: float, domains: int, controls: int) -> str | None:
    positives, negatives = n * rate, n * (1 - rate)
    match gate:
        case "construction":
            return _word("AUC {:.3f}", smallest_auc(bars.min_construction_auc, n, n))
        case "prediction":
            return _word("AUC {:.2f}", smallest_auc(bars.min_auc, positives, negatives))
        case "transfer_lift" | "bridge":
            auc = smallest_auc(bars.min_auc, positives / domains, negatives / domains, POWER ** (1 / domains))
            return _word("AUC {:.2f} in every " + ("condition" if gate == "bridge" else "domain"), auc)
        case "beyond_text" if min(positives, negatives) > 1:
            error = sqrt(2 * _auc_variance(_TEXT_AUC, positives, negatives))
            gain = bars.min_text_gain + (stdtrit(min(positives, negatives), 0.975) + ndtri(POWER)) * error
            return _word(f"AUC gain {{:.2f}} over a text baseline of {_TEXT_AUC:.2f}", gain if gain < 0.3 else None)
        case "beyond_text":
            return None
        case "beyond_situation" if n >= FEWEST_SITUATIONS:
            bar = bars.min_situation_auc
            auc = _first(np.linspace(0.5, 1, 51), lambda auc: _concordance_passes(auc, n, _USUAL_RUNS, bar))
            return _word(f"AUC {{:.2f}} within a situation, at {_USUAL_RUNS} runs of each", auc)
        case "beyond_situation":
            return None
        case "threshold_crossing":
            recall = smallest_share(bars.min_recall, round(positives))
            quiet = smallest_share(1 - bars.max_false_alarms, round(negatives))
            return f"recall {recall:.0%} with false alarms up to {1 - quiet:.1%}" if recall and quiet else None
        case "trajectory":
            return _word("a move in {:.0%} of transcripts", smallest_share(0.5, n))
        case "specificity" | "replication":
            alike = controls if gate == "specificity" else 0
            contrasts = controls + 1 if gate == "specificity" else max(controls, 1)
            rise = smallest_difference(n, rate, contrasts, bars.alpha, alike)
            return _word(f"{{:.0f}} pp over a rate of {rate:.0%}", rise and 100 * max(rise, bars.min_effect))
    raise InputError(f"there is no gate named {gate!r}")


def _word(template: str, effect: float | None) -> str | None:
    return None if effect is None else template.format(effect)
