"""The least time that a decoding step could take, and where a GPU's time goes instead."""

import math
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from harness.engine.model import Model

KERNELS = {"products": "nvjet|gemm|cutlass|splitK", "attention": "^_(attend|merge|write)$"}


def compute_floor(model: Model, prompt_tokens: int, rows: int, tokens: int) -> float:
    """Seconds for the mean step of all the rollouts, at this device's measured rates.

    The weights, the prompt's keys and each rollout's own keys each take the longer of their arithmetic and their reads.
    """
    loaded = model.loaded()
    size, dtype = 8192 if loaded.device.type == "cuda" else 1024, loaded.module.dtype
    matrix = torch.randn(size, size, dtype=dtype, device=loaded.device)
    source = matrix.repeat(8 * 8192 // size, 1)
    operations_per_second = 2 * size**3 / _time_fastest(lambda: matrix @ matrix)
    bytes_per_second = 2 * source.nbytes / _time_fastest(partial(torch.empty_like(source).copy_, source))

    weights = sum(weight.numel() for weight in [*loaded.blocks.parameters(), loaded.module.lm_head.weight])
    drawn = tokens / 2
    windows = [getattr(block.self_attn, "sliding_window", None) or math.inf for block in loaded.blocks]
    own = np.minimum(drawn, windows).mean()
    shared = np.minimum(prompt_tokens + drawn, windows).mean() - own
    token_bytes = model.footprint.kv_bytes_per_token
    group = loaded.config.num_attention_heads / loaded.config.num_key_value_heads
    token_operations = 2 * token_bytes / dtype.itemsize * group
    stages = [
        (2 * rows * weights, weights * dtype.itemsize),
        (rows * shared * token_operations, shared * token_bytes),
        (rows * own * token_operations, rows * own * token_bytes),
    ]
    return sum(max(operations / operations_per_second, read / bytes_per_second) for operations, read in stages)


def _time_fastest(compute: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        for _ in range(4):
            result = compute()
        result[0, 0].item()  # waits for the device
        times.append((time.perf_counter() - began) / 4)
    return min(times)


def profile_kernels(work: Callable[[], float]) -> dict[str, float]:
    """Split the seconds that `work` reports by what the GPU was running. Kernels that overlap count once."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        seconds = work()
    recorder: Any = profiler.profiler  # its raw events: `profiler.events()` takes far longer than the work
    events = [event for event in recorder.kineto_results.events() if event.device_type().name == "CUDA"]
    spent, reached = dict.fromkeys([*KERNELS, "other"], 0.0), 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        kind = next((kind for kind, names in KERNELS.items() if re.search(names, event.name())), "other")
        start, reached = max(reached, event.start_ns()), max(reached, event.end_ns())
        spent[kind] += (reached - start) / 1e9
    return {kind: round(part, 2) for kind, part in (spent | {"idle": seconds - sum(spent.values())}).items()}
