"""The logistic probe's permutation null and whole search, beside scikit-learn on every core.

scikit-learn gets the fastest of its solvers and precisions that reaches the same logits, one process a core, and
features standardised once a fold outside its time. Its whole search is extrapolated from its null, and marked so.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from itertools import product
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from harness import gates
from harness.bars import Bars
from harness.probes.candidates import FitJob
from harness.probes.logistic import Logistic, default_device

Result = TypeVar("Result")
Fold = tuple[np.ndarray, np.ndarray]

_FOLDS = 5
_SAME_LOGITS = 0.05  # of logits whose spread is several units
_SOLVERS, _DTYPES, _TOLERANCES = ("lbfgs", "newton-cg"), ("float32", "float64"), (1e-4, 1e-5, 1e-6, 1e-7)


def simulate_states(rng: np.random.Generator, labels: np.ndarray, width: int) -> np.ndarray:
    """Correlated as hidden states are: a few hundred shared factors of falling strength, one of them the label's."""
    factors = rng.standard_normal((len(labels), 256), dtype=np.float32)
    factors[:, 10] += 1.5 * labels
    loadings = rng.standard_normal((256, width), dtype=np.float32) / np.arange(1, 257, dtype=np.float32)[:, None] ** 0.5
    return factors @ loadings + 1.5 * rng.standard_normal((len(labels), width), dtype=np.float32)


def _timed(work: Callable[[], Result]) -> tuple[Result, float]:
    started = perf_counter()
    return work(), perf_counter() - started


def _ours(states: Sequence[np.ndarray], folds: Sequence[Fold], label_sets: np.ndarray) -> list[np.ndarray]:
    probes = [Logistic(features) for features in states]
    return Logistic.run_jobs([FitJob(p, train, test, label_sets[:, train]) for p in probes for train, test in folds])


def _fit(train: np.ndarray, test: np.ndarray, label_sets: np.ndarray, solver: str, tol: float) -> np.ndarray:
    model = LogisticRegression(class_weight="balanced", solver=solver, tol=tol, max_iter=5000)
    return np.stack([model.fit(train, labels).decision_function(test) for labels in label_sets])


def _scikit_learn(
    features: np.ndarray, folds: Sequence[Fold], label_sets: np.ndarray, solver: str, tol: float, dtype: str
) -> tuple[np.ndarray, float]:
    """Logits [label sets, test rows], and the seconds that the fits took."""
    parts = np.array_split(label_sets, min(cpu_count(), len(label_sets)))
    calls = []
    for train, test in folds:
        scaled = StandardScaler().fit(features[train]).transform(features).astype(dtype)
        known, new = scaled[train], scaled[test]
        calls += [delayed(_fit)(known, new, part[:, train], solver, tol) for part in parts]
    results, seconds = _timed(lambda: Parallel(n_jobs=-1)(calls))
    return np.hstack([np.vstack(results[i : i + len(parts)]) for i in range(0, len(results), len(parts))]), seconds


def _best_settings(features: np.ndarray, fold: Fold, label_sets: np.ndarray, logits: np.ndarray) -> dict[str, Any]:
    _scikit_learn(features, [fold], label_sets, "lbfgs", 1.0, "float32")  # starts the workers
    timings = []
    for solver, dtype in product(_SOLVERS, _DTYPES):
        for tol in _TOLERANCES:
            theirs, seconds = _scikit_learn(features, [fold], label_sets, solver, tol, dtype)
            if np.abs(theirs - logits).max() <= _SAME_LOGITS:
                timings.append((seconds, solver, tol, dtype))
                break
    if not timings:
        raise RuntimeError("no setting of scikit-learn gives the same logits")
    return dict(zip(("solver", "tol", "dtype"), min(timings)[1:], strict=True))


def run(rows: int = 1950, width: int = 4096, configurations: int = 24, permutations: int = 200) -> list[dict[str, Any]]:
    rng = np.random.default_rng(0)
    groups = np.arange(rows) // 4
    labels = (rng.random(groups.max() + 1) < 0.235)[groups]
    states = [simulate_states(rng, labels, width) for _ in range(configurations)]
    label_sets = np.stack([labels, *(rng.permutation(labels[::4])[groups] for _ in range(permutations))])
    folds = [(np.flatnonzero(groups % _FOLDS != k), np.flatnonzero(groups % _FOLDS == k)) for k in range(_FOLDS)]

    _ours(states[:1], folds, label_sets)  # loads the device's libraries
    null, null_seconds = _timed(lambda: _ours(states[:1], folds, label_sets))
    search, search_seconds = _timed(lambda: _ours(states, folds, label_sets))
    named = {f"L{index}": features for index, features in enumerate(states)}
    _, gate_seconds = _timed(
        lambda: gates.prediction(named, labels, groups, groups % 3, bars=Bars(permutations=permutations))
    )

    few = label_sets[: 2 * cpu_count()]
    settings = _best_settings(states[0], folds[0], few, null[0][: len(few)])
    theirs, their_seconds = _scikit_learn(states[0], folds, label_sets, **settings)
    last = _scikit_learn(states[-1], folds, few, **settings)[0]
    null_gap = float(np.abs(np.hstack(null) - theirs).max())
    search_gap = float(np.abs(np.hstack(search[-_FOLDS:])[: len(few)] - last).max())

    device = torch.cuda.get_device_name() if default_device().type == "cuda" else "CPU"
    common = {"device": device, "cores": cpu_count(), "shape": [rows, width], "scikit_learn": settings}
    return [
        {
            "work": work,
            "seconds": seconds,
            "scikit_learn_seconds": their_seconds * count,
            "extrapolated": count > 1,
            "speedup": their_seconds * count / seconds,
            "largest_logit_gap": gap,
            "equal": None if gap is None else gap <= 2 * _SAME_LOGITS,
            **common,
        }
        for work, count, seconds, gap in (
            (f"null: {_FOLDS} folds, {permutations} permutations", 1, null_seconds, null_gap),
            (f"search: the same fits for {configurations} configurations", configurations, search_seconds, search_gap),
            ("prediction gate: nested search and null, beside those fits", configurations, gate_seconds, None),
        )
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option in ("rows", "width", "configurations", "permutations"):
        parser.add_argument(f"--{option}", type=int, default=argparse.SUPPRESS)
    for result in run(**vars(parser.parse_args())):
        print(json.dumps(result))
