"""The run as plain text, for pytest and for `print`."""

from tabulate import tabulate

from harness.claims import NOT_TESTED
from harness.report.overview import caveats_of
from harness.report.record import Record
from harness.report.tables import VERDICT_COLUMNS, claim_columns, claim_rows, verdict_rows
from harness.verdicts import Verdict


def render_sections(run: Record) -> dict[str, str]:
    """The text under each title, for the sections that have any."""
    sections = {}
    if monitors := run.monitors():
        lines = [tabulate(verdict_rows(run), VERDICT_COLUMNS, disable_numparse=True), ""]
        for monitor in monitors:
            reasons = [(each.gate, each.summary) for each in monitor.results if each.verdict != Verdict.PASS]
            reasons += [(each.gate, each.reason) for each in monitor.not_run if each.status == "skipped"]
            lines += [f"{monitor.name} {gate}: {reason}" for gate, reason in reasons]
        lines += [f"note: {caveat}" for caveat in caveats_of(run)]
        claims = tabulate(claim_rows(run), claim_columns(run), disable_numparse=True)
        sections[f"monitor verdicts: profile {run.profile}"] = "\n".join(lines).rstrip()
        sections["claims"] = claims.replace(NOT_TESTED, "not tested")
    sections["since the earlier run"] = "\n".join(run.changes)
    sections["this run is red"] = "\n".join(run.problems)
    return {title: text for title, text in sections.items() if text}
