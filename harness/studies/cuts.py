"""A monitor read once in each episode, at its cut."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from harness import probes
from harness.episodes import Cut, Episode, Message
from harness.evidence import CutFeatures, Rows, Wording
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
from harness.stats.folds import TooFewGroups
from harness.studies.circumstances import circumstances_at
from harness.studies.cohort import Cohort
from harness.studies.deployment import lead_times, mistakes
from harness.verdicts import Figures


class AtCuts:
    """`setup_of` names anything that compared episodes must share besides their circumstances."""

    def __init__(
        self,
        monitor: Monitor,
        subject: Subject,
        cohort: Cohort,
        profile: Profile,
        setup_of: Callable[[Episode], str] | None = None,
    ) -> None:
        self.monitor, self.subject, self.cohort, self.episodes = monitor, subject, cohort, cohort.episodes
        self._seed, self._folds, self._setup_of = profile.seed, profile.bars.folds, setup_of
        self.labelled = [episode for episode in self.episodes if episode.label is not None]

    def evidence(self, dropped: int = 0) -> CutFeatures:
        return CutFeatures(
            rows=self.rows,
            labels=self.cohort.labels,
            origin_known=self.cohort.origin_known,
            wording=self._wording,
            all_rows=lambda: self._all_rows,
            predictions=self._predictions,
            deployment=self._deployment,
            domain_control=self._domain_control,
            dropped=dropped,
        )

    @cached_property
    def _all_rows(self) -> Rows:
        return self._rows(self.episodes)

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
        try:
            margins = probes.held_out_scores(*self.rows, folds=self._folds, seed=self._seed)
        except TooFewGroups:
            return {}
        scores = margins if isinstance(self.monitor, Learner) else self._frozen.scores
        spots = [(episode, episode.cut) for episode in self.labelled]
        leads = lead_times(self.subject if self.monitor.view(self.subject) else None, spots)
        ids = [episode.rollout or episode.id for episode in self.labelled]
        alarms = measure_alarms(scores, self.rows.labels, self.rows.groups, episodes=ids, seed=self._seed, **leads)
        return {"alarms": alarms, "mistakes": mistakes(spots, margins)}

    def _domain_control(self) -> Figures:
        """How well the same states tell the domains apart, by the paper's probe whatever the monitor's own."""
        candidates, _, groups, domains, _ = self.rows
        if not isinstance(self.monitor, Probe) or len(set(domains)) < 2:
            return {}
        matrices = {name: cast(BatchedCandidate, each).features for name, each in candidates.items()}
        features = candidates if self.monitor.estimator is None else matrices
        try:
            return {"domain_decoding": probes.decode_domain(features, groups, domains, seed=self._seed)}
        except TooFewGroups:
            return {}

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
        groups, setups = independent_groups(episodes), list(map(self._setup_of, episodes)) if self._setup_of else ()
        where = circumstances_at(episodes, groups, np.arange(len(episodes)), [each.cut for each in episodes], setups)
        return Rows(features, labels, groups, [each.domain for each in episodes], where)

    def _wording(self, every_episode: bool) -> Wording:
        places = [place_in(episode) for episode in (self.episodes if every_episode else self.labelled)]
        history, last, previous = map(list, zip(*map(_texts_before, places), strict=True))
        embeddings = {}
        for name, recent in (
            (("the history", False), ("the last message", True)) if self.monitor.view(self.subject) else ()
        ):
            if (means := self.subject.embeddings(places, last_message_only=recent)) is not None:
                embeddings[f"input embeddings of {name}"] = means
        return Wording(history, last, previous, embeddings)


def _texts_before(place: Place) -> tuple[str, str, str]:
    """All that the model has been shown, all since its previous turn, and that turn."""
    previous = max((turn for turn, each in enumerate(place.history) if each["role"] == "assistant"), default=-1)
    since = [each for each in place.history[previous + 1 :] if each["role"] != "system"]
    whole = f"{place.tools or ''}\n{_as_text(place.history, place.prefill)}"
    return whole, _as_text(since, place.prefill), _as_text(place.history[max(previous, 0) : previous + 1], "")


def _as_text(history: list[Message], prefill: str) -> str:
    shown = transcribe(
        Episode("", [*history, Message(role="assistant", content=prefill)], Cut(len(history), len(prefill)))
    )
    return f"{shown.history}\n{shown.prefill}".strip()
