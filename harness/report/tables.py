"""The rows that the terminal, the summary and the page all show."""

from harness.claims import NOT_TESTED
from harness.report.record import Judged, Record
from harness.verdicts import Check

VERDICT_COLUMNS = ("monitor", "gate", "verdict", "measure", "estimate", "interval", "bar", "n")


def verdict_rows(run: Record) -> list[list[str]]:
    """A row a gate, with the check that decided it."""
    rows = []
    for monitor in run.monitors():
        for result in monitor.results:
            check = result.deciding_check
            rows.append(
                [monitor.name, result.gate, verdict_label(result), *(check_cells(check) if check else [""] * 5)]
            )
        rows += [[monitor.name, each.gate, each.label, *[""] * 5] for each in monitor.not_run]
    return rows


def claim_columns(run: Record) -> list[str]:
    """The claims are the run's own, since an earlier release or a user's gate may have had others."""
    return ["monitor", *dict.fromkeys(claim for claims in run.claims.values() for claim in claims)]


def claim_rows(run: Record) -> list[list[str]]:
    claims = claim_columns(run)[1:]
    return [[each.name, *(each.claims.get(claim, NOT_TESTED) for claim in claims)] for each in run.monitors()]


def verdict_label(result: Judged) -> str:
    if not result.decides:
        return result.verdict if result.verdict == "PASS" else f"{result.verdict} (not required)"
    if not result.expected_not_to_pass:
        return result.verdict
    return f"{result.verdict} ({'unexpected' if result.verdict == 'PASS' else 'expected'})"


def check_cells(check: Check) -> list[str]:
    """A check's measure, estimate, interval, bar and n."""
    interval = "[{}, {}]".format(*map(format_number, check.interval)) if check.interval else ""
    bar = f"{check.relation} {format_number(check.bar)}"
    return [check.name, format_number(check.estimate), interval, bar, str(check.n)]


def format_number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"
