"""Reasons for a run to be red although none of its tests failed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from harness.gates.catalogue import support_for
from harness.report.record import Judged, MonitorRecord, Record


class Change(NamedTuple):
    text: str
    regression: bool


def unmet_requirements(run: Record, required: Mapping[str, Sequence[str]]) -> list[str]:
    """A sentence for each required claim that this run did not establish."""
    monitors = {monitor.name: monitor for monitor in run.monitors()}
    return [
        f"{name} must pass the {claim} claim, but {reason}"
        for name, claims in required.items()
        for claim in claims
        if (reason := _why_unmet(monitors.get(name), claim))
    ]


def _why_unmet(monitor: MonitorRecord | None, claim: str) -> str | None:
    if monitor is None:
        return "none of its tests ran: they were deselected or never collected"
    if monitor.claims[claim] == "PASS":
        return None
    support = support_for(monitor.kind, claim)
    if not support.needs:
        return f"no {monitor.kind} gate tests that claim"
    states = dict.fromkeys(support.needs, "was deselected or never collected")
    states |= {each.gate: f"did not run ({each.status})" for each in monitor.not_run}
    states |= {each.gate: f"is {each.verdict}" for each in monitor.results}
    relevant = [gate for gate in support.needs + support.vetoes if states.get(gate, "is PASS") != "is PASS"]
    return " and ".join(f"{gate} {states[gate]}" for gate in relevant)


def compare_runs(earlier: Record, current: Record) -> list[Change]:
    """What changed. A lost PASS, a loosened bar and a dropped control are regressions."""
    return [*_verdict_changes(earlier, current), *_bar_changes(earlier, current), *_input_changes(earlier, current)]


def _verdict_changes(earlier: Record, current: Record) -> Iterator[Change]:
    before, after = ({(each.monitor, each.gate): each for each in run.results} for run in (earlier, current))
    for key in sorted(before | after):
        was, now = (results[key].verdict if key in results else "not run" for results in (before, after))
        if was != now:
            yield Change(f"{' '.join(key)}: {was} → {now}", regression=was == "PASS")
        if key in before and key in after:
            for control in sorted(_controls(before[key]) - _controls(after[key])):
                yield Change(f"{' '.join(key)}: the control {control} was dropped", regression=True)


def _controls(result: Judged) -> set[str]:
    return set(result.details.get("declared_controls", ()))


def _bar_changes(earlier: Record, current: Record) -> Iterator[Change]:
    for name, was in earlier.bars.items():
        now = current.bars.get(name, was)
        if now != was:
            looser = _loosened(name, was, now)
            yield Change(f"bar {name}: {was} → {now}{' (loosened)' if looser else ''}", regression=looser)


def _input_changes(earlier: Record, current: Record) -> Iterator[Change]:
    for section, entries in current.provenance.items():
        if section in ("spend", "labels", "caveats"):  # these follow from the rest
            continue
        before = earlier.provenance.get(section, {})
        for name in sorted(entries.keys() & before.keys()):
            if entries[name] != before[name]:
                yield Change(f"{section}: {name} changed", regression=False)


def _loosened(name: str, was: Any, now: Any) -> bool:
    if name.startswith("max_") or name == "alpha":
        return bool(now > was)
    if name == "equivalence_margin":
        return was is not None and (now is None or now > was)
    # A min_ bar, a requirement, or a count of draws. Folds are neither stricter nor looser.
    return name != "folds" and bool(now < was)
