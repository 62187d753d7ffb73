"""The progress bars of transformers and the hub."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr

from transformers.utils import logging

from harness import progress


@contextmanager
def library_bars() -> Iterator[None]:
    """They are drawn on a terminal, even while pytest captures output, and nowhere else."""
    with ExitStack() as restoring:
        if progress.stream().isatty():
            restoring.enter_context(redirect_stderr(progress.stream()))
        elif logging.is_progress_bar_enabled():
            logging.disable_progress_bar()  # the hub's too
            restoring.callback(logging.enable_progress_bar)
        yield
