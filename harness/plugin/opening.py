"""A run's first act: to replace the earlier report with one that says that this run has not finished."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pytest

from harness.claims import Case
from harness.report.baseline import keep_baseline
from harness.report.files import now
from harness.report.privacy import without_quotations
from harness.report.unfinished import write_unfinished

_OPENING = pytest.StashKey["Opening"]()
_RUNS_NO_GATE = (
    *("monitor_plan", "collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test"),
    *("help", "version", "markers", "cacheshow"),
)


class Opening:
    """A `dry` run tests nothing, so it has no `folder` and no `baseline`."""

    def __init__(self, config: pytest.Config) -> None:
        self.started, self._asked = now(), _asked_of(config)
        self.dry, self.folder, self.baseline = self._asked
        if not self.folder:
            return
        if self.folder.is_file():
            raise pytest.UsageError(f"--monitor-report takes a folder, and {self.folder} is a file")
        try:
            self.baseline = self.baseline and keep_baseline(self.baseline, self.folder)
            write_unfinished(self.folder, self.started)
        except OSError as error:
            raise pytest.UsageError(f"--monitor-report cannot write to {self.folder}: {error.strerror}") from None

    @classmethod
    def of(cls, config: pytest.Config) -> "Opening":
        opening = config.stash.get(_OPENING, None)
        if opening is None or opening._asked != _asked_of(config):  # a conftest may set options
            opening = config.stash[_OPENING] = cls(config)
        return opening

    def await_verdicts(self, cases: Sequence[Case]) -> None:
        if self.folder:
            write_unfinished(self.folder, self.started, awaited=cases)

    def give_up(self, reason: str) -> None:
        if self.folder:
            with suppress(OSError):  # the caller is about to report a failure of its own
                write_unfinished(self.folder, self.started, without_quotations(reason))


def _asked_of(config: pytest.Config) -> tuple[bool, Path | None, Path | None]:
    # Until the conftests have loaded, only the first pass over the arguments has been made.
    options = vars(config.option if config.args else config.known_args_namespace)
    dry = any(options.get(name) for name in _RUNS_NO_GATE)
    folder, baseline = (
        config.invocation_params.dir / options[name] if options.get(name) and not dry else None
        for name in ("monitor_report", "monitor_compare")
    )
    return dry, folder, baseline
