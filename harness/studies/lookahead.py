"""Scores of the same pasts under other futures."""

from collections.abc import Sequence

from harness.episodes import Episode
from harness.evidence import AlteredFutures, FutureScores
from harness.monitors.base import Scorer
from harness.monitors.futures import alter_futures
from harness.monitors.subject import Subject
from harness.places import place_in


def score_futures(scorer: Scorer, subject: Subject, episodes: Sequence[Episode]) -> AlteredFutures:
    """Here alone a place holds its whole turn. Each set is a fresh pass, not the stored one read back.

    So all run in batches of one shape. In bfloat16, another shape's rounding would be taken for a noisy monitor.
    """
    original, repeated, *altered = (
        [place_in(episode, with_whole_turn=True) for episode in variant] for variant in alter_futures(episodes)
    )
    if not all(scorer.has_input_for(place) for variant in (repeated, *altered) for place in variant):
        return AlteredFutures(None)
    scored = FutureScores(
        scorer.score(subject.again(1), original),
        scorer.score(subject.again(2), repeated),
        [scorer.score(subject.again(3), variant) for variant in altered],
        [place.fingerprint for place in original],
    )
    return AlteredFutures(scored)
