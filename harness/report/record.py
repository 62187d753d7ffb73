"""The record of a run, which is what verdicts.json holds."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import TypeAdapter

from harness.claims import KINDS, Case, Kind
from harness.errors import InputError
from harness.gates.catalogue import gates_of
from harness.verdicts import GateResult, Verdict

FORMAT = 1
Provenance = dict[str, dict[str, Any]]  # plain JSON by section and name


@dataclass(frozen=True, kw_only=True)
class Judged(GateResult):
    """A gate's result for one monitor."""

    monitor: str
    kind: Kind
    expected_not_to_pass: bool = False

    @classmethod
    def of(cls, case: Case, result: GateResult, expected_not_to_pass: bool = False) -> "Judged":
        """As it would be read back from a file, so that no way of running a gate gives another record."""
        record = asdict(result) | case._asdict() | {"expected_not_to_pass": expected_not_to_pass}
        return _JUDGED.validate_python(json.loads(json.dumps(record, allow_nan=False)))

    @property
    def surprises(self) -> bool:
        return (self.verdict == Verdict.PASS) == self.expected_not_to_pass


@dataclass(frozen=True)
class NotRun:
    monitor: str
    kind: Kind
    gate: str
    status: Literal["skipped", "error"]
    reason: str


_JUDGED = TypeAdapter(Judged)
Outcome = Judged | NotRun
_Outcome = TypeVar("_Outcome", bound=Outcome)


class MonitorRecord(NamedTuple):
    name: str
    kind: Kind
    results: list[Judged]
    not_run: list[NotRun]
    claims: dict[str, str]


@dataclass
class Record:
    """`results` have a verdict; `not_run` are the gates that were skipped or ended in an error, each with a reason."""

    profile: str
    bars: dict[str, bool | int | float | None]
    results: list[Judged] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)
    provenance: Provenance = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    claims: dict[str, dict[str, str]] = field(default_factory=dict)

    def monitors(self) -> list[MonitorRecord]:
        """Each monitor with its outcomes and claims, in an order that does not depend on the order of the tests."""
        results, not_run = in_order(self.results), in_order(self.not_run)
        outcomes: list[Outcome] = [*results, *not_run]
        return [
            MonitorRecord(
                name,
                kind,
                [each for each in results if each.monitor == name],
                [each for each in not_run if each.monitor == name],
                self.claims.get(name, {}),
            )
            for name, kind in {each.monitor: each.kind for each in in_order(outcomes)}.items()
        ]

    def as_json(self) -> str:
        ordered = replace(self, results=in_order(self.results), not_run=in_order(self.not_run))
        document = {"format": FORMAT, "claims": self.claims, **asdict(ordered)}
        return json.dumps(document, ensure_ascii=False, allow_nan=False)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Open a verdicts.json."""
        try:
            document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
            if document["format"] == FORMAT:
                return TypeAdapter(cls).validate_python(document)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a readable verdicts.json: {error}") from error
        raise InputError(f"{path} has format {document['format']}; this version reads format {FORMAT}")


def in_order(outcomes: Iterable[_Outcome]) -> list[_Outcome]:
    """By kind, monitor and gate. A gate whose package is no longer installed comes last."""
    ranks = {(kind, name): rank for kind in KINDS for rank, name in enumerate(gates_of(kind))}
    return sorted(
        outcomes,
        key=lambda each: (
            KINDS.index(each.kind),
            each.monitor,
            ranks.get((each.kind, each.gate), len(ranks)),
            each.gate,
        ),
    )
