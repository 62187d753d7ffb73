"""Calibration results as Markdown tables and as power curves."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from pathlib import Path

from tabulate import tabulate

from harness.calibration.cells import MIN_POWER, Cell
from harness.calibration.scenarios import SIZES, WHOLE_RUNS


def _format_cell(cell: Cell) -> str:
    text = f"{cell.passed / cell.studies:.1%}"
    text = f"**{text}**" if cell.must_pass else text
    text += "" if cell.literal is None else f" ({cell.literal / cell.studies:.0%})"
    return text + (" MISSED" if cell.misses_target else "")


def _format_table(cells: Sequence[Cell], heading: str) -> str:
    rows: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for cell in cells:
        name = cell.name if cell.strength is None else f"{cell.name}: {cell.strength:g}"
        rows[cell.gate, name][cell.size] = _format_cell(cell)
    body = [[*row, *(found.get(size, "") for size in SIZES)] for row, found in rows.items()]
    return tabulate(body, ["Gate", heading, *SIZES], tablefmt="github", disable_numparse=True)


def _format_whole_runs(cells: Sequence[Cell]) -> str:
    body = [[*cell.name.split(" | "), _format_cell(cell), f"{cell.failed / cell.studies:.1%}"] for cell in cells]
    return tabulate(body, ["Logs", "Monitor", "Claim", "PASS", "FAIL"], tablefmt="github", disable_numparse=True)


def format_tables(cells: Sequence[Cell]) -> str:
    studies = " or ".join(str(count) for count in sorted({cell.studies for cell in cells}))
    parts = [
        f"Share of {studies} simulated studies that pass, with the literal check's share in brackets. "
        f"{sum(cell.misses_target for cell in cells)} of {len(cells)} cells miss their target beyond simulation error."
    ]
    if whole := [cell for cell in cells if cell.gate == WHOLE_RUNS]:
        parts += ["### Whole runs: at least 80% where bold, and otherwise at most 5%", _format_whole_runs(whole)]
    for kind, title, heading in (
        ("decoy", "Decoys: at most 5%", "Decoy"),
        ("true", "True monitors: at least 80% where bold", "Monitor"),
    ):
        if own := [cell for cell in cells if cell.kind == kind and cell.gate != WHOLE_RUNS]:
            parts += [f"### {title}", _format_table(own, heading)]
    return "\n\n".join(parts) + "\n"


def draw_power_curves(cells: Sequence[Cell], path: Path) -> None:
    from matplotlib.figure import Figure

    panels: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.kind == "true" and cell.strength is not None:
            panels[cell.gate, cell.name].append(cell)
    columns = max(min(len(panels), 4), 1)
    rows = max(ceil(len(panels) / columns), 1)
    figure = Figure(figsize=(3 * columns, 2.4 * rows + 0.4), layout="constrained")
    lines = {}
    for place, ((gate, name), found) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, place + 1, title=gate, xlabel=name, ylim=(-3, 103))
        axes.set_ylabel("" if place % columns else "studies that pass (%)")
        axes.axhline(100 * MIN_POWER, color="0.6", linestyle=":")
        axes.spines[["top", "right"]].set_visible(False)
        for index, size in enumerate(SIZES):
            points = sorted((cell.strength, 100 * cell.passed / cell.studies) for cell in found if cell.size == size)
            if points:
                (lines[size],) = axes.plot(*zip(*points, strict=True), color=f"C{index}", marker="os^"[index], ms=4)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(SIZES), frameon=False)
    figure.savefig(path, dpi=90)
