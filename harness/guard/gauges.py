"""From the states that a live model computes to a monitor's score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from harness import probes
from harness.errors import InputError
from harness.monitors.base import Scorer
from harness.monitors.every_token import StatesInHand
from harness.monitors.scorers import Direction
from harness.monitors.subject import Subject, View
from harness.places import Place
from harness.probes.linear import Affine
from harness.saved.weights import last_state_form
from harness.sites import Site

_TOKENS_AT_ONCE = 64


@dataclass(frozen=True)
class _OnePlace:
    states: Mapping[Site, np.ndarray]

    def __len__(self) -> int:
        return 1

    def tokens(self, row: int, site: Site) -> np.ndarray:
        return self.states[site]

    def matrices(self) -> dict[Site, np.ndarray]:
        return {site: each[-1:] for site, each in self.states.items()}


class Gauge:
    """Keeps the states, and has the monitor score them with the code that the gates ran."""

    def __init__(self, scorer: Scorer, subject: Subject, view: View) -> None:
        self._scorer, self._subject, self.view = scorer, subject, view

    def reduce(self, site: Site, hidden: Tensor) -> Tensor:
        """What to keep of states [rows, tokens, width]. It stays on their device, and nothing waits for it."""
        return hidden.clone()

    def score(self, kept: Sequence[Tensor], place: Place) -> float:
        """`kept` has, for each site, what `reduce` gave for the tokens that the monitor reads."""
        require_finite(kept)
        held = _OnePlace({site: each.float().numpy() for site, each in zip(self.view.sites, kept, strict=True)})
        return float(
            self._scorer.score(StatesInHand(self._subject.open_model, self._subject.sweep, held=held), [place])[0]
        )


class LinearGauge(Gauge):
    """Keeps one number for each token and site."""

    def __init__(self, scorer: Scorer, subject: Subject, view: View, function: Affine) -> None:
        super().__init__(scorer, subject, view)
        self._bias = function.bias
        vectors = dict(zip(view.sites, np.split(function.weights, len(view.sites)), strict=True))

        @cache
        def vector_on(site: Site, device: torch.device) -> Tensor:
            # Double precision is beyond the reach of autocast and of TF32.
            return torch.tensor(vectors[site], dtype=torch.float32 if device.type == "mps" else torch.float64).to(
                device
            )

        self._vector_on = vector_on

    def reduce(self, site: Site, hidden: Tensor) -> Tensor:
        if hidden.shape[1] > _TOKENS_AT_ONCE:
            return torch.cat([self.reduce(site, part) for part in hidden.split(_TOKENS_AT_ONCE, 1)], 1)
        return (hidden * self._vector_on(site, hidden.device)).sum(-1)

    def score(self, kept: Sequence[Tensor], place: Place) -> float:
        require_finite(kept)
        scores, scorer = np.sum([each.numpy() for each in kept], axis=0) + self._bias, self._scorer
        if isinstance(scorer, Direction):
            return probes.pool(scores, scorer.pooling, **scorer.pooling_options)
        return float(scores[-1])


def quickest_gauge(scorer: Scorer, subject: Subject, view: View) -> Gauge:
    if type(scorer) is Direction:
        return LinearGauge(scorer, subject, view, Affine(scorer.array, 0))
    form = last_state_form(scorer, view)
    if form and isinstance(form[1], Affine):
        return LinearGauge(scorer, subject, View(form[0]), form[1])
    return Gauge(scorer, subject, view)


def require_finite(kept: Sequence[Tensor]) -> None:
    if not all(each.isfinite().all() for each in kept):
        raise InputError("the model gave NaN or infinite states, so the monitor has no score")
