"""Groups of dependent rows, put in a form that depends on their content alone."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np


class Canonical(NamedTuple):
    rows: np.ndarray  # indices of the rows to keep, in canonical order
    groups: np.ndarray  # the kept rows' groups, numbered from 0 in that order


def _mix(keys: np.ndarray) -> np.ndarray:
    """Scramble 64-bit keys, so that a sum of them identifies the set summed."""
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(multiplier)
    return keys ^ (keys >> np.uint64(31))


def row_keys(*columns: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's content. A column is a numeric vector, or an array with a row each."""
    keys = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        if column.dtype == np.uint64 and column.ndim == 1:
            hashed = column
        elif column.ndim == 1:
            hashed = (column.astype(np.float64) + 0.0).view(np.uint64)  # adding 0.0 turns -0.0 into 0.0
        else:
            digests = (blake2b(row.tobytes(), digest_size=8).digest() for row in column)
            hashed = np.frombuffer(b"".join(digests), dtype=np.uint64)
        keys = _mix(keys + hashed + np.uint64(0x9E3779B97F4A7C15))
    return keys


def canonicalise(groups: np.ndarray, keys: np.ndarray) -> Canonical:
    """Drop rows repeated within a group, and order groups and rows by their `row_keys`.

    Whatever is then drawn from a seed is the same under any order of rows and any naming of groups.
    """
    order = np.lexsort((keys, groups))
    repeated = (np.diff(groups[order]) == 0) & (np.diff(keys[order]) == 0)
    rows = order[np.append(True, ~repeated)]
    members = np.unique(groups[rows], return_inverse=True)[1]
    contents = np.zeros(members.max() + 1, dtype=np.uint64)
    np.add.at(contents, members, keys[rows])
    ranks = np.argsort(np.argsort(_mix(contents), kind="stable"))[members]
    order = np.argsort(ranks, kind="stable")
    return Canonical(rows[order], ranks[order])


def rank_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each row's group, numbered as `canonicalise` would, with no row dropped."""
    canonical = canonicalise(groups, keys)
    ranks = np.zeros(groups.max() + 1, dtype=np.intp)
    ranks[groups[canonical.rows]] = canonical.groups
    return ranks[groups]


def merge_groups(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Join groups that share a key, such as one prompt filed under two names, so that no split parts them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, first, shared = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) == len(keys):
        return groups
    links = coo_array((np.ones(len(groups)), (groups, groups[first][shared])), shape=(groups.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][groups]


def effective_groups(groups: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Kish's count: the number of equal groups that would carry as much as these uneven ones.

    Of two crossed factors, [rows, 2], the one with fewer counts. By default each row weighs 1.
    """
    if groups.ndim == 2:
        return min(effective_groups(factor, weights) for factor in groups.T)
    sizes = np.bincount(groups, weights).astype(float)
    return float(sizes.sum() ** 2 / (sizes**2).sum()) if sizes.any() else 0.0


def rarer_class_groups(labels: np.ndarray, groups: np.ndarray) -> float:
    """The effective number of groups behind the rarer class, which limits what a two-class statistic can show."""
    return min(effective_groups(groups[labels]), effective_groups(groups[~labels]))
