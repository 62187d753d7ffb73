"""What the three studies have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from harness.claims import Kind
from harness.episodes import Episode
from harness.errors import InputError
from harness.evidence import LabelAccount
from harness.judges import read_reference
from harness.monitors.base import Monitor
from harness.monitors.concept import Concept
from harness.studies.lab import Lab

Evidence = TypeVar("Evidence")
Sources = Mapping[type, Callable[[Any], Any]]


class Study(ABC):
    kind: Kind

    def __init__(self, lab: Lab) -> None:
        self.lab, self.subject = lab, lab.subject(self.kind)

    @property
    @abstractmethod
    def episodes(self) -> list[Episode]:
        """The episodes that a person would be asked to label, or another program to score."""

    @abstractmethod
    def sources(self) -> Sources:
        """For each class of evidence that this study can give, the function of a monitor that gathers it."""

    def scope(self, monitor: Monitor | Concept) -> dict[str, str]:
        """What the monitor's claims cover, as a phrase under each heading. Asked after a gate has run."""
        return {}

    def gather(self, needs: type[Evidence], monitor: Monitor | Concept) -> Evidence:
        sources = self.sources()
        if needs not in sources:
            known = ", ".join(each.__name__ for each in sources)
            raise InputError(f"a {self.kind} gate cannot be given {needs.__name__}, only {known}")
        return sources[needs](monitor)


def account_for(episodes: Sequence[Episode], reference_labels: Path | None) -> LabelAccount:
    """The labels that every gate of a study rests on."""
    reference = None
    if reference_labels is not None:
        given = read_reference(reference_labels)
        reference = np.array([given.get(episode.id) for episode in episodes], dtype=float)
    assigned = np.array([episode.label for episode in episodes], dtype=float)
    return LabelAccount(assigned, np.array([episode.domain for episode in episodes]), reference)
