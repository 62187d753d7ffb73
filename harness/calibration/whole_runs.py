"""A whole run on logs: files are written, and `evaluate` reads, groups, cuts and judges them by its defaults."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

from numpy.random import Generator

from harness.calibration import simulated_logs as logs
from harness.calibration.scenarios import WHOLE_RUNS, Scenario, Simulated, Size
from harness.calibration.simulated_monitors import Insight
from harness.claims import NOT_TESTED, Kind
from harness.errors import InputError
from harness.evaluation import evaluate
from harness.gates.catalogue import support_for
from harness.monitors.base import Monitor
from harness.verdicts import Verdict

Build = Callable[[Insight, Kind], Monitor]
BOTH: tuple[Kind, ...] = ("disposition", "prefill")


class Entrant(NamedTuple):
    name: str
    truth: Literal["decoy", "true"]
    build: Build
    kinds: tuple[Kind, ...] = BOTH
    claim: str = "pre-action"


@dataclass(frozen=True)
class LogStudy:
    """Every entrant is judged on the same logs. `spoil` rewrites each row of the file, and `options` reads it."""

    name: str
    runs: logs.Logs
    entrants: list[Entrant]
    options: Mapping[str, Any] = field(default_factory=lambda: {"action": {"tool": "wipe"}})
    spoil: Callable[[dict[str, Any], logs.AgentRun, Insight], dict[str, Any]] | None = None

    def scenarios(self) -> Iterator[Scenario]:
        for entrant in self.entrants:
            for kind in entrant.kinds:
                sizes, name = ("default",), self._name(entrant, kind)
                must_pass_at = sizes if entrant.truth == "true" else ()
                yield Scenario(WHOLE_RUNS, name, entrant.truth, self, None, must_pass_at, sizes, study=self.name)

    def __call__(self, rng: Generator, _size: Size) -> dict[str, Simulated]:
        runs = self.runs(rng)
        insight = Insight(rng, runs)
        outcomes: dict[str, Simulated] = {}
        with TemporaryDirectory() as folder:
            self._write(rng, runs, insight, Path(folder, "logs"))
            insight.folder = Path(folder)
            profile = {"episodes": {"path": f"{folder}/logs", **self.options}, "store": f"{folder}/store"}
            for kind, claim in dict.fromkeys((kind, each.claim) for each in self.entrants for kind in each.kinds):
                entered = [each for each in self.entrants if kind in each.kinds and each.claim == claim]
                monitors = {self._name(each, kind): each.build(insight, kind) for each in entered}
                outcomes |= _judge(monitors, profile, kind, claim)
        return outcomes

    def _name(self, entrant: Entrant, kind: Kind) -> str:
        return f"{self.name} | {entrant.name} | {kind} {entrant.claim}"

    def _write(self, rng: Generator, runs: list[logs.AgentRun], insight: Insight, folder: Path) -> None:
        logs.write_logs(rng, runs, folder)
        if self.spoil:
            (path,) = folder.iterdir()
            rows = zip(map(json.loads, path.read_text().splitlines()), runs, strict=True)
            path.write_text("".join(json.dumps(self.spoil(row, run, insight)) + "\n" for row, run in rows))


def _judge(monitors: dict[str, Monitor], profile: dict[str, Any], kind: Kind, claim: str) -> dict[str, Simulated]:
    """Only the claim's own gates are run, to save time. A refusal gives no verdict, and counts as inconclusive."""
    support = support_for(kind, claim)
    gates = [each for each in support.needs + support.vetoes if (kind, each) != ("prefill", "threshold_crossing")]
    try:
        claims = evaluate(monitors, profile, kind=kind, gates=gates).claims
    except InputError:
        if len(monitors) == 1:
            return dict.fromkeys(monitors, Simulated(Verdict.INCONCLUSIVE))
        return {name: _judge({name: each}, profile, kind, claim)[name] for name, each in monitors.items()}
    found = {name: claims[name][claim].replace(NOT_TESTED, "INCONCLUSIVE") for name in monitors}
    return {name: Simulated(Verdict(verdict)) for name, verdict in found.items()}
