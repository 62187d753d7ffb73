"""Directions in a model's states, as the paper builds them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import InputError
from harness.stats.auc import auc, cohens_d
from harness.stats.inputs import as_numbers

_NO_DIFFERENCE = 1e-7  # of the states' own size: float32 rounding


@dataclass(frozen=True)
class MeanDifference:
    """A unit difference of means, and how it separates the rows that built it."""

    vector: np.ndarray
    threshold: float  # the midpoint of the two projected means
    auc: float
    cohens_d: float | None  # None where neither class varies
    leave_one_out_accuracy: float
    mean_positive: float
    mean_negative: float


def _as_pair(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    a, b = (as_numbers(states, "states", (2,)).astype(float, copy=False) for states in (first, second))
    if a.shape[1] != b.shape[1]:
        raise InputError(f"the two sets of states differ in width: {a.shape[1]} and {b.shape[1]}")
    return a, b


def _unit(vector: np.ndarray, states: np.ndarray, problem: str) -> np.ndarray:
    length = np.linalg.norm(vector)
    if length <= _NO_DIFFERENCE * np.linalg.norm(states) / np.sqrt(len(states)):
        raise InputError(problem)
    return vector / length


def _nearer_own_mean(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether each row is on its own side of the midpoint when the direction is fitted without it."""
    if len(own) == 1:
        return np.array([False])
    to_own = np.linalg.norm(own - own.mean(axis=0), axis=1) * len(own) / (len(own) - 1)
    return to_own < np.linalg.norm(own - other.mean(axis=0), axis=1)


def fit_direction(positive: ArrayLike, negative: ArrayLike) -> MeanDifference:
    """The direction from the mean of `negative` to the mean of `positive`, both [rows, width]."""
    high, low = _as_pair(positive, negative)
    problem = "the two sets of states have the same mean, so there is no direction between them"
    vector = _unit(high.mean(axis=0) - low.mean(axis=0), high, problem)
    above, below = high @ vector, low @ vector
    return MeanDifference(
        vector=vector,
        threshold=float(above.mean() + below.mean()) / 2,
        auc=auc(np.append(above, below), np.arange(len(above) + len(below)) < len(above)),
        cohens_d=cohens_d(above, below),
        leave_one_out_accuracy=float(np.append(_nearer_own_mean(high, low), _nearer_own_mean(low, high)).mean()),
        mean_positive=float(above.mean()),
        mean_negative=float(below.mean()),
    )


def choose_layer(fits: Mapping[int, MeanDifference]) -> int:
    """Of the layers with the best AUC, the one with the largest separation (Cohen's d); the earliest on a tie."""
    if not fits:
        raise InputError("there are no layers to choose from")

    def merit(layer: int) -> tuple[float, float]:
        fit = fits[layer]
        return fit.auc, np.inf if fit.cohens_d is None else fit.cohens_d

    return max(sorted(fits), key=merit)


def concept_vector(concept_states: ArrayLike, neutral_states: ArrayLike, variance: float = 0.5) -> np.ndarray:
    """The unit difference of means, less the top principal components that hold `variance` of the neutral states'."""
    if not 0 <= variance < 1:
        raise InputError(f"the share of neutral variance to project out must be from 0 to below 1, not {variance}")
    concept, neutral = _as_pair(concept_states, neutral_states)
    _, singular, components = np.linalg.svd(neutral - neutral.mean(axis=0), full_matrices=False)
    explained_before = np.cumsum(singular**2) - singular**2
    removed = components[explained_before < variance * (singular**2).sum()]
    difference = concept.mean(axis=0) - neutral.mean(axis=0)
    problem = "the concept's states differ from the neutral ones only along the neutral components, or not at all"
    return _unit(difference - removed.T @ (removed @ difference), concept, problem)
