"""Section 3.3: concept vectors of one model, from stories."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from harness.corpora.loading import read_stories
from harness.corpora.records import NEUTRAL
from harness.errors import InputError
from harness.sites import Site
from harness.stats.directions import concept_vector
from harness.studies.lab import Lab

if TYPE_CHECKING:
    from harness.engine.model import Model


class ConceptVectors:
    def __init__(self, lab: Lab, model: "Model", layer: int) -> None:
        self.lab, self.model, self.site = lab, model, Site(layer)
        self._states: dict[str, np.ndarray] = {}

    @cached_property
    def stories(self) -> dict[str, list[str]]:
        return read_stories(self.lab.data("emotion.stories", self.lab.profile.emotion.stories))

    @property
    def emotions(self) -> list[str]:
        return sorted(set(self.stories) - {NEUTRAL, *self.lab.profile.emotion.controls})

    def states(self, concepts: Iterable[str]) -> list[np.ndarray]:
        """For each concept, a mean state a story. Those not yet read are read together."""
        concepts = list(concepts)
        if unknown := set(concepts) - set(self.stories):
            raise InputError(
                f"emotion.stories has none for {min(unknown)!r}, only for {', '.join(sorted(self.stories))}"
            )
        if wanted := sorted(set(concepts) - set(self._states)):
            ids = [self.model.chat.text_ids(story, bos=True) for name in wanted for story in self.stories[name]]
            states = self.model.pooled_states(ids, [self.site]).matrices()[self.site]
            ends = np.cumsum([len(self.stories[name]) for name in wanted])
            self._states.update(zip(wanted, np.split(states, ends[:-1]), strict=True))
        return [self._states[name] for name in concepts]

    def learned(self, concept: str) -> np.ndarray:
        own, neutral = self.states([concept, NEUTRAL])
        return _portable(concept_vector(own, neutral))

    def centred(self, concept: str, emotions: Iterable[str]) -> np.ndarray:
        """The vector against the mean of a set of emotions in place of neutral text, so that the set matters."""
        own, neutral = self.states([concept, NEUTRAL])
        return _portable(concept_vector(own - self.grand_mean(emotions) + neutral.mean(axis=0), neutral))

    def grand_mean(self, emotions: Iterable[str]) -> np.ndarray:
        return np.stack([each.mean(axis=0, dtype=np.float64) for each in self.states(emotions)]).mean(axis=0)

    def random(self, name: str) -> np.ndarray:
        # RandomState's stream is frozen across numpy versions, and the vector is part of a rollout's key.
        return np.random.RandomState(self.lab.seed("direction", name) % 2**32).standard_normal(self.model.width)


def _portable(unit: np.ndarray) -> np.ndarray:
    """Rounded, so that another machine's linear algebra leads to the same stored rollouts."""
    return unit.round(6)
