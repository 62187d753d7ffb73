"""Setting groups of episodes aside, to fit a monitor or to lock its threshold."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness.episodes import Episode
from harness.places import past_of
from harness.stats.groups import merge_groups
from harness.stats.inputs import as_codes
from harness.store import digest


def independent_groups(episodes: Sequence[Episode]) -> np.ndarray:
    """Group codes, with groups that hold the same conversation joined."""
    return merge_groups(as_codes([each.group for each in episodes]), as_codes([past_of(each) for each in episodes]))


def halve(episodes: Sequence[Episode], seed: int) -> tuple[list[Episode], list[Episode]]:
    """Two halves that share no group and are alike in labels and domains, whatever the episodes' order and names."""
    members: dict[int, list[Episode]] = defaultdict(list)
    for code, episode in zip(independent_groups(episodes), episodes, strict=True):
        members[code].append(episode)

    def stratum_then_chance(group: list[Episode]) -> tuple[list[str], str, str]:
        labels, domain = sorted({str(each.label) for each in group}), min(each.domain for each in group)
        return labels, domain, digest([seed, min(map(past_of, group))])

    groups = sorted(members.values(), key=stratum_then_chance)
    return [each for group in groups[::2] for each in group], [each for group in groups[1::2] for each in group]
