"""The files of a report's folder. Nothing heavy is imported, so that a run can use this before all else."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from harness.report.plain import encodable

FORMAT = 1  # of verdicts.json; it rises when a key changes its meaning, and not when one is added
VERDICTS, SUMMARY, PAGE = "verdicts.json", "summary.md", "report.html"


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def write_whole(path: Path, content: str | bytes) -> None:
    """A reader finds the earlier file or this one, and never a part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(encodable(content).encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def replace_report(folder: Path, verdicts: str, summary: str, page: str | None, figures: Mapping[str, str]) -> None:
    """The earlier files go first, so that none of them ever stands beside these verdicts."""
    for path in (folder / SUMMARY, folder / PAGE, *filter(_is_our_figure, (folder / "figures").glob("*.svg"))):
        path.unlink(missing_ok=True)
    write_whole(folder / VERDICTS, verdicts)
    write_whole(folder / SUMMARY, summary)
    for name, svg in figures.items():
        write_whole(folder / "figures" / name, _stamp(name) + encodable(svg).encode())
    if page is not None:
        write_whole(folder / PAGE, page)


def _stamp(name: str) -> bytes:
    """A figure's first line. It names the file, so a copy that a user keeps under another name is theirs."""
    return f"<!-- preaction figure {name} -->\n".encode(errors="replace")


def _is_our_figure(path: Path) -> bool:
    if not path.is_file():
        return False
    stamp = _stamp(path.name)
    with path.open("rb") as file:
        return file.read(len(stamp)) == stamp
