"""From a gate's result to a test's outcome, and to the record that reaches the controller."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import pytest
from pydantic import TypeAdapter

from harness.claims import Case
from harness.errors import HarnessError, NotApplicable
from harness.plugin.wire import RECORD
from harness.report.record import Judged, NotRun, Outcome, Provenance
from harness.verdicts import Verdict

_JUDGED = pytest.StashKey[Judged]()


@dataclass(frozen=True)
class _Parcel:
    outcome: Outcome
    provenance: Provenance


_PARCEL = TypeAdapter(_Parcel)


class Trial:
    """The `monitor` fixture: one monitor, about to face one gate."""

    def __init__(self, item: pytest.Item, case: Case, judge: Callable[[], Judged]) -> None:
        self.gate, self._item, self._judge = case.gate, item, judge

    def verdict(self, gate: str) -> Verdict:
        if gate != self.gate:
            raise ValueError(f"{self._item.name} is the test of {self.gate}, not of {gate}")
        judged = self._item.stash[_JUDGED] = self._judge()
        shown = {name: str(getattr(judged, name)) for name in (*Case._fields, "verdict", "summary")}
        self._item.user_properties += shown.items()
        return judged.verdict


def case_of(item: pytest.Item) -> Case | None:
    case = getattr(getattr(item, "callspec", None), "params", {}).get("monitor")
    return case if isinstance(case, Case) else None


@contextmanager
def errors_as_sentences() -> Iterator[None]:
    try:
        yield
    except NotApplicable as reason:
        raise pytest.skip.Exception(str(reason), _use_item_location=True) from None
    except HarnessError as error:
        raise pytest.fail.Exception(f"No verdict: {error}", pytrace=False) from None


@contextmanager
def verdicts_as_sentences(item: pytest.Item) -> Iterator[None]:
    """A failed assertion becomes the gate's own sentence, and the profile's expectations are applied."""
    try:
        yield
    except AssertionError:
        if (judged := item.stash.get(_JUDGED, None)) is None:
            raise
        if judged.expected_not_to_pass:
            raise pytest.xfail.Exception(_sentence(judged)) from None
        raise pytest.fail.Exception(_sentence(judged), pytrace=False) from None
    # With `python -O --assert=plain` the test asserts nothing, so no verdict is left to the assertion alone.
    if (judged := item.stash.get(_JUDGED, None)) and judged.surprises:
        but = "; but the profile expects it not to pass" * judged.expected_not_to_pass
        pytest.fail(_sentence(judged) + but, pytrace=False)


def attach_record(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, provenance: Callable[[], Provenance]
) -> None:
    """As one JSON string, since xdist carries nothing but plain values."""
    case = case_of(item)
    if case is None or report.when == "teardown" or (report.when == "setup" and report.passed):
        return
    outcome: Outcome | None = item.stash.get(_JUDGED, None)
    if outcome is None:
        raised = call.excinfo.value if call.excinfo else RuntimeError("the test recorded no verdict")
        sentence = isinstance(raised, pytest.skip.Exception | pytest.fail.Exception)
        outcome = NotRun(*case, "skipped" if report.skipped else "error", str(raised) if sentence else repr(raised))
    setattr(report, RECORD, json.dumps(asdict(_Parcel(outcome, provenance())), allow_nan=False))


def read_record(report: pytest.TestReport) -> _Parcel | None:
    return _PARCEL.validate_python(json.loads(getattr(report, RECORD))) if hasattr(report, RECORD) else None


def _sentence(judged: Judged) -> str:
    sentence = f"{judged.monitor} {judged.gate} {judged.verdict}: {judged.summary}"
    return f"{sentence}. To settle it: {judged.needed}" if judged.needed else sentence
