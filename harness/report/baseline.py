"""Keeps a baseline that lies in the report's own folder, until a sound run has taken its place."""

import json
from pathlib import Path

from harness.report.files import VERDICTS, write_whole

KEPT = "kept-baseline.json"


def keep_baseline(baseline: Path, folder: Path) -> Path:
    """Where to read `baseline` once the report in `folder` has been replaced."""
    verdicts, kept = folder / VERDICTS, folder / KEPT
    if baseline.resolve() != verdicts.resolve():
        return baseline
    if verdicts.is_file() and (_is_sound(verdicts) or not kept.exists()):
        write_whole(kept, verdicts.read_bytes())
    return kept if kept.exists() else baseline


def release_baseline(folder: Path) -> None:
    if _is_sound(folder / VERDICTS):
        (folder / KEPT).unlink(missing_ok=True)


def _is_sound(verdicts: Path) -> bool:
    """Whether its run finished, gave a verdict and met no error. It may well be red."""
    try:
        run = json.loads(verdicts.read_bytes())
        errors = [each for each in run["not_run"] if each["status"] == "error"]
        return bool(run["results"]) and not errors and not run.get("cut_short")
    except (OSError, ValueError, KeyError, TypeError):
        return False
