"""Progress that stays visible while pytest captures output: a bar on a terminal, and a rare line anywhere else."""

import sys
from typing import Any, TextIO

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 60
_terminal: TextIO | None = None


def show_on(terminal: TextIO | None) -> None:
    """Send progress to `terminal`; None restores standard error."""
    global _terminal
    _terminal = terminal


def stream() -> TextIO:
    return _terminal or sys.stderr


def progress(label: str, total: int, unit: str = "it", *, steady: bool = True) -> tqdm:
    """It appears once work has taken a while. Unsteady work gets no forecast."""
    common: dict[str, Any] = {"desc": label, "total": total, "unit": unit, "file": stream(), "leave": False}
    if stream().isatty():
        layout = None if steady else "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}]"
        return tqdm(delay=2, mininterval=0.2, bar_format=layout, **common)
    layout = "{desc}: {n_fmt} of {total_fmt} after {elapsed}" if total else "{desc}: {elapsed}"
    pause = _SECONDS_BETWEEN_LINES
    return _Lines(delay=pause, mininterval=pause, maxinterval=2 * pause, position=0, bar_format=layout, **common)


class _Lines(tqdm):
    """Writes whole lines, and never moves the cursor."""

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:  # otherwise tqdm is wiping the bar
            print(self, file=self.fp, flush=True)
        return False
