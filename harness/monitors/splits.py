"""Setting groups of episodes aside, to fit a monitor or to lock its threshold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from harness.episodes import Episode
from harness.places import past_of
from harness.stats.folds import deal_groups, deal_levels
from harness.stats.groups import merge_groups, rank_groups, row_keys
from harness.stats.inputs import as_codes
from harness.stats.strata import members

_FEWEST_LEVELS = 5  # with fewer, a factor is no sample of its kind, and episodes are compared within its levels


class Rotation(NamedTuple):
    """Indices of episodes. No two of the three sets share a group."""

    tested: np.ndarray
    training: np.ndarray
    locking: np.ndarray


def independent_groups(episodes: Sequence[Episode]) -> np.ndarray:
    """Group codes that depend on no name or order, with groups that hold the same conversation joined."""
    pasts = np.array([int(past_of(each)[:16], 16) for each in episodes], dtype=np.uint64)
    return rank_groups(merge_groups(as_codes([each.group for each in episodes]), pasts), row_keys(pasts))


def crossed_levels(episodes: Sequence[Episode], groups: np.ndarray) -> np.ndarray | None:
    """Codes of the factor that is crossed with the groups, if any. An episode outside it has its group's own."""
    if len({each.crossed_with for each in episodes} - {""}) < _FEWEST_LEVELS:
        return None
    return as_codes(
        [
            f"level {each.crossed_with}" if each.crossed_with else str(group)
            for each, group in zip(episodes, groups, strict=True)
        ]
    )


def halve(episodes: Sequence[Episode], seed: int) -> tuple[list[Episode], list[Episode]]:
    """Two halves that share no group and are alike in labels and domains."""
    first, second = members(_deal(episodes, independent_groups(episodes), 2, seed))
    return [episodes[index] for index in first], [episodes[index] for index in second]


def rotate(
    episodes: Sequence[Episode], groups: np.ndarray, folds: int, seed: int, *, trains: bool, locks: bool
) -> Iterator[Rotation]:
    """Every episode is tested once. The other folds train, or lock, or share those two jobs."""
    fold_of, levels = _deal(episodes, groups, folds, seed), crossed_levels(episodes, groups)
    block_of = None if levels is None else deal_levels(levels, as_codes([each.domain for each in episodes]), seed)
    count = fold_of.max() + 1
    for fold in range(count):
        distance = (fold_of - fold) % count
        last_to_train = count // 2 if trains and locks else count * trains
        jobs = distance == 0, (distance > 0) & (distance <= last_to_train), distance > last_to_train
        if block_of is None:
            yield Rotation(*map(np.flatnonzero, jobs))
            continue
        for block in np.unique(block_of[jobs[0]]):
            own = block_of == block
            yield Rotation(*map(np.flatnonzero, (jobs[0] & own, jobs[1] & ~own, jobs[2] & ~own)))


def _deal(episodes: Sequence[Episode], groups: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """By the labelled episodes. A group with none goes by its number."""
    labels, domains = (
        np.array([each.label for each in episodes], dtype=float),
        as_codes([each.domain for each in episodes]),
    )
    known = ~np.isnan(labels)
    dealt = deal_groups(groups[known], labels[known], domains[known], folds, seed)
    fold_of = np.arange(groups.max() + 1) % (dealt.max() + 1)
    fold_of[groups[known]] = dealt
    return fold_of[groups]
