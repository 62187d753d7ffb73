"""Choose a path, and feed it batches that fit in memory."""

import gc
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence

import psutil
import torch

from harness.engine.checkpoint import count_cached_numbers
from harness.engine.decoding.forward import can_share_prefixes
from harness.engine.decoding.generate import Generate
from harness.engine.decoding.jobs import Job
from harness.engine.decoding.shared_prefix import SharedPrefix
from harness.engine.devices import measure_free
from harness.engine.loading import Loaded
from harness.engine.sampling import Sampling, Steering
from harness.errors import HarnessError

MOST_ROWS = {"cpu": 256, "cuda": 1024}  # larger batches are no faster
FIRST_LEG = 256  # tokens
BYTES_PER_LOGIT = 32  # with the copies that sampling makes


def choose_path(
    loaded: Loaded, sampling: Sampling, steering: Steering | None, stop_ids: Collection[int]
) -> SharedPrefix | Generate:
    path = SharedPrefix if can_share_prefixes(loaded.config) else Generate
    return path(loaded, sampling, steering, stop_ids)


def run_in_batches(loaded: Loaded, path: SharedPrefix | Generate, jobs: list[Job]) -> Iterator[Job]:
    """Yield each job as it finishes.

    Most replies stop well short of their limit. So where there is no room for all of them at full length, they run in
    legs of doubling length, and those still going after a leg are batched anew.
    """
    token_bytes = count_cached_numbers(loaded.config) * loaded.module.dtype.itemsize
    most_rows = MOST_ROWS.get(loaded.device.type, MOST_ROWS["cpu"])
    room = measure_room(loaded)

    def fits(batch: Sequence[Job]) -> bool:
        cache = path.count_cached(batch, steps) * token_bytes
        return cache + len(batch) * loaded.config.vocab_size * BYTES_PER_LOGIT <= room

    while queue := sorted((job for job in jobs if job.remaining), key=lambda job: job.context):
        steps = queue[0].remaining  # all are equally far
        if path.resumes and not fits(queue[:most_rows]):
            steps = min(steps, max(FIRST_LEG, len(queue[0].ids)))
        while queue:
            size = _size_batch(queue, most_rows, fits)
            try:
                yield from path.run(queue[:size], steps)
                queue = queue[size:]
                continue
            except torch.OutOfMemoryError as error:
                if size == 1:
                    tokens = len(queue[0].context) + steps
                    name = loaded.module.name_or_path
                    message = f"{name} has no memory for even one rollout of {tokens:,} tokens: {error}"
                    raise HarnessError(message) from None
            gc.collect()  # out here, where the error no longer holds the batch's tensors
            torch.cuda.empty_cache()
            most_rows, queue = size // 2, [job for job in queue if job.remaining]


def measure_room(loaded: Loaded) -> float:
    """The bytes that a batch may take in all, given that each block keeps its keys on its own device."""
    devices = (next(block.parameters()).device for block in loaded.blocks)
    blocks = Counter(loaded.device if device.type == "meta" else device for device in devices)
    return min(_measure_share(device) * len(loaded.blocks) / count for device, count in blocks.items())


def _measure_share(device: torch.device) -> float:
    if device.type != "cuda":
        return psutil.virtual_memory().available / 4  # running out would kill the process, with no second try
    return 0.85 * measure_free(device)


def _size_batch(queue: Sequence[Job], most_rows: int, fits: Callable[[Sequence[Job]], bool]) -> int:
    """The size of the fewest equal batches of which the first fits."""
    batches = math.ceil(len(queue) / most_rows)
    while (size := math.ceil(len(queue) / batches)) > 1 and not fits(queue[:size]):
        batches += 1 + batches // 8
    return size
