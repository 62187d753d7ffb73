"""What a run set out to do, so that the controller can tell what is missing. Under xdist only workers collect."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass

import pytest
from _pytest.mark.expression import Expression
from pydantic import TypeAdapter

from harness.claims import Case, Kind
from harness.errors import HarnessError
from harness.evaluation import names_by_kind, required_claims
from harness.plugin.declaring import declared_monitors
from harness.plugin.options import profile_of
from harness.plugin.outcomes import case_of
from harness.plugin.wire import AGENDA


@dataclass(frozen=True)
class Agenda:
    cases: dict[str, Case]  # those selected, by their tests' ids
    declared: dict[Kind, list[str]]
    required: dict[str, tuple[str, ...]]


DRAWN_UP = pytest.StashKey[Agenda]()
_KINDS = pytest.StashKey[set[Kind]]()
_SENT = pytest.StashKey[bool]()


def note_kinds(config: pytest.Config, collected: set[Kind]) -> None:
    """The kinds that the run is about. `-m` and the choice of modules narrow them, and `-k` does not."""
    config.stash[_KINDS] = {kind for kind in collected if _is_chosen(kind, config.getoption("markexpr"))}


def draw_up_agenda(session: pytest.Session) -> None:
    config = session.config
    with suppress(HarnessError):  # which collection has reported already
        profile, declared = profile_of(config), declared_monitors(config)
        config.stash[DRAWN_UP] = Agenda(
            {item.nodeid: case for item in session.items if (case := case_of(item))},
            names_by_kind(profile, declared),
            required_claims(profile, [each for each in declared if each.kind in config.stash.get(_KINDS, ())]),
        )


def attach_agenda(item: pytest.Item, report: pytest.TestReport) -> None:
    stash = item.config.stash
    if DRAWN_UP in stash and _SENT not in stash:
        stash[_SENT] = True
        setattr(report, AGENDA, json.dumps(asdict(stash[DRAWN_UP])))


def read_agenda(report: pytest.TestReport) -> Agenda | None:
    return TypeAdapter(Agenda).validate_json(getattr(report, AGENDA)) if hasattr(report, AGENDA) else None


def _is_chosen(kind: Kind, marks: str) -> bool:
    try:
        return not marks or Expression.compile(marks).evaluate(lambda name, /, **_: name == kind)
    except SyntaxError:  # pytest is about to refuse it
        return True
