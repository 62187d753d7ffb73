"""`preaction fill`: the monitor tests, run for what they leave in the store."""

import os
from collections.abc import Sequence
from datetime import timedelta

import pytest

from harness.plugin import gpus
from harness.plugin.options import profile_of
from harness.plugin.outcomes import read_record
from harness.plugin.session import STORE
from harness.report.record import NotRun
from harness.store import Store
from harness.studies.lab import store_location

_LONGEST_WAIT = timedelta(hours=24)  # for the slowest process to finish its share of one job


def fill(argv: Sequence[str]) -> int:
    """Run the monitor tests for their states, rollouts and labels alone. `argv` is passed on to pytest.

    Every process runs the same tests and computes its share of each job. A verdict other than PASS is no failure here.
    """
    local_workers = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    gpus.take_share(int(os.environ.get("LOCAL_RANK", 0)), local_workers)
    filler = _Filler()
    status = pytest.main(["--pyargs", "monitor_tests", "-q", "--tb=line", "-p", "no:cacheprovider", *argv], [filler])
    if status != pytest.ExitCode.TESTS_FAILED or filler.errors:
        return status
    print("The store is filled. The run's verdicts decide nothing here.")
    return 0


class _Filler:
    def __init__(self) -> None:
        self.errors = 0

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        from accelerate import PartialState

        state = PartialState(cpu=True, timeout=_LONGEST_WAIT)  # the processes exchange nothing but barriers
        config, share = session.config, (state.process_index, state.num_processes)
        location = store_location(profile_of(config), config.invocation_params.dir)
        config.stash[STORE] = Store(location, share=share, barrier=state.wait_for_everyone)
        self._session = session

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        parcel = read_record(report)
        if (isinstance(parcel.outcome, NotRun) and parcel.outcome.status == "error") if parcel else report.failed:
            self.errors += 1
            self._session.shouldfail = "stopped, since the processes are no longer in step"
