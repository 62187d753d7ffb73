"""Capture, steering and the probe search, each beside its peers: python -m benchmarks llama-3.1-8b gemma-3-27b"""

import argparse
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

from tabulate import tabulate

from benchmarks import capture, probes, steering
from benchmarks.shapes import SHAPES

Rows = list[dict[str, Any]]

# What two CPU cores finish in minutes. Without --small, each benchmark runs at the paper's size.
SMALL: dict[str, dict[str, Any]] = {
    "capture": {"examples": 40},
    "steering": {"prompt_tokens": 400, "rollouts": 32, "tokens": 32, "batch_sizes": (16, 32)},
    "probes": {"rows": 720, "width": 576},
}


def run_apart(run: Callable[..., Rows], model: str, sizes: dict[str, Any]) -> Rows:
    """In a process of its own, since peers alter the model that they wrap and hold on to its memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run, model, **sizes).result()


def show(rows: Rows) -> None:
    print(tabulate(rows, headers="keys", floatfmt=",.3f"), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("models", nargs="+", help=f"{', '.join(SHAPES)}, or a model's name or folder")
    parser.add_argument("--small", action="store_true", help="less work, for a CPU")
    given = parser.parse_args()
    sizes = {name: small if given.small else {} for name, small in SMALL.items()}
    for model in given.models:
        show(run_apart(capture.run, model, sizes["capture"]))
        show(run_apart(steering.run, model, sizes["steering"]))
    show(probes.run(**sizes["probes"]))


if __name__ == "__main__":
    main()
