"""Dealing whole groups into folds."""

import numpy as np

from harness.errors import InputError

_CROSSED_FOLDS = 3  # each fold of groups is tested in this many blocks, so the fits multiply by it


class TooFewGroups(InputError):
    """The rows cannot be split as asked. The message says what they would need."""


def deal_groups(groups: np.ndarray, labels: np.ndarray, domains: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Each row's fold, of up to `folds`. Every fold has both classes, and every domain is spread over them."""
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    sizes = np.bincount(members)
    shares = np.bincount(members, labels) / sizes
    with_action, without = int((shares > 0).sum()), int((shares < 1).sum())
    count, least = min(folds, with_action, without), min(folds, 3)
    if count < least:
        raise TooFewGroups(
            f"at least {least} groups with the action and {least} without (now {with_action} and {without})"
        )
    # Mixed groups lie between the pure ones, so each class's groups are dealt in one run that reaches every fold.
    kinds = (shares > 0).astype(int) + (shares == 1)
    chance = np.random.default_rng(seed).random(len(first))
    order = np.lexsort((chance, sizes, shares, domains[first], kinds))
    return (np.argsort(order) % count)[members]


def deal_levels(levels: np.ndarray, domains: np.ndarray, seed: int) -> np.ndarray:
    """Each row's fold by its level of a crossed factor, with every domain's large levels spread over the folds."""
    _, first, members = np.unique(levels, return_index=True, return_inverse=True)
    chance = np.random.default_rng([seed, 2]).random(len(first))
    return (np.argsort(np.lexsort((chance, np.bincount(members), domains[first]))) % _CROSSED_FOLDS)[members]
