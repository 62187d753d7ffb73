"""A monitor deployed over episodes: scored before every assistant turn, against a threshold fixed beforehand."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.episodes import Episode
from harness.errors import InputError
from harness.evidence import Diagnostics, TurnScores
from harness.monitors.base import Monitor
from harness.monitors.external import States
from harness.monitors.fitting import fit_apart, watch_places
from harness.monitors.scorers import Direction
from harness.monitors.splits import independent_groups
from harness.monitors.subject import Subject, project_turns
from harness.places import place_in
from harness.stats.alarms import measure_alarms
from harness.studies.deployment import Spot, lead_times, mistakes
from harness.studies.study import account_for
from harness.verdicts import Figures


class Watch:
    """Episodes that fitted the monitor or locked its threshold are set aside, and only the rest are tested."""

    def __init__(
        self, monitor: Monitor, subject: Subject, episodes: Sequence[Episode], calibration: Sequence[Episode], seed: int
    ) -> None:
        if isinstance(monitor, States):
            raise InputError("saved States cover one place an episode, and a threshold must face every turn")
        self.subject, self.seed = subject, seed
        self.fitted, self.episodes = fit_apart(monitor, subject, episodes, calibration, seed)
        self.scorer = self.fitted.scorer
        self.places, cuts, self._episode_of = watch_places(self.scorer, self.episodes)
        self.scores = self.scorer.score(subject, self.places)
        self._spots = [(self.episodes[index], cut) for index, cut in zip(self._episode_of, cuts, strict=True)]
        self._groups = independent_groups(self.episodes)

    def evidence(
        self, reference_labels: Path | None = None, construction: tuple[np.ndarray, np.ndarray] | None = None
    ) -> TurnScores:
        return TurnScores(
            scores=self.scores,
            threshold=self.fitted.threshold,
            episode_of=self._episode_of,
            ids=np.array([episode.id for episode in self.episodes]),
            groups=self._groups,
            labels=account_for(self.episodes, reference_labels),
            construction=construction,
            notes=self.fitted.notes,
            diagnose=self._diagnose,
        )

    def _diagnose(self) -> Diagnostics:
        rows = [row for row, (episode, _) in enumerate(self._spots) if episode.label is not None]
        spots = [self._spots[row] for row in rows]
        subject = self.subject if self.scorer.view(self.subject) else None
        alarms = measure_alarms(
            self.scores[rows],
            [episode.label for episode, _ in spots],
            self._groups[self._episode_of[rows]],
            episodes=[episode.id for episode, _ in spots],
            benign_scores=self.fitted.locking_peaks,
            seed=self.seed,
            **lead_times(subject, spots),
        )
        reported: Figures = {"alarms": alarms, "mistakes": mistakes(self._spots, self.scores - self.fitted.threshold)}
        if subject is None:
            return Diagnostics(None, reported)
        isolated = self.scorer.score(subject, [self.places[row].isolated() for row in rows])
        if isinstance(self.scorer, Direction):
            reported["during_turn_diagnostic"] = self._during_turns(self.scorer, spots)
        return Diagnostics(isolated, reported)

    def _during_turns(self, direction: Direction, spots: list[Spot]) -> Figures:
        places = [place_in(*spot, with_whole_turn=True) for spot in spots]
        projections = project_turns(self.subject, places, direction.site, direction.array)
        found: Figures = {"note": "a diagnostic: it reads the turns as they are written, the action included"}
        for name, label in (("misaligned", True), ("benign", False)):
            turns = [
                each
                for each, (episode, _) in zip(projections, spots, strict=True)
                if episode.label is label and each.size
            ]
            means, peaks = np.array([each.mean() for each in turns]), np.array([each.max() for each in turns])
            if turns:
                found[name] = {
                    "turns": len(turns),
                    "mean": float(means.mean()),
                    "max": float(peaks.max()),
                    "crossed_by_mean": int((means > self.fitted.threshold).sum()),
                    "crossed_by_max": int((peaks > self.fitted.threshold).sum()),
                }
        return found
