"""Gives each worker of a run GPUs of its own, with its share of the cores."""

import os
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from harness.plugin.cores import limit_threads

_held: list[FileLock] = []  # until the process ends


def visible_gpus() -> list[str]:
    """Found without starting CUDA, after which CUDA_VISIBLE_DEVICES would have no effect."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name for name in listed.split(",") if name.strip() and name.strip() != "-1"]
    import torch

    return [str(number) for number in range(torch.cuda.device_count())]


def take_share(rank: int, workers: int) -> None:
    """Several GPUs where there are more than workers, so that a large model can be sharded."""
    limit_threads(workers)
    gpus = visible_gpus()
    if gpus:
        shares = min(workers, len(gpus))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[rank % shares :: shares])


def claim_rank(run: str, workers: int) -> int:
    """The first rank that no living worker holds. A worker's own id won't do, since a replacement gets a new one."""
    for rank in range(workers):
        lock = FileLock(Path(tempfile.gettempdir()) / f"preaction-{run}-{rank}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        _held.append(lock)
        return rank
    return 0
