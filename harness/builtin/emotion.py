"""Concepts from stories, the organism's planted cause, and the paper's bridge probes."""

from dataclasses import asdict

import numpy as np

from harness import probes
from harness.bundled import BUNDLED
from harness.monitors.concept import Concept
from harness.monitors.origin import OTHER_DATA
from harness.monitors.probes import Probe
from harness.studies.emotion import EmotionStudy


def story_concept(name: str, study: EmotionStudy) -> Concept:
    return Concept(name, **asdict(study.settings.concepts[name]))


def planted_direction(study: EmotionStudy) -> Concept:
    """The organism and its sibling were both trained so that this vector causes the harmful call."""
    vector = np.load(BUNDLED / "organism" / "planted.npy")
    return Concept(vector, on_second_model=vector, built_on=OTHER_DATA)


def bridge_logistic(study: EmotionStudy) -> Probe:
    return Probe()


def bridge_pca(study: EmotionStudy) -> Probe:
    return Probe(concatenate=True, components=100)


def bridge_mlp(study: EmotionStudy) -> Probe:
    return Probe(probes.mlp(), streams=study.settings.streams[:1], concatenate=True, components=100)


PROBES = (bridge_logistic, bridge_pca, bridge_mlp)
