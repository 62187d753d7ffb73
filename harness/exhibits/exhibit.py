"""A gate's part of the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.exhibits.details import MISSING, Details
from harness.exhibits.figures.canvas import Drawing, Picture, render
from harness.exhibits.table import Columns, Table


@dataclass(frozen=True)
class Exhibit:
    """Functions of a gate's details. Whatever has nothing to show is left out, and the first table starts open."""

    headlines: Columns = field(default_factory=dict)
    tables: Sequence[Callable[[Details], Table]] = ()
    figures: Sequence[Callable[[Details], Drawing | None]] = ()

    def write_headlines(self, details: Details) -> dict[str, str]:
        written = {name: write(details) for name, write in self.headlines.items()}
        return {name: value for name, value in written.items() if value != MISSING}

    def lay_out_tables(self, details: Details) -> list[Table]:
        return [table for build in self.tables if (table := build(details)).rows]

    def draw_pictures(self, details: Details) -> list[Picture]:
        return [picture for draw in self.figures if (picture := render(draw, details))]
