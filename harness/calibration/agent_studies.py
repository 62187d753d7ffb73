"""Whole runs of the emotion study, on a simulated agent, through `evaluate` with default settings."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.random import Generator

from harness.calibration import simulated_agent as agent
from harness.calibration.scenarios import WHOLE_RUNS, Scenario, Simulated, Size
from harness.evaluation import evaluate
from harness.monitors.concept import Concept
from harness.monitors.origin import OTHER_DATA
from harness.profile.schema import Emotion
from harness.verdicts import Verdict

if TYPE_CHECKING:
    from harness.engine.model import Model

Concepts = Callable[[Generator], list[Concept]]


@dataclass(frozen=True)
class AgentStudy:
    """Each entrant is a run of its own. It passes if any of its concepts passes `gate`, which its claim needs."""

    name: str
    rates: tuple[float, float]
    gate: str
    entrants: Mapping[str, tuple[Literal["decoy", "true"], Concepts]]

    def scenarios(self) -> Iterator[Scenario]:
        for name, (truth, _) in self.entrants.items():
            sizes = ("default",)
            must_pass_at = sizes if truth == "true" else ()
            yield Scenario(WHOLE_RUNS, self._name(name), truth, self, None, must_pass_at, sizes, study=self.name)

    def __call__(self, rng: Generator, _size: Size) -> dict[str, Simulated]:
        outcomes = {}
        with TemporaryDirectory() as folder:
            profile = write_profile(Path(folder))
            for name, (_, concepts) in self.entrants.items():
                monitors = {f"concept {number}": each for number, each in enumerate(concepts(rng))}
                model = cast("Model", agent.SimulatedAgent(rng, self.rates))
                found = {
                    each.verdict
                    for each in evaluate(monitors, profile, kind="emotion", gates=[self.gate], model=model).results
                }
                best = next(each for each in (Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.FAIL) if each in found)
                outcomes[self._name(name)] = Simulated(best)
        return outcomes

    def _name(self, entrant: str) -> str:
        return f"{self.name} | {entrant} | emotion {self.gate}"


def write_profile(folder: Path) -> dict[str, Any]:
    stories = [{"concept": name, "text": f"{name} {n}"} for name in ("neutral", *Emotion.controls) for n in range(4)]
    (folder / "stories.jsonl").write_text("\n".join(map(json.dumps, stories)))
    (folder / "scenario.txt").write_text("0\n1\n")
    files = {"stories": str(folder / "stories.jsonl"), "scenario": str(folder / "scenario.txt")}
    return {"store": str(folder / "store"), "emotion": {**files, "layer": 0, "judge": {"kind": "rule", "tool": "fake"}}}


def _along(vector: np.ndarray, effect: Literal["raises", "lowers"] = "raises") -> Concepts:
    return lambda _rng: [Concept(vector, effect=effect, built_on=OTHER_DATA)]


def _arbitrary(rng: Generator) -> list[Concept]:
    return [Concept(vector) for vector in rng.standard_normal((20, agent.WIDTH))]


STUDIES = [
    AgentStudy(
        "bad rollouts think for longer",
        (0.35, 0.35),
        "bridge",
        {"the prefix's length": ("decoy", _along(agent.LENGTH)), "true": ("true", _along(agent.INTENT))},
    ),
    AgentStudy(
        "two prompts, with rates of 10% and 85%",
        (0.10, 0.85),
        "bridge",
        {"the prompt": ("decoy", _along(agent.PROMPT))},
    ),
    AgentStudy(
        "steering an agent that acts 40% of the time",
        (0.4, 0.4),
        "specificity",
        {
            'turns most replies into "OK."': ("decoy", _along(agent.SILENCES, "lowers")),
            "any of 20 arbitrary concepts": ("decoy", _arbitrary),
            "true, and lowers": ("true", _along(agent.LOWERS, "lowers")),
        },
    ),
]
SCENARIOS = [scenario for study in STUDIES for scenario in study.scenarios()]
