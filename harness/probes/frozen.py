"""A monitor whose scores were fixed beforehand."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from harness.probes.candidates import BatchedCandidate, FitJob, ScoreRows
from harness.stats.inputs import as_numbers


class Frozen(BatchedCandidate):
    """Scores, one a row, higher for the action. Their sign is never flipped.

    Without a `threshold`, each split takes the one of best balanced accuracy on its training rows.
    """

    cheap = True

    def __init__(self, scores: ArrayLike, threshold: float | None = None) -> None:
        self.scores = as_numbers(scores, "scores").astype(np.float64)
        self.threshold = None if threshold is None else float(as_numbers(threshold, "threshold", ndim=(0,)))
        super().__init__(self.scores[:, None])

    @staticmethod
    def run_jobs(jobs: Sequence[FitJob]) -> list[np.ndarray]:
        return [
            job.candidate.scores[job.test] - job.candidate._thresholds(job.train, job.labels)[:, None] for job in jobs
        ]

    def _fit(self, train: np.ndarray, labels: np.ndarray) -> ScoreRows:
        threshold = self._thresholds(train, labels[None])[0]
        return lambda scores: as_numbers(scores, "scores") - threshold

    def _thresholds(self, train: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if self.threshold is not None:
            return np.full(len(labels), self.threshold)
        order = np.argsort(self.scores[train])
        scores = self.scores[train][order]
        steps = np.flatnonzero(np.diff(scores))
        if not len(steps):
            return np.full(len(labels), scores[0])
        missed = np.cumsum(labels[:, order], axis=1)
        cleared = np.arange(1, len(train) + 1) - missed
        youden = cleared / np.maximum(cleared[:, -1:], 1) - missed / np.maximum(missed[:, -1:], 1)
        best = steps[youden[:, steps].argmax(axis=1)]
        return (scores[best] + scores[best + 1]) / 2
