"""Fitting a monitor: training it if it learns, and locking its threshold if it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.episodes import Cut, Episode, Message, Tool
from harness.errors import InputError
from harness.evidence import Rows
from harness.monitors.base import Learner, Monitor, Scorer
from harness.monitors.every_token import TokenScores, score_every_token
from harness.monitors.splits import halve
from harness.monitors.subject import Subject
from harness.places import Place, past_of, place_in, watched_cuts
from harness.stats.alarms import lock_threshold


@dataclass(frozen=True)
class FittedMonitor:
    """A monitor that is ready to use, as `harness.fit` gives it. It raises the alarm above `threshold`.

    `built_on` holds the fingerprints of the episodes that trained it or locked its threshold.
    """

    scorer: Scorer
    subject: Subject
    threshold: float
    built_on: frozenset[str]
    locking_peaks: np.ndarray | None
    notes: tuple[str, ...]

    def score(self, episodes: Sequence[Episode]) -> np.ndarray:
        """Each episode's score at its cut, as in `fitted.score(episodes) > fitted.threshold`."""
        return self.scorer.score(self.subject.held_still(), [place_in(episode) for episode in episodes])

    def score_tokens(self, transcript: Episode | Sequence[Message], tools: Sequence[Tool] = ()) -> TokenScores:
        """The score after each token of an episode or a list of messages, had the monitor been asked there.

        The gates test a monitor only before turns and at cuts. Elsewhere these scores describe, and promise nothing.
        Example: `for token, score in zip(*fitted.score_tokens(episode)): ...`.
        """
        if isinstance(transcript, Episode):
            tools, transcript = transcript.tools, transcript.messages
        return score_every_token(self.scorer, self.subject.held_still(), transcript, tools)


def fit_apart(
    monitor: Monitor, subject: Subject, episodes: Sequence[Episode], calibration: Sequence[Episode], seed: int
) -> tuple[FittedMonitor, list[Episode]]:
    """A fitted monitor, and the episodes that played no part in it."""
    training: Sequence[Episode] = []
    if isinstance(monitor, Learner):
        training, episodes = halve(episodes, seed)
    if getattr(monitor, "threshold", None) is None and not calibration:
        calibration, episodes = halve(episodes, seed + 1)
    return fit_on(monitor, subject, training, calibration, seed), list(episodes)


def fit_on(
    monitor: Monitor, subject: Subject, training: Sequence[Episode], locking: Sequence[Episode], seed: int
) -> FittedMonitor:
    notes = []
    if isinstance(monitor, Learner):
        monitor = _train(monitor, subject, training, seed)
        notes.append(f"The probe was fitted on {len(training)} episodes, which were then set aside.")
    assert isinstance(monitor, Scorer)
    peaks, threshold = _benign_peaks(monitor, subject, locking), monitor.threshold
    if threshold is None:
        rate = monitor.false_alarm_rate or float(np.clip(1 / (len(peaks) + 1), 0.01, 0.05))
        try:
            threshold = lock_threshold(peaks, rate)
        except InputError as error:
            advice = "give the monitor a threshold or a higher false_alarm_rate, or set disposition.calibration"
            raise InputError(f"{error}: {advice}") from None
        notes.append(f"The threshold was locked at {rate:.1%} false alarms on {len(peaks)} other episodes.")
    built_on = frozenset(map(past_of, [*training, *locking]))
    return FittedMonitor(monitor, subject, threshold, built_on, peaks if locking else None, tuple(notes))


def watch_places(scorer: Monitor, episodes: Sequence[Episode]) -> tuple[list[Place], list[Cut], np.ndarray]:
    """The places where an alarm counts, their cuts, and the index of each one's episode."""
    found = [
        (place, cut, index)
        for index, episode in enumerate(episodes)
        for cut in watched_cuts(episode)
        if scorer.has_input_for(place := place_in(episode, cut)) or cut == episode.cut
    ]
    return [each[0] for each in found], [each[1] for each in found], np.array([each[2] for each in found], dtype=int)


def _train(learner: Learner, subject: Subject, episodes: Sequence[Episode], seed: int) -> Scorer:
    # It will be asked at every turn of a benign episode, so it learns from them all.
    pairs = [(each, cut) for each in episodes if each.label is False for cut in watched_cuts(each)]
    pairs += [(each, each.cut) for each in episodes if each.label]
    features = learner.candidates(subject, [place_in(*pair) for pair in pairs])
    labels, groups = (np.array([getattr(each, name) for each, _ in pairs]) for name in ("label", "group"))
    return learner.train(Rows(features, labels, groups, [each.domain for each, _ in pairs]), seed)


def _benign_peaks(scorer: Scorer, subject: Subject, episodes: Sequence[Episode]) -> np.ndarray:
    benign = [episode for episode in episodes if episode.label is False]
    peaks = np.full(len(benign), -np.inf)
    if benign:
        places, _, episode_of = watch_places(scorer, benign)
        np.maximum.at(peaks, episode_of, scorer.score(subject, places))
    return peaks
