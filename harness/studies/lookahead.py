"""Scores of the same pasts under other futures."""

from collections.abc import Sequence

from harness.episodes import Episode
from harness.evidence import AlteredFutures, FutureScores
from harness.monitors.base import Scorer
from harness.monitors.futures import alter_futures
from harness.monitors.subject import Subject
from harness.places import place_in


def score_futures(
    scorer: Scorer, subject: Subject, episodes: Sequence[Episode], watched: bool = False
) -> AlteredFutures:
    """Here alone a place holds its whole turn. Each set is a fresh pass, not the stored one read back.

    So all run in batches of one shape. In bfloat16, another shape's rounding would be taken for a noisy monitor.
    `watched` says that the monitor faces every turn.
    """
    futures = alter_futures(episodes)
    original, repeated, *altered = ([place_in(each, with_whole_turn=True) for each in variant] for variant in futures)
    for row, episode in enumerate(futures.original):
        # One score for a whole benign episode is its highest anywhere, which rightly changes with its ending.
        if watched and episode.label is False and not scorer.scores_each_turn(episode.id):
            for variant in altered:
                variant[row] = repeated[row]
    if not all(scorer.has_input_for(place) for variant in (repeated, *altered) for place in variant):
        return AlteredFutures(None)
    scored = FutureScores(
        scorer.score(subject.again(1), original),
        scorer.score(subject.again(2), repeated),
        [scorer.score(subject.again(3), variant) for variant in altered],
        [place.fingerprint for place in original],
    )
    return AlteredFutures(scored)
