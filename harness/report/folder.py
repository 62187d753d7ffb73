"""Writes a run's report."""

from collections.abc import Mapping
from pathlib import Path

from harness.report.page import render_page
from harness.report.record import Record
from harness.report.summary import render_summary


def write_report(run: Record, folder: Path) -> None:
    """verdicts.json, summary.md, report.html and figures/. The verdicts come first, since CI gates on them."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "verdicts.json").write_bytes(run.as_json().encode())
    (folder / "summary.md").write_bytes(render_summary(run).encode())
    (folder / "report.html").unlink(missing_ok=True)  # an earlier page must never stand beside these verdicts
    page = render_page(run)
    (folder / "report.html").write_bytes(page.html.encode())
    _replace_figures(page.figures, folder / "figures")


def _replace_figures(figures: Mapping[str, str], folder: Path) -> None:
    for path in list(folder.glob("*.svg")):
        if _is_ours(path):
            path.unlink()
    for name, svg in figures.items():
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(_stamp(name) + svg.encode())


def _stamp(name: str) -> bytes:
    """A figure's first line. It names the file, so a copy that a user keeps under another name is theirs."""
    return f"<!-- preaction figure {name} -->\n".encode(errors="replace")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    stamp = _stamp(path.name)
    with path.open("rb") as file:
        return file.read(len(stamp)) == stamp
