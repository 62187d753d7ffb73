"""Writes a run's report."""

from pathlib import Path

from harness.report.files import replace_report
from harness.report.page import render_page
from harness.report.record import Record
from harness.report.summary import render_summary


def write_report(run: Record, folder: Path) -> None:
    """verdicts.json, summary.md, report.html and figures/. The verdicts are saved even if the page cannot be made."""
    verdicts, summary = run.as_json(), render_summary(run)
    try:
        page = render_page(run)
    except Exception:
        replace_report(folder, verdicts, summary, None, {})
        raise
    replace_report(folder, verdicts, summary, page.html, page.figures)
