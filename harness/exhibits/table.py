"""A table on the page."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from harness.exhibits.details import Details

Columns = dict[str, Callable[[Details], str]]


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""


def lay_out(
    title: str, corner: str, records: Iterable[tuple[str, Details]], columns: Columns, caption: str = ""
) -> Table:
    """A row for each named record that is not empty."""
    rows = [[name, *(cell(record) for cell in columns.values())] for name, record in records if record]
    return Table(title, [corner, *columns], rows, caption)
