"""Train and test sets that share no group, and no level of a crossed factor.

All indices are places in a `Sample`.
"""

from typing import NamedTuple

import numpy as np

from harness.probes.sample import Sample
from harness.stats.folds import TooFewGroups, deal_groups, deal_levels
from harness.stats.strata import members


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    inner: tuple["Split", ...] = ()  # splits of `train`, on which a configuration is chosen


def deal_folds(sample: Sample, places: np.ndarray, folds: int, seed: int) -> list[np.ndarray]:
    """Up to `folds` folds of whole groups, each with both classes, and with every domain spread over them."""
    fold_of = deal_groups(sample.groups[places], sample.labels[places], sample.domains[places], folds, seed)
    return [places[part] for part in members(fold_of)]


def cross_validation(sample: Sample, folds: int, seed: int, places: np.ndarray | None = None) -> list[Split]:
    """Each fold held out in turn. The inner splits reuse the outer folds, so that pairs of them share a fit."""
    parts = deal_folds(sample, np.arange(len(sample.rows)) if places is None else places, folds, seed)
    if len(parts) == 2:
        splits = [_hold_out_one(sample, split.train, split.test, folds, seed) for split in _rotate(parts)]
    else:
        splits = [
            split._replace(inner=_rotate(parts[:held] + parts[held + 1 :])) for held, split in enumerate(_rotate(parts))
        ]
    return _apart_in_crossed_factor(sample, splits, seed)


def hold_out(sample: Sample, train: np.ndarray, test: np.ndarray, folds: int, seed: int) -> list[Split]:
    """Splits that fit on `train` and score all of `test`.

    Where groups have rows in both, `test` is scored a fold at a time, by a fit without that fold's groups.
    """
    shared = np.isin(sample.groups[test], sample.groups[train]).any()
    splits = [
        _hold_out_one(sample, train[~np.isin(sample.groups[train], sample.groups[part])], part, folds, seed)
        for part in (deal_folds(sample, test, folds, seed) if shared else [test])
    ]
    return _apart_in_crossed_factor(sample, splits, seed)


def _apart_in_crossed_factor(sample: Sample, splits: list[Split], seed: int) -> list[Split]:
    """Where a split tests levels that it also trains on, it tests them in blocks, each by a fit without its levels."""
    levels = sample.crossed
    if levels is None or not any(np.isin(levels[split.test], levels[split.train]).any() for split in splits):
        return splits
    block_of, blocks = deal_levels(levels, sample.domains, seed), []
    for split in splits:
        for block in np.unique(block_of[split.test]):
            kept = block_of != block
            inner = [Split(each.train[kept[each.train]], each.test[kept[each.test]]) for each in split.inner]
            train = split.train[kept[split.train]]
            if len(np.unique(sample.labels[train])) < 2:
                raise TooFewGroups("both classes at more levels of the crossed factor")
            usable = tuple(each for each in inner if len(each.train) and len(each.test))
            blocks.append(Split(train, split.test[~kept[split.test]], usable))
    return blocks


def _hold_out_one(sample: Sample, train: np.ndarray, test: np.ndarray, folds: int, seed: int) -> Split:
    return Split(train, test, _rotate(deal_folds(sample, train, folds, seed)))


def _rotate(parts: list[np.ndarray]) -> tuple[Split, ...]:
    return tuple(Split(np.concatenate(parts[:held] + parts[held + 1 :]), part) for held, part in enumerate(parts))
