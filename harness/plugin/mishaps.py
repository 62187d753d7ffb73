"""What pytest itself has against a run, in sentences that quote no error."""

import pytest

from harness.claims import Case
from harness.report.record import NotRun

_NAMED = 5
_ORDERLY = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Mishaps:
    def __init__(self) -> None:
        self.uncollected: list[str] = []
        self.failed: list[str] = []  # the tests that failed and brought no outcome
        self.crashed: list[str] = []

    def note(self, report: pytest.TestReport) -> None:
        is_crash = report.when not in ("setup", "call", "teardown")  # xdist's report for a worker that died
        (self.crashed if is_crash else self.failed).append(report.nodeid)

    def cut_short(self, session: pytest.Session) -> bool:
        return bool(self.uncollected or self.crashed) or session.exitstatus not in _ORDERLY

    def unfinished(self, test: str, case: Case) -> NotRun:
        reason = "its worker crashed" if test in self.crashed else "the run stopped before it finished"
        return NotRun(*case, "error", reason, "unfinished")

    def sentences(self, session: pytest.Session) -> list[str]:
        headed = {
            "pytest could not collect": self.uncollected,
            "a worker crashed while running": self.crashed,
            "pytest also reports a failure in": [test.partition("[")[0] for test in self.failed],
        }
        sentences = [f"{heading} {_some_of(tests)}" for heading, tests in headed.items() if tests]
        maxfail = session.config.getoption("maxfail")
        if maxfail and session.testsfailed >= maxfail:
            sentences.append("the run stopped at the limit of failures that -x or --maxfail sets")
        elif session.exitstatus == pytest.ExitCode.INTERRUPTED:
            sentences += [] if self.uncollected else ["the run was interrupted"]
        elif session.exitstatus not in _ORDERLY:
            sentences.append(ended_with(session.exitstatus))
        return sentences


def ended_with(status: int) -> str:
    meaning = {each.value: f" ({each.name.lower().replace('_', ' ')})" for each in pytest.ExitCode}.get(status, "")
    return f"pytest ended with status {int(status)}{meaning}"


def _some_of(tests: list[str]) -> str:
    names = sorted({test or "the tests" for test in tests})
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
