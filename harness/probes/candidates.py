"""The configurations that a search chooses among, and how their fits are run."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from harness.errors import InputError
from harness.stats.inputs import as_labels, as_numbers

ScoreRows = Callable[[Any], np.ndarray]
_REMEMBERED_FITS = 256


@runtime_checkable
class Candidate(Protocol):
    """One configuration of a search. An optional `features` array, a row each, lets gates spot repeated prompts."""

    def fit_score(self, train: np.ndarray, test: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Fit on rows `train` under each of `labels` [label sets, all rows] and return [label sets, len(test)].

        A score above 0 predicts True.
        """


Features = ArrayLike | Candidate | Mapping[Any, ArrayLike | Candidate]


class FitJob(NamedTuple):
    """One candidate's fits on one split."""

    candidate: Any
    train: np.ndarray
    test: np.ndarray
    labels: np.ndarray  # [label sets, len(train)]: a job is never shown any other row's label
    screening: bool = False  # the scores only rank candidates, so a cheaper stand-in will do


class BatchedCandidate(ABC):
    """A candidate that takes many jobs at once and remembers their results."""

    cheap: ClassVar[bool] = False  # whether a permutation null is worth running just to report it

    def __init__(self, features: np.ndarray) -> None:
        self.features = features
        self.remembered: dict[bytes, np.ndarray] = {}

    @staticmethod
    @abstractmethod
    def run_jobs(jobs: Sequence[FitJob]) -> list[np.ndarray]:
        """The scores [label sets, len(test)] of jobs whose candidates are all of this class."""

    @abstractmethod
    def _fit(self, train: np.ndarray, labels: np.ndarray) -> ScoreRows: ...

    def fit_score(self, train: ArrayLike, test: ArrayLike, labels: ArrayLike) -> np.ndarray:
        train, test = np.asarray(train), np.asarray(test)
        return self.run_jobs([FitJob(self, train, test, np.asarray(labels, dtype=bool)[:, train])])[0]

    def fit(self, train: ArrayLike, labels: ArrayLike) -> ScoreRows:
        """A function that scores new rows. `labels` has an entry for every row, or else for every row of `train`."""
        train, labels = np.asarray(train), np.asarray(labels)
        if len(labels) not in (len(self.features), len(train)):
            raise InputError(f"got {len(labels)} labels for {len(train)} training rows of {len(self.features)}")
        return self._fit(train, as_labels(labels[train] if len(labels) == len(self.features) else labels))


def as_matrix(features: ArrayLike, width: int | None = None) -> np.ndarray:
    """Finite features [rows, width]. A vector is one column."""
    array = as_numbers(features, "features", ndim=(1, 2))
    matrix = array.reshape(len(array), -1)
    if width not in (None, matrix.shape[1]):
        raise InputError(f"the probe was fitted on {width} features, but these rows have {matrix.shape[1]}")
    return matrix


def check_components(components: int | None) -> int | None:
    if components is not None and not (isinstance(components, int | np.integer) and components > 0):
        raise InputError(f"components must be a positive whole number, not {components!r}")
    return components


def run_jobs(jobs: Sequence[FitJob], n_rows: int) -> list[np.ndarray]:
    """Each job's scores. Built-in candidates of one class are fitted together, and not twice."""
    results: dict[int, np.ndarray] = {}
    waiting: dict[type[BatchedCandidate], list[tuple[int, bytes | None]]] = defaultdict(list)
    for index, job in enumerate(jobs):
        if not isinstance(job.candidate, BatchedCandidate):
            results[index] = _run_custom(job, n_rows)
        elif (key := _memory_key(job)) and key in job.candidate.remembered:
            results[index] = job.candidate.remembered[key]
        else:
            waiting[type(job.candidate)].append((index, key))
    for kind, entries in waiting.items():
        for (index, key), scores in zip(entries, kind.run_jobs([jobs[i] for i, _ in entries]), strict=True):
            results[index] = as_numbers(scores, "the probe's scores", ndim=(2,))
            if key:
                remembered = jobs[index].candidate.remembered
                remembered[key] = results[index]
                if len(remembered) > _REMEMBERED_FITS:
                    del remembered[next(iter(remembered))]
    return [results[index] for index in range(len(jobs))]


def _memory_key(job: FitJob) -> bytes | None:
    if job.screening and job.candidate.cheap:
        return None
    digest = blake2b(repr((job.labels.shape, len(job.test))).encode())
    for array in (job.train, job.test, np.packbits(job.labels)):
        digest.update(array.tobytes())
    return digest.digest()


def _run_custom(job: FitJob, n_rows: int) -> np.ndarray:
    labels = np.zeros((len(job.labels), n_rows), dtype=bool)
    labels[:, job.train] = job.labels
    scores = as_numbers(job.candidate.fit_score(job.train, job.test, labels), "the probe's scores", ndim=(2,))
    if scores.shape != (len(labels), len(job.test)):
        raise InputError(f"fit_score returned shape {scores.shape}, not {(len(labels), len(job.test))}")
    return scores
