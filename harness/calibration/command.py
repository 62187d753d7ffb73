"""The command that measures the gates' error rates."""

import argparse
import pkgutil
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from harness.calibration.cells import key_of, read_cells, run_cells, write_cells
from harness.calibration.scenarios import SIZES, Scenario
from harness.calibration.summary import draw_power_curves, format_tables
from harness.errors import InputError


def all_scenarios() -> list[Scenario]:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [import_module(f"{__package__}.{module.name}") for module in found if module.name.endswith("_studies")]
    return [scenario for module in modules for scenario in module.SCENARIOS]


def _parser(gates: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="preaction calibrate",
        description="Measure how often simulated decoys and true monitors pass. Exits 1 if a target is missed.",
    )
    add = parser.add_argument
    add("--out", type=Path, default=Path("calibration"), help="folder for the results (default: %(default)s)")
    add("--studies", type=int, default=500, help="simulated studies a cell (default: %(default)s)")
    add("--gates", nargs="+", choices=gates, default=gates, metavar="GATE", help="of: %(choices)s (default: all)")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), metavar="SIZE", help="of: %(choices)s (default: all)")
    add("--jobs", type=int, default=-1, help="processes (default: one a core)")
    add("--seed", type=int, default=0)
    add("--reuse", type=Path, nargs="+", default=[], metavar="JSON", help="keep earlier cells, to resume or merge runs")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    scenarios = all_scenarios()
    parser = _parser(list(dict.fromkeys(scenario.gate for scenario in scenarios)))
    options = parser.parse_args(argv)
    if options.studies < 1 or options.jobs == 0 or options.seed < 0:
        parser.error("--studies must be at least 1, --seed at least 0, and --jobs not 0")
    try:
        done = {cell.key: cell for path in options.reuse for cell in read_cells(path)}
        options.out.mkdir(parents=True, exist_ok=True)
    except (InputError, OSError) as error:
        parser.error(str(error))

    table = {key_of(scenario, size): (scenario, size) for scenario in scenarios for size in scenario.sizes}
    wanted = [
        (scenario, size)
        for key, (scenario, size) in table.items()
        if scenario.gate in options.gates and size in options.sizes
        if key not in done or done[key].studies < options.studies
    ]
    for cell in run_cells(wanted, options.studies, options.seed, options.jobs):
        done[cell.key] = cell
        write_cells(options.out / "calibration.json", done.values())

    cells = [done[key] for key in table if key in done]
    write_cells(options.out / "calibration.json", cells)
    tables = format_tables(cells)
    (options.out / "calibration.md").write_text(tables, encoding="utf-8")
    draw_power_curves(cells, options.out / "power.png")
    print(tables)
    return int(any(cell.misses_target for cell in cells))
