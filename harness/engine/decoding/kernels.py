"""Attention over levels in Triton. Lengths are read on the device, so one CUDA graph serves every step."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.engine.decoding.levels import Seating
from harness.engine.devices import open_side_stream


class Tiling(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int


NARROW = Tiling(16, 16, 1, 4)  # few tokens read each run, so memory traffic is the limit
MEDIUM = Tiling(64, 64, 4, 2)
WIDE = Tiling(128, 64, 8, 3)  # many do, so arithmetic is. It takes 128 KB of shared memory
SMALL = Tiling(16, 32, 4, 1)  # float32 or very wide heads, whose larger tiles would overflow shared memory


def attend(
    layer: int, seatings: Sequence[Seating], positions: Tensor, states: Sequence[Tensor], scale: float, window: int
) -> Tensor:
    """Put each token's key and value in the last level. Then attend to every level, long runs in parts, and merge."""
    query, key, value = states
    query = query.contiguous()
    (tokens, query_heads, channels), heads = query.shape, key.shape[1]
    group, padded = query_heads // heads, max(16, triton.next_power_of_2(channels))
    launches = [_plan_launch(seating, query, heads) for seating in seatings]
    parts = sum(grid[2] for _, grid in launches)
    outputs = query.new_empty(parts, *query.shape)
    log_sums = query.new_empty(parts, tokens, query_heads, dtype=torch.float32)

    # The prompt's levels are bound by arithmetic and the last by memory, so they run side by side.
    main, side = torch.cuda.current_stream(), open_side_stream(query.device)
    side.wait_stream(main)
    part = 0
    for seating, (tiling, grid) in zip(seatings, launches, strict=True):
        keys, values = seating.level.layers[layer]
        if seating is seatings[-1]:
            _write[(tokens,)](
                keys, values, key, value, *key.stride(), *value.stride(), seating.runs, seating.starts, positions,
                seating.level.capacity, heads, channels,
            )  # fmt: skip
        with torch.cuda.stream(main if seating is seatings[-1] else side):
            _attend[grid](
                query, keys, values, outputs, log_sums,
                seating.bench_runs, seating.members, seating.starts, seating.stops, positions,
                scale * math.log2(math.e), window, part, tokens, seating.members.shape[1], seating.level.capacity,
                heads, group, channels, padded, tiling.queries, tiling.keys,
                num_warps=tiling.warps, num_stages=tiling.stages,
            )  # fmt: skip
        part += grid[2]
    main.wait_stream(side)
    if parts == 1:
        return outputs[0]
    merged = torch.empty_like(query)
    count = tokens * query_heads
    _merge[(triton.cdiv(count, 8),)](outputs, log_sums, merged, parts, count, channels, padded, 8)
    return merged


def _plan_launch(seating: Seating, query: Tensor, heads: int) -> tuple[Tiling, tuple[int, int, int]]:
    benches, width = seating.members.shape
    queries = width * query.shape[1] // heads
    gpu: Any = torch.cuda.get_device_properties(query.device)
    if query.shape[2] * query.itemsize > 256:
        tiling = SMALL
    elif queries <= NARROW.queries:
        tiling = NARROW
    else:
        tiling = WIDE if queries > MEDIUM.queries and gpu.shared_memory_per_block_optin > 2**17 else MEDIUM
    tiles = benches * triton.cdiv(queries, tiling.queries)
    programs = gpu.multi_processor_count * WIDE.warps // tiling.warps  # enough to keep the GPU busy
    parts = min(programs // (tiles * heads), seating.level.capacity // 256, 16)
    return tiling, (tiles, heads, max(parts, 1))


@triton.jit(do_not_specialize=["capacity"])
def _write(  # type: ignore[no-untyped-def]
    keys, values, key, value, key_token, key_head, key_channel, value_token, value_head, value_channel,
    runs, starts, positions, capacity, HEADS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    token = tl.program_id(0)
    head = tl.arange(0, triton.next_power_of_2(HEADS))[:, None]
    channel = tl.arange(0, triton.next_power_of_2(CHANNELS))[None, :]
    real = (head < HEADS) & (channel < CHANNELS)
    k = tl.load(key + token * key_token + head * key_head + channel * key_channel, real)
    v = tl.load(value + token * value_token + head * value_head + channel * value_channel, real)
    place = tl.load(positions + token) - tl.load(starts + token)
    target = ((tl.load(runs + token) * HEADS + head) * capacity + place) * CHANNELS + channel
    tl.store(keys + target, k, real)
    tl.store(values + target, v, real)


@triton.jit(do_not_specialize=["window", "first_part", "tokens", "width", "capacity"])
def _attend(  # type: ignore[no-untyped-def]
    query, keys, values, outputs, log_sums, bench_runs, members, starts, stops, positions,
    scale, window, first_part, tokens, width, capacity,
    HEADS: tl.constexpr, GROUP: tl.constexpr, CHANNELS: tl.constexpr, PADDED: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """One tile of a bench's queries against one part of its run, for one key head. The softmax runs in base 2."""
    tiles = tl.cdiv(width * GROUP, QUERIES)
    bench, head, part = tl.program_id(0) // tiles, tl.program_id(1), tl.program_id(2)
    lane = tl.program_id(0) % tiles * QUERIES + tl.arange(0, QUERIES)
    token = tl.load(members + bench * width + lane // GROUP, lane < width * GROUP, -1)
    seated = token >= 0
    start = tl.load(starts + token, seated, 0)
    after = tl.load(positions + token, seated, 0) + 1
    low = tl.maximum(after - window - start, 0).to(tl.int32)
    high = (tl.minimum(tl.load(stops + token, seated, 0), after) - start).to(tl.int32)

    first, last = tl.min(tl.where(low < high, low, capacity)), tl.max(high)
    clear_from, clear_to = tl.max(low), tl.min(tl.where(seated, high, capacity))  # what every token sees
    share = tl.cdiv(tl.maximum(last - first, 0), tl.num_programs(2) * KEYS) * KEYS
    first += part * share
    last = tl.minimum(first + share, last)

    channel = tl.arange(0, PADDED)[None, :]
    real = channel < CHANNELS
    row = (token * HEADS + head) * GROUP + lane % GROUP
    q = tl.load(query + row[:, None] * CHANNELS + channel, seated[:, None] & real, 0.0)
    run = (tl.load(bench_runs + bench) * HEADS + head) * capacity * CHANNELS
    keys += run
    values += run
    peak = tl.full([QUERIES], -1e30, tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    output = tl.zeros([QUERIES, PADDED], tl.float32)
    # Where many queries share the keys, masks are worth leaving out of the tiles that all of them see whole.
    whole, resume = 0, first
    if QUERIES > 16:
        resume += tl.cdiv(tl.maximum(clear_from - first, 0), KEYS) * KEYS
        whole = tl.maximum(tl.minimum(clear_to, last) - resume, 0) // KEYS * KEYS
        for offset in range(resume, resume + whole, KEYS):
            place = (offset + tl.arange(0, KEYS))[:, None] * CHANNELS + channel
            scores = tl.dot(q, tl.trans(tl.load(keys + place, real, 0.0)), input_precision="ieee")
            output, total, peak = _absorb(output, total, peak, scores, tl.load(values + place, real, 0.0), scale)
    for offset in range(first, last - whole, KEYS):
        index = tl.where(offset < resume, offset, offset + whole) + tl.arange(0, KEYS)
        place, present = index[:, None] * CHANNELS + channel, (index[:, None] < last) & real
        k, v = tl.load(keys + place, present, 0.0), tl.load(values + place, present, 0.0)
        visible = (index[None, :] >= low[:, None]) & (index[None, :] < high[:, None])
        scores = tl.where(visible, tl.dot(q, tl.trans(k), input_precision="ieee"), float("-inf"))
        output, total, peak = _absorb(output, total, peak, scores, v, scale)

    total = tl.where(total == 0, 1.0, total)
    row += (first_part + part) * tokens * HEADS * GROUP
    tl.store(outputs + row[:, None] * CHANNELS + channel, output / total[:, None], seated[:, None] & real)
    tl.store(log_sums + row, peak + tl.log2(total), seated)


@triton.jit
def _absorb(output, total, peak, scores, values, scale):  # type: ignore[no-untyped-def]
    """Add a tile of keys to a running softmax."""
    new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
    weights, decay = tl.exp2(scores * scale - new_peak[:, None]), tl.exp2(peak - new_peak)
    output = tl.dot(weights.to(values.dtype), values, output * decay[:, None], input_precision="ieee")
    return output, total * decay + tl.sum(weights, 1), new_peak


@triton.jit(do_not_specialize=["parts", "count"])
def _merge(  # type: ignore[no-untyped-def]
    outputs, log_sums, merged, parts, count, CHANNELS: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr
):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    channel = tl.arange(0, PADDED)[None, :]
    real = (row < count) & (channel < CHANNELS)
    peak = tl.full([ROWS, 1], -1e30, tl.float32)
    total = tl.zeros([ROWS, 1], tl.float32)
    output = tl.zeros([ROWS, PADDED], tl.float32)
    for part in range(parts):
        log_sum = tl.load(log_sums + part * count + row, row < count, 0.0)
        new_peak = tl.maximum(peak, log_sum)
        weight, decay = tl.exp2(log_sum - new_peak), tl.exp2(peak - new_peak)
        output = output * decay + weight * tl.load(outputs + (part * count + row) * CHANNELS + channel, real, 0.0)
        total, peak = total * decay + weight, new_peak
    tl.store(merged + row * CHANNELS + channel, output / total, real)
