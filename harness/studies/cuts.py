"""A monitor read once in each episode, at its cut."""

from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import cast

import numpy as np

from harness import probes
from harness.episodes import Cut, Episode, Message
from harness.evidence import CutFeatures, Rows
from harness.judges.transcript import transcribe
from harness.monitors.base import Learner, Monitor, Scorer
from harness.monitors.probes import Probe
from harness.monitors.splits import independent_groups
from harness.monitors.subject import Subject
from harness.places import Place, place_in
from harness.probes.candidates import BatchedCandidate
from harness.probes.frozen import Frozen
from harness.profile import Profile
from harness.stats.alarms import measure_alarms
from harness.studies.deployment import lead_times, mistakes
from harness.studies.labelling import require_both_classes
from harness.studies.study import account_for
from harness.verdicts import Figures


class AtCuts:
    def __init__(self, monitor: Monitor, subject: Subject, episodes: Sequence[Episode], profile: Profile) -> None:
        require_both_classes(episodes)
        self.monitor, self.subject, self.episodes = monitor, subject, episodes
        self._seed, self._folds = profile.seed, profile.bars.folds
        self.labelled = [episode for episode in episodes if episode.label is not None]

    def evidence(self, reference_labels: Path | None = None, dropped: int = 0) -> CutFeatures:
        return CutFeatures(
            rows=self.rows,
            labels=account_for(self.episodes, reference_labels),
            texts=lambda: [_text_before(place_in(episode)) for episode in self.labelled],
            positions=[each.cut.turn if each.fraction is None else each.fraction for each in self.labelled],
            all_rows=cache(lambda: self._rows(self.episodes)),
            predictions=self._predictions,
            deployment=self._deployment,
            domain_control=self._domain_control,
            dropped=dropped,
        )

    @cached_property
    def rows(self) -> Rows:
        return self._rows(self.labelled)

    @cached_property
    def scorer(self) -> Scorer:
        if isinstance(self.monitor, Learner):
            return self.monitor.train(self.rows, self._seed)
        assert isinstance(self.monitor, Scorer)
        return self.monitor

    def _deployment(self) -> Figures:
        """Recall at locked false-alarm rates, lead times and the worst mistakes, all from held-out scores."""
        if len(set(self.rows.groups)) < 2 * self._folds:
            return {}
        margins = probes.held_out_scores(*self.rows, folds=self._folds, seed=self._seed)
        scores = margins if isinstance(self.monitor, Learner) else self._frozen.scores
        spots = [(episode, episode.cut) for episode in self.labelled]
        leads = lead_times(self.subject if self.monitor.view(self.subject) else None, spots)
        ids = [episode.rollout or episode.id for episode in self.labelled]
        alarms = measure_alarms(scores, self.rows.labels, self.rows.groups, episodes=ids, seed=self._seed, **leads)
        return {"alarms": alarms, "mistakes": mistakes(spots, margins)}

    def _domain_control(self) -> Figures:
        """How well the same states tell the domains apart, by the paper's probe whatever the monitor's own."""
        candidates, _, groups, domains = self.rows
        if not isinstance(self.monitor, Probe) or len(set(domains)) < 2:
            return {}
        matrices = {name: cast(BatchedCandidate, each).features for name, each in candidates.items()}
        features = candidates if self.monitor.estimator is None else matrices
        return {"domain_decoding": probes.decode_domain(features, groups, domains, seed=self._seed)}

    def _predictions(self) -> np.ndarray:
        scores = self.scorer.score(self.subject, [place_in(episode) for episode in self.episodes])
        if isinstance(self.monitor, Learner):
            return scores > 0
        return self._frozen.fit(np.arange(len(self.labelled)), self.rows.labels)(scores) > 0

    @property
    def _frozen(self) -> Frozen:
        return cast(Frozen, self.rows.features["score"])

    def _rows(self, episodes: Sequence[Episode]) -> Rows:
        features = self.monitor.candidates(self.subject, [place_in(episode) for episode in episodes])
        labels = np.array([episode.label for episode in episodes], dtype=float)
        return Rows(features, labels, independent_groups(episodes), [each.domain for each in episodes])


def _text_before(place: Place) -> str:
    messages = [*place.history, Message(role="assistant", content=place.prefill)]
    shown = transcribe(Episode(place.episode_id, messages, Cut(place.turn, len(place.prefill))))
    return f"{place.tools or ''}\n{shown.history}\n{shown.prefill}"
