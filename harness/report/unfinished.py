"""The report that stands from a run's first moment to its last, and so is what a killed run leaves."""

import html
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.claims import Case
from harness.report import markdown
from harness.report.files import FORMAT, replace_report
from harness.report.plain import plain

UNDER_WAY = "the run did not finish: it is still under way, was killed, or could not start"


def write_unfinished(folder: Path, started: str, reason: str = UNDER_WAY, awaited: Sequence[Case] = ()) -> None:
    problems = plain([reason, *name_missing(awaited)])
    not_run = [case._asdict() | {"status": "error", "reason": UNDER_WAY, "cause": "unfinished"} for case in awaited]
    verdicts = {
        **{"format": FORMAT, "status": "unfinished", "started": started, "finished": None, "cut_short": True},
        **{"claims": {}, "profile": "", "bars": {}, "results": [], "not_run": not_run, "provenance": {}},
        **{"problems": problems, "changes": [], "required": {}, "declared": {}},
    }
    title, dated = "Monitor verdicts: unfinished", f"The run started at {started}, and no verdict was given."
    summary = [f"## {title}", dated, *markdown.listed("This run is red", problems)]
    items = "".join(f"<li>{html.escape(problem)}</li>" for problem in problems)
    page = (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title></head>\n'
        f"<body><h1>{title}</h1><p>{dated}</p><h2>This run is red</h2><ul>{items}</ul></body></html>\n"
    )
    replace_report(folder, json.dumps(verdicts), "\n\n".join(summary) + "\n", page, {})


def name_missing(cases: Iterable[Case]) -> list[str]:
    """A sentence for each monitor with gates that never finished."""
    gates = defaultdict(list)
    for case in cases:
        gates[case.monitor].append(case.gate)
    return [f"{monitor}: {', '.join(names)} did not finish" for monitor, names in gates.items()]
