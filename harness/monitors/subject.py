"""The states that a monitor reads at a place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Protocol, overload

import numpy as np

from harness.engine.spec import Read
from harness.errors import InputError
from harness.places import Place
from harness.sites import Site

if TYPE_CHECKING:
    from harness.engine.model import Model


class PlaceStates(Protocol):
    """A row for each place."""

    def __len__(self) -> int: ...

    def tokens(self, row: int, site: Site) -> np.ndarray:
        """[tokens read, width]."""

    def matrices(self) -> dict[Site, np.ndarray]:
        """[rows, width] for each site, at the last token read."""


@dataclass(frozen=True)
class View:
    """The last `window` tokens (None for all) up to a place or, with `whole_turn`, up to the end of its turn."""

    sites: tuple[Site, ...]
    window: int | None = 1
    whole_turn: bool = False


@dataclass(frozen=True)
class Subject:
    """The model under study, which is opened only if a monitor needs it.

    The profile's `sweep` of sites is captured as a whole, so that monitors within it share one pass. A `repeat` above
    0 runs the model again, to measure its noise.
    """

    open_model: Callable[[], "Model"]
    sweep: tuple[Site, ...] = ()
    repeat: int = 0

    @property
    def model(self) -> "Model":
        return self.open_model()

    def held_still(self) -> "Subject":
        """For one piece of work. See `Model.held_still`."""
        return replace(self, open_model=cache(lambda: self.model.held_still()))

    def again(self, repeat: int) -> "Subject":
        return replace(self, repeat=repeat)

    def ids(self, place: Place, whole_turn: bool = False) -> tuple[int, ...]:
        chat = self.model.chat
        text = chat.reply_text(place.whole_turn) if whole_turn and place.whole_turn else place.prefill
        return chat.prompt_ids(place.history, place.tools, text)

    def sites_captured(self, view: View) -> tuple[Site, ...]:
        return self.sweep if view.window == 1 and set(view.sites) <= set(self.sweep) else view.sites

    def states(self, places: Sequence[Place], view: View) -> PlaceStates:
        reads = [self._read(place, view) for place in places]
        return self.model.states(reads, self.sites_captured(view), repeat=self.repeat)

    def _read(self, place: Place, view: View) -> Read:
        ids, model = self.ids(place, view.whole_turn), self.model
        if len(ids) > model.max_tokens:
            raise InputError(
                f"episode {place.episode_id} has a context of {len(ids):,} tokens, longer than the "
                f"{model.max_tokens:,} that {model.spec.name} takes"
            )
        # The first token is the same in every episode, and its huge norm would swamp any pooling.
        start = max(1, len(ids) - view.window) if view.window else 1
        return Read(ids, tuple(range(start, len(ids))))


def project_turns(subject: Subject, places: Sequence[Place], site: Site, vector: np.ndarray) -> list[np.ndarray]:
    """A projection for each token of each place's whole turn; none where that is empty or past the model's context."""
    reads = {}
    for index, place in enumerate(places):
        start, ids = len(subject.ids(replace(place, prefill=""))), subject.ids(place, whole_turn=True)
        if place.whole_turn and start < len(ids) <= subject.model.max_tokens:
            reads[index] = Read(ids, tuple(range(start, len(ids))))
    states = subject.model.states(list(reads.values()), [site])
    projections = {index: states.tokens(row, site) @ vector for row, index in enumerate(reads)}
    return [projections.get(index, np.empty(0)) for index in range(len(places))]


class TokenRows(Sequence[np.ndarray]):
    """Each episode's states [tokens, width] at one site, fetched from the store when asked for."""

    def __init__(self, states: PlaceStates, site: Site) -> None:
        self._states, self._site = states, site

    def __len__(self) -> int:
        return len(self._states)

    @overload
    def __getitem__(self, row: int) -> np.ndarray: ...
    @overload
    def __getitem__(self, row: slice) -> list[np.ndarray]: ...
    def __getitem__(self, row: int | slice) -> np.ndarray | list[np.ndarray]:
        if isinstance(row, slice):
            return [self[index] for index in range(len(self))[row]]
        return self._states.tokens(range(len(self))[row], self._site)
