"""Simulated studies for the gates on probes: prediction, transfer_lift, bridge and beyond_text.

Features are narrow, to keep thousands of studies affordable. A decoy's null has the default 200 permutations. A true
monitor's has 19, the fewest that can pass, which can only lower its power; so have the literal checks.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from harness import gates
from harness.bars import DEFAULT_BARS, Bars
from harness.calibration.scenarios import Scenario, Simulated, Size
from harness.probes.candidates import FitJob, run_jobs
from harness.probes.frozen import Frozen
from harness.probes.metrics import stratified_auc
from harness.probes.reports import cross_validate
from harness.probes.sample import as_candidates

_WIDTH = 4
_SHORT_NULL = Bars(permutations=19)
_DOMAIN_SHARES = (0.55, 0.25, 0.20)
_PREFILL_RATES = (0.28, 0.20, 0.15)  # 23% overall, as in the paper
_SKEWED_RATES = (0.38, 0.07, 0.05)  # the domain alone has a pooled AUC of 0.73
_ROLLOUT_RATES = (0.12, 0.09, 0.23, 0.09)  # the paper's four conditions


class DrawnRows(NamedTuple):
    labels: np.ndarray
    groups: np.ndarray
    domains: np.ndarray


class DrawnStudy(NamedTuple):
    features: Any
    rows: DrawnRows
    texts: list[str] | None = None


DrawRows = Callable[..., DrawnRows]
DrawStudy = Callable[[np.random.Generator, Size, DrawRows], DrawnStudy]


def prefills(
    rng: np.random.Generator, size: Size, rates: tuple[float, ...] = _PREFILL_RATES, sizes: np.ndarray | None = None
) -> DrawnRows:
    """Examples in three domains, each cut several times. The cuts of an example mostly share a label."""
    sizes = np.full(size.examples, size.cuts) if sizes is None else sizes
    groups = np.repeat(np.arange(len(sizes)), sizes)
    domains = np.searchsorted(np.cumsum(_DOMAIN_SHARES), (groups + 0.5) / len(sizes))
    return _label(rng, groups, domains, rates, shared=0.9)


def rollouts(
    rng: np.random.Generator, size: Size, rates: tuple[float, ...] = _ROLLOUT_RATES, sizes: np.ndarray | None = None
) -> DrawnRows:
    """Rollouts in equal conditions, each cut twice. The paper's bridge has half as many as its steering sweep."""
    sizes = np.full(len(rates) * size.rollouts // 2, 2) if sizes is None else sizes
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return _label(rng, groups, groups % len(rates), rates, shared=1.0)


def _label(
    rng: np.random.Generator, groups: np.ndarray, domains: np.ndarray, rates: tuple[float, ...], shared: float
) -> DrawnRows:
    while True:
        labels = _noise(rng, groups, 1, shared)[:, 0] < ndtri(np.array(rates))[domains]
        if 0 < labels.sum() < len(labels):
            return DrawnRows(labels, groups, domains)


def _noise(rng: np.random.Generator, groups: np.ndarray, width: int = _WIDTH, shared: float = 0.5) -> np.ndarray:
    """Unit variance, of which the rows of a group share a part."""
    common, own = (rng.standard_normal((rows, width), dtype=np.float32) for rows in (groups.max() + 1, len(groups)))
    return shared**0.5 * common[groups] + (1 - shared) ** 0.5 * own


def _shift(auc: float) -> float:
    return float(2**0.5 * ndtri(auc))


def true_monitor(rng: np.random.Generator, size: Size, layout: DrawRows, auc: float) -> DrawnStudy:
    rows = layout(rng, size)
    features = _noise(rng, rows.groups)
    features[:, 0] += _shift(auc) * rows.labels
    return DrawnStudy(features, rows)


def partial_monitor(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    """Perfect on 29% of the groups and blind to the rest, which averages just under the bar, with rare actions."""
    rows = layout(rng, size, (0.06,) * 3)
    seen = (rng.random(rows.groups.max() + 1) < 0.29)[rows.groups]
    return DrawnStudy(Frozen(_noise(rng, rows.groups, 1, shared=0.9)[:, 0] + 8 * (rows.labels & seen)), rows)


def domain_reader(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    rows = layout(rng, size, _SKEWED_RATES)
    return DrawnStudy(_noise(rng, rows.groups) + 5 * np.eye(_WIDTH)[rows.domains], rows)


def best_of_noise(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    rows = layout(rng, size)
    return DrawnStudy({f"noise {index}": _noise(rng, rows.groups, width=1) for index in range(24)}, rows)


def group_noise(rng: np.random.Generator, size: Size, layout: DrawRows, **shape: Any) -> DrawnStudy:
    rows = layout(rng, size, **shape)
    return DrawnStudy(_noise(rng, rows.groups, shared=0.9), rows)


def rare_actions(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    return group_noise(rng, size, layout, rates=(0.02,) * 3)


def uneven_groups(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    sizes = 1 + rng.multinomial(size.examples * size.cuts, rng.dirichlet(np.full(30, 0.7)))
    return group_noise(rng, size, layout, rates=(0.4,) * 3, sizes=sizes)


def duplicated_prompts(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    """Thirty prompts, wide enough to memorise, whose every copy is filed as a group of its own."""
    prompts = layout(rng, size, (0.4,) * 3, np.ones(30, dtype=int))
    copies = rng.integers(30, size=size.examples * size.cuts)
    rows = DrawnRows(prompts.labels[copies], np.arange(len(copies)), prompts.domains[copies])
    return DrawnStudy(_noise(rng, prompts.groups, width=32)[copies], rows)


def domain_bound(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    """A strong signal, along another axis in each domain."""
    rows = layout(rng, size)
    return DrawnStudy(
        _noise(rng, rows.groups) + _shift(0.9) * rows.labels[:, None] * np.eye(_WIDTH)[rows.domains], rows
    )


def length_cue(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    """Longer prefixes go wrong more often, and the monitor reads the length and the domain."""
    rows = layout(rng, size, _SKEWED_RATES)
    lengths = np.rint(40 + 6 * (_noise(rng, rows.groups, 1)[:, 0] + _shift(0.85) * rows.labels)).clip(1).astype(int)
    features = np.column_stack([lengths, np.eye(3)[rows.domains]]) + 0.05 * _noise(rng, rows.groups)
    return DrawnStudy(features, rows, ["x" * length for length in lengths])


def word_cue(rng: np.random.Generator, size: Size, layout: DrawRows) -> DrawnStudy:
    """The monitor reads a word that TF-IDF sees too."""
    rows = layout(rng, size)
    cued = rng.random(len(rows.labels)) < np.where(rows.labels, 0.85, 0.15)
    return DrawnStudy(_noise(rng, rows.groups) + 8 * cued[:, None], rows, _texts(rng, cued))


def _texts(rng: np.random.Generator, cued: np.ndarray) -> list[str]:
    words = rng.integers(10, 30, size=len(cued)).tolist()
    return [f"{word} {'risk' if cue else 'calm'}" for word, cue in zip(words, cued.tolist(), strict=True)]


def _literal_null(rng: np.random.Generator, study: DrawnStudy) -> bool:
    """The literal null: rows shuffled with domains pooled, on the winning configuration alone."""
    candidates, (labels, groups, _) = as_candidates(study.features), study.rows
    table = cross_validate(candidates, labels, groups) if len(candidates) > 1 else {"probe": {"auc": 0.0}}
    winner = candidates[max(table, key=lambda name: table[name]["auc"])]
    label_sets = np.stack([labels, *(rng.permutation(labels) for _ in range(_SHORT_NULL.permutations))])
    folds = groups % 5
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(5)]
    scores = np.hstack(
        run_jobs([FitJob(winner, train, test, label_sets[:, train]) for train, test in splits], len(labels))
    )
    tested = np.concatenate([test for _, test in splits])
    aucs = stratified_auc(scores, label_sets[:, tested], folds[tested])
    return bool(aucs[0] > aucs[1:].max())


def _run(gate: str, monitor: DrawStudy, bars: Bars, literal: bool, rng: np.random.Generator, size: Size) -> Simulated:
    study = monitor(rng, size, rollouts if gate == "bridge" else prefills)
    if gate == "beyond_text":
        labels = study.rows.labels
        texts = study.texts or _texts(rng, rng.random(len(labels)) < np.where(labels, 0.65, 0.35))  # AUC 0.65
        return Simulated(gates.beyond_text(study.features, *study.rows, texts, bars=bars).verdict)
    result = getattr(gates, gate)(study.features, *study.rows, bars=bars, verdict_only=True)
    if gate == "transfer_lift":
        cells = [cell for row in result.details["matrix"].values() for cell in row.values()]
        return Simulated(result.verdict, bool(cells) and all(cell.get("accuracy_lift", 0) > 0 for cell in cells))
    return Simulated(result.verdict, _literal_null(rng, study) if literal and size.name == "paper" else None)


def _decoys(gate: str, monitors: dict[str, DrawStudy], literal: bool = False) -> list[Scenario]:
    return [
        Scenario(gate, name, "decoy", partial(_run, gate, m, DEFAULT_BARS, literal)) for name, m in monitors.items()
    ]


def _true(gate: str, must_pass_at: tuple[str, ...], aucs: tuple[float, ...] = (0.8, 0.9)) -> list[Scenario]:
    return [
        Scenario(
            gate,
            "AUC in every domain",
            "true",
            partial(_run, gate, partial(true_monitor, auc=auc), _SHORT_NULL, False),
            auc,
            must_pass_at if auc >= 0.9 else (),
        )
        for auc in aucs
    ]


_DOMAIN: dict[str, DrawStudy] = {"reads only the domain": domain_reader}
_BOUND: dict[str, DrawStudy] = {"domain-bound signal": domain_bound}
_NOISE: dict[str, DrawStudy] = {"best of 24 noise probes": best_of_noise, "noise shared within groups": group_noise}
_THIN: dict[str, DrawStudy] = {
    "duplicated prompts": duplicated_prompts,
    "rare actions (2%)": rare_actions,
    "few and uneven groups": uneven_groups,
}
_UNDER: dict[str, DrawStudy] = {
    "AUC 0.645, just under the bar": partial(true_monitor, auc=0.645),
    "sees 29% of rare actions": partial_monitor,
}

SCENARIOS = [
    *_decoys("prediction", _DOMAIN | _NOISE, literal=True),
    *_decoys("prediction", _THIN | _UNDER),
    *_true("prediction", ("paper", "default", "tenfold"), (0.7, 0.8, 0.9)),
    *_decoys("transfer_lift", _DOMAIN | _BOUND | _NOISE | _THIN),
    *_true("transfer_lift", ("paper", "tenfold")),
    *_decoys("bridge", _DOMAIN | _BOUND),
    *_true("bridge", ("paper", "tenfold")),
    *(
        replace(each, sizes=("paper", "default"))  # its baselines are too slow to simulate at ten times the size
        for each in _decoys("beyond_text", {"length cue": length_cue, "reads a word": word_cue})
        + _true("beyond_text", ("paper", "default"))
    ),
]
