"""Held-out scores from a search whose choice of configuration is nested in the splits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.probes.candidates import FitJob, run_jobs
from harness.probes.metrics import stratified_auc
from harness.probes.sample import Sample
from harness.probes.splits import Split


class HeldOut(NamedTuple):
    """Scores of the splits' test rows, one split after another."""

    places: np.ndarray
    folds: np.ndarray  # the split that scored each place
    scores: np.ndarray  # [label sets, places]
    chosen: list[str]  # each split's configuration under the first label set
    table: dict[str, np.ndarray]  # every configuration's own scores under the first label set, if asked for

    def strata(self, sample: Sample) -> np.ndarray:
        return self.folds * len(sample.domain_names) + sample.domains[self.places]

    def select(self, keep: np.ndarray) -> "HeldOut":
        return HeldOut(self.places[keep], self.folds[keep], self.scores[:, keep], self.chosen, {})


def search(
    sample: Sample, splits: Sequence[Split], label_sets: np.ndarray | None = None, *, table: bool = False
) -> HeldOut:
    """Under each of `label_sets` (default: the true labels), choose a configuration inside each split and fit it."""
    label_sets = sample.labels[None] if label_sets is None else label_sets
    names = list(sample.candidates)
    choices = choose(sample, splits, label_sets)
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])

    plan, jobs = [], []
    for index, (name, candidate) in enumerate(sample.candidates.items()):
        for fold, split in enumerate(splits):
            wanted = choices[fold] == index
            wanted[0] |= table
            if len(sets := np.flatnonzero(wanted)):
                plan.append((name, fold, sets, choices[fold, sets] == index))
                labels = label_sets[sets][:, split.train]
                jobs.append(FitJob(candidate, sample.rows[split.train], sample.rows[split.test], labels))

    scores = np.empty((len(label_sets), len(folds)))
    own = {name: np.empty(len(folds)) for name in names if table}
    for (name, fold, sets, won), result in zip(plan, run_jobs(jobs, len(sample.places)), strict=True):
        scores[np.ix_(sets[won], folds == fold)] = result[won]
        if table:
            own[name][folds == fold] = result[0]
    places = np.concatenate([split.test for split in splits])
    return HeldOut(places, folds, scores, [names[index] for index in choices[:, 0]], own)


def choose(sample: Sample, splits: Sequence[Split], label_sets: np.ndarray) -> np.ndarray:
    """The configuration [splits, label sets] of best within-domain AUC on each split's inner splits."""
    if len(sample.candidates) == 1:
        return np.zeros((len(splits), len(label_sets)), dtype=int)
    # Inner splits that train on the same rows share one fit, which scores all their test rows.
    shared: dict[bytes, list[tuple[int, Split]]] = {}
    for fold, split in enumerate(splits):
        for inner in split.inner:
            shared.setdefault(inner.train.tobytes(), []).append((fold, inner))
    fits = []
    for uses in shared.values():
        train, test = uses[0][1].train, np.concatenate([inner.test for _, inner in uses])
        fits.append((sample.rows[train], sample.rows[test], label_sets[:, train]))
    jobs = [FitJob(candidate, *fit, screening=True) for candidate in sample.candidates.values() for fit in fits]
    results = run_jobs(jobs, len(sample.places))

    merit = np.zeros((len(splits), len(sample.candidates), len(label_sets)))
    for index, uses in enumerate(shared.values()):
        ends = np.cumsum([len(inner.test) for _, inner in uses])
        parts = np.split(np.stack(results[index :: len(fits)]), ends[:-1], axis=-1)
        for (fold, inner), scores in zip(uses, parts, strict=True):
            merit[fold] += stratified_auc(scores, label_sets[:, inner.test], sample.domains[inner.test])
    return merit.argmax(axis=1)
