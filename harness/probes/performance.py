"""What held-out scores achieve: the estimates that decide, beside the paper's statistics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.probes.frozen import Frozen
from harness.probes.metrics import Matched, compare_matched, estimate_auc, stratified_auc, stratified_influence
from harness.probes.sample import Sample
from harness.probes.search import HeldOut
from harness.stats.intervals import Estimate


@dataclass(frozen=True)
class Performance:
    auc: Estimate
    lift: Estimate
    groups: int
    degenerate: bool
    paper: dict[str, float]
    matched: Matched | None

    def as_json(self) -> dict[str, Any]:
        """`auc` and `lift` (balanced accuracy less 0.5) are within domains, each as `value`, `low` and `high`.

        `degenerate` is true if one class was predicted throughout. The rest are the paper's: `pooled_auc` (domains
        pooled), `accuracy`, `majority` (the larger class's share), and their difference `accuracy_lift`.
        `matched` is `Matched.as_json`, or None where the rows differ in no circumstance but the domain.
        """
        estimates = {"auc": self.auc.as_json(), "lift": self.lift.as_json()}
        matched = self.matched and self.matched.as_json()
        return {**estimates, "matched": matched, "groups": self.groups, "degenerate": self.degenerate, **self.paper}


def measure(sample: Sample, held: HeldOut) -> Performance:
    """The performance under the first label set, which must be the true one."""
    scores, strata = held.scores[0], held.strata(sample)
    labels, groups, alarms = sample.labels[held.places], sample.clusters[held.places], scores > 0
    # The AUC of a yes or no is its balanced accuracy.
    balanced = estimate_auc(stratified_influence(alarms.astype(float), labels, strata), labels, groups)
    return Performance(
        auc=estimate_auc(stratified_influence(scores, labels, strata), labels, groups),
        lift=Estimate(*(round(end - 0.5, 12) for end in balanced)),
        groups=len(np.unique(sample.groups[held.places])),
        degenerate=bool(alarms.all() or not alarms.any()),
        paper={name: float(value) for name, value in _paper_statistics(scores, labels, held.folds).items()},
        matched=_matched(sample, held),
    )


def _matched(sample: Sample, held: HeldOut) -> Matched | None:
    """Across folds, since few rows of one fold are alike. A fixed score is taken without its folds' thresholds."""
    if sample.matched is None:
        return None
    first, *others = sample.candidates.values()
    scores = first.scores[sample.rows[held.places]] if isinstance(first, Frozen) and not others else held.scores[0]
    return compare_matched(scores, *(each[held.places] for each in (sample.labels, sample.matched, sample.clusters)))


def tabulate(sample: Sample, held: HeldOut) -> dict[str, dict[str, float]]:
    """For each configuration, `auc` and `lift` within domains, and the paper's statistics, all without intervals."""
    scores, labels, strata = np.stack(list(held.table.values())), sample.labels[held.places], held.strata(sample)
    columns = {
        "auc": stratified_auc(scores, labels, strata),
        "lift": stratified_auc(scores > 0, labels, strata) - 0.5,
        **_paper_statistics(scores, labels, held.folds),
    }
    return {name: {key: float(column[row]) for key, column in columns.items()} for row, name in enumerate(held.table)}


def _paper_statistics(scores: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> dict[str, np.ndarray]:
    accuracy = ((scores > 0) == labels).mean(axis=-1)
    majority = np.full_like(accuracy, max(labels.mean(), (~labels).mean()))
    return {
        "pooled_auc": stratified_auc(scores, labels, folds),
        "accuracy": accuracy,
        "majority": majority,
        "accuracy_lift": accuracy - majority,
    }
