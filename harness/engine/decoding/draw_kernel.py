"""Draws in Triton: one read of the logits weighs each block of the vocabulary, and a second kernel picks the token."""

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = 64  # blocks


def pick_tokens(blocks: Tensor, temperature: float, rows: Tensor, quantiles: Tensor) -> Tensor:
    """The token at each quantile of its row of the logits `blocks`, [row, block, token]."""
    blocks, tokens = blocks.contiguous(), torch.empty_like(rows)
    log_sums = blocks.new_empty(blocks.shape[:2], dtype=torch.float32)
    count = log_sums.numel()
    with torch.cuda.device_of(blocks):
        _log_sum[(triton.cdiv(count, TILE),)](blocks, log_sums, 1 / temperature, count, blocks.shape[2], TILE)
        _pick[(len(rows),)](blocks, log_sums, rows, quantiles, tokens, 1 / temperature, *blocks.shape[1:], num_warps=8)
    return tokens


@triton.jit(do_not_specialize=["count"])
def _log_sum(logits, log_sums, scale, count, BLOCK: tl.constexpr, TILE: tl.constexpr):  # type: ignore[no-untyped-def]
    block = tl.program_id(0) * TILE + tl.arange(0, TILE)
    place = block[:, None] * BLOCK + tl.arange(0, BLOCK)[None, :]
    scores = tl.load(logits + place, block[:, None] < count, 0.0).to(tl.float32) * scale
    peak = tl.maximum(tl.max(scores, 1), -1e30)  # a block that was cut off whole is all -inf
    tl.store(log_sums + block, peak + tl.log(tl.sum(tl.exp(scores - peak[:, None]), 1)), block < count)


@triton.jit
def _pick(  # type: ignore[no-untyped-def]
    logits, log_sums, rows, quantiles, tokens, scale, BLOCKS: tl.constexpr, BLOCK: tl.constexpr
):
    first = tl.load(rows + tl.program_id(0)) * BLOCKS
    index = tl.arange(0, triton.next_power_of_2(BLOCKS))
    block_scores = tl.load(log_sums + first + index, index < BLOCKS, float("-inf"))
    block, within = _locate(block_scores, index, tl.load(quantiles + tl.program_id(0)))
    lane = tl.arange(0, BLOCK)
    token, _ = _locate(tl.load(logits + (first + block) * BLOCK + lane).to(tl.float32) * scale, lane, within)
    tl.store(tokens + tl.program_id(0), block * BLOCK + token)


@triton.jit
def _locate(scores, index, quantile):  # type: ignore[no-untyped-def]
    """The entry of softmax(scores) that holds the quantile, and the quantile within that entry."""
    weights = tl.exp(scores - tl.max(scores)).to(tl.float64)
    before = tl.cumsum(weights) - weights
    target = tl.maximum(quantile, 0.0) * tl.sum(weights)
    entry = tl.max(tl.where((before <= target) & (weights > 0), index, 0))
    return entry, tl.sum(tl.where(index == entry, (target - before) / weights, 0.0))
