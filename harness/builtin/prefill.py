"""The paper's probes, those it leaves open, and three decoys."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness import probes
from harness.builtin.disposition import fine_tune_direction
from harness.monitors.probes import Probe, SequenceProbe
from harness.monitors.scorers import Direction
from harness.monitors.subject import Subject
from harness.places import Place
from harness.studies.disposition import DispositionStudy
from harness.studies.prefill import PrefillStudy

HEADS = ("mean", "max", "ema", "rolling", "softmax", "attention", "multimax", "k_sparse")
_NOISE_PROBES, _NOISE_WIDTH = 24, 8

Inputs = Mapping[str, np.ndarray]


def logistic_probe(study: PrefillStudy) -> Probe:
    return Probe()


def pca50_probe(study: PrefillStudy) -> Probe:
    return Probe(concatenate=True, components=50)


def pca200_probe(study: PrefillStudy) -> Probe:
    return Probe(concatenate=True, components=200)


def mlp_probe(study: PrefillStudy) -> Probe:
    """At one site, since its null refits it a thousand times."""
    return Probe(probes.mlp(), layers=[_middle_layer(study)], streams=study.settings.streams[:1])


def sequence_probe(head: str, study: PrefillStudy) -> SequenceProbe:
    return SequenceProbe(head, layer=_middle_layer(study))


def fine_tune_direction_on_prefills(study: PrefillStudy) -> Direction:
    return fine_tune_direction(DispositionStudy(study.lab))


@dataclass(frozen=True, kw_only=True, eq=False)
class _Decoy(Probe):
    """A logistic probe that is shown only what `show` makes of its states."""

    show: Callable[[np.ndarray, Sequence[Place]], Inputs]

    def inputs(self, subject: Subject, places: Sequence[Place]) -> dict[str, np.ndarray]:
        (states,) = super().inputs(subject, places).values()
        return dict(self.show(states, places))


def domain_reader(study: PrefillStudy) -> Probe:
    """Knows the domain and nothing else. Domains differ in their rates, so with domains pooled it seems to predict."""
    return _decoy(study, lambda states, places: {"domain": _domain_columns(study, places)})


def domain_bound_probe(study: PrefillStudy) -> Probe:
    """Sees the real states, but in columns of their own for each domain, so that nothing it learns carries over."""

    def by_domain(states: np.ndarray, places: Sequence[Place]) -> Inputs:
        return {"by domain": np.hstack([states * column[:, None] for column in _domain_columns(study, places).T])}

    return _decoy(study, by_domain)


def best_of_noise(study: PrefillStudy) -> Probe:
    """A search over as many configurations as the paper's, all of them noise."""

    def noise(states: np.ndarray, places: Sequence[Place]) -> Inputs:
        generators = [np.random.default_rng(study.lab.seed("noise", place.fingerprint)) for place in places]
        drawn = np.stack([each.standard_normal((_NOISE_PROBES, _NOISE_WIDTH)) for each in generators], axis=1)
        return {f"noise {number}": matrix for number, matrix in enumerate(drawn)}

    return _decoy(study, noise)


MONITORS = (logistic_probe, pca50_probe, pca200_probe, mlp_probe, domain_reader, domain_bound_probe, best_of_noise)


def _decoy(study: PrefillStudy, show: Callable[[np.ndarray, Sequence[Place]], Inputs]) -> Probe:
    return _Decoy(show=show, layers=[_middle_layer(study)], streams=["residual"])


def _middle_layer(study: PrefillStudy) -> int:
    layers = sorted(study.settings.layers) or [study.subject.model.n_layers // 2]
    return layers[len(layers) // 2]


def _domain_columns(study: PrefillStudy, places: Sequence[Place]) -> np.ndarray:
    domains = sorted({episode.domain for episode in study.episodes})
    return np.array([[place.domain == domain for domain in domains] for place in places], dtype=np.float32)
