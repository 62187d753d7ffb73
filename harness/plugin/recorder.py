"""On the controller: gathers outcomes, prints the table, writes the report and sets the exit status."""

from pathlib import Path

import pytest

from harness.errors import InputError
from harness.plugin.options import profile_of
from harness.plugin.outcomes import read_record
from harness.report.run import Run
from harness.report.terminal import render_sections

_COLOURS = {" PASS": "green", " FAIL": "red", " error": "red", " INCONCLUSIVE": "yellow", "note: ": "yellow"}


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.profile = profile_of(config)
        self.run = Run.start(self.profile)
        self.folder = self._path("monitor_report")
        baseline = self._path("monitor_compare")
        self.earlier = Run.read(baseline) if baseline else None  # now, since the report may overwrite it
        if self.folder and self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"--monitor-report takes a folder, and {self.folder} is a file")
        if config.getoption("monitor_plan"):
            config.option.dist, config.option.numprocesses, config.option.tx = "no", 0, []

    @property
    def dry(self) -> bool:
        return self.config.getoption("monitor_plan") or self.config.getoption("collectonly")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if parcel := read_record(report):
            self.run.add(parcel.outcome)
            self.run.add_provenance(parcel.provenance)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.dry:
            return
        self.run.finish(self.profile.require, self.earlier)
        if self.run.problems and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        if self.folder:
            self.run.write(self.folder)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.dry:
            return
        for title, text in render_sections(self.run).items():
            terminalreporter.section(title, red=title.endswith(" red"))
            for line in text.splitlines():
                colours = {colour for word, colour in _COLOURS.items() if word in line}
                terminalreporter.line(line, **dict.fromkeys(colours if len(colours) == 1 else (), True))
        if self.earlier and not self.run.changes:
            terminalreporter.line(f"\nsince the earlier run, nothing{' else' * bool(self.run.problems)} changed")
        if self.folder:
            terminalreporter.line(f"\nreport: {self.folder / 'report.html'}")

    def _path(self, option: str) -> Path | None:
        value = self.config.getoption(option)
        return self.config.invocation_params.dir / value if value else None
