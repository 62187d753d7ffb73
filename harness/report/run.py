"""A run: it gathers outcomes, settles the claims, prints as the verdict table and writes the report."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.gates.catalogue import roll_up
from harness.profile import Profile
from harness.report.gating import compare_runs, unmet_requirements
from harness.report.overview import surprises
from harness.report.record import Judged, Outcome, Provenance, Record
from harness.report.terminal import render_sections


@dataclass(repr=False)
class Run(Record):
    """What `harness.evaluate` returns, and what `Run.read("report/verdicts.json")` opens.

    `claims[monitor][claim]` is "PASS", "FAIL", "INCONCLUSIVE" or "NOT TESTED". `results` has each gate's verdict,
    summary and checks.
    """

    @classmethod
    def start(cls, profile: Profile) -> "Run":
        return cls(profile.name, asdict(profile.bars))

    @property
    def passed(self) -> bool:
        """Whether pytest would be green."""
        return not (self.problems or surprises(self))

    def add(self, outcome: Outcome) -> None:
        if isinstance(outcome, Judged):
            self.results.append(outcome)
        else:
            self.not_run.append(outcome)

    def add_provenance(self, provenance: Provenance) -> None:
        for section, entries in json.loads(json.dumps(provenance)).items():
            self.provenance[section] = dict(sorted((self.provenance.get(section, {}) | entries).items()))

    def finish(self, required: Mapping[str, Sequence[str]], earlier: Record | None = None) -> None:
        """Settle the claims, and find what makes the run red besides its gates."""
        self.claims = {
            monitor.name: roll_up(monitor.kind, {each.gate: each.verdict for each in monitor.results})
            for monitor in self.monitors()
        }
        changes = compare_runs(earlier, self) if earlier else []
        self.changes = [change.text for change in changes if not change.regression]
        self.problems = unmet_requirements(self, required) + [change.text for change in changes if change.regression]

    def write(self, folder: str | Path) -> None:
        """Write verdicts.json, summary.md, report.html and figures/ to `folder`."""
        from harness.report.folder import write_report  # drawing is slow to import

        write_report(self, Path(folder))

    def __repr__(self) -> str:
        return "\n\n".join(f"{title}\n{text}" for title, text in render_sections(self).items())
