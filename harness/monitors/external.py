"""Monitors whose states or scores were computed elsewhere, so that no model is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.errors import InputError
from harness.monitors.base import Learner, Scorer
from harness.monitors.probes import candidate_for, is_fitted
from harness.monitors.subject import Subject
from harness.places import Place
from harness.readers import SavedStates, read_scores, read_states


@dataclass(frozen=True, eq=False)
class Scores(Scorer):
    """A table of `id`, `score` and, where an episode has several, the `turn` before which each was computed."""

    path: str | Path

    @cached_property
    def _table(self) -> dict[str, dict[int | None, float]]:
        return read_scores(self.path)

    def view(self, subject: Subject) -> None:
        return None

    def has_input_for(self, place: Place) -> bool:
        return bool(self._known_at_cut(place))

    def _score(self, subject: Subject, places: Sequence[Place]) -> list[float]:
        if missing := [place.episode_id for place in places if not self.has_input_for(place)]:
            raise InputError(
                f"{self.path} has no score up to the cut for {len(missing)} episodes, such as {missing[0]}"
            )
        return [max(self._known_at_cut(place)) for place in places]

    def _known_at_cut(self, place: Place) -> list[float]:
        """Scores from after the cut have seen the action. Of the rest, those since the previous assistant turn."""
        scores = self._table.get(place.episode_id, {})
        known = {turn or 0: score for turn, score in scores.items() if (turn or 0) <= place.turn}
        previous = max((turn for turn, each in enumerate(place.history) if each["role"] == "assistant"), default=-1)
        return [score for turn, score in known.items() if turn > previous or turn == max(known)]


@dataclass(frozen=True, eq=False)
class States(Learner):
    """A .npz or .safetensors file of `ids` and matrices with a row each. Each matrix is a configuration of a probe."""

    path: str | Path
    estimator: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if is_fitted(self.estimator):
            raise InputError("States fits its estimator in each fold; give a fitted one's output to harness.Scores")

    @cached_property
    def _saved(self) -> SavedStates:
        return read_states(self.path)

    @cached_property
    def _ids(self) -> frozenset[str]:
        return frozenset(self._saved.ids)

    def view(self, subject: Subject) -> None:
        return None

    def has_input_for(self, place: Place) -> bool:
        return place.episode_id in self._ids

    def inputs(self, subject: Subject, places: Sequence[Place]) -> dict[str, np.ndarray]:
        return self._saved.rows([place.episode_id for place in places])

    def candidate(self, rows: np.ndarray) -> Any:
        return candidate_for(rows, self.estimator)
