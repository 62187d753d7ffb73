"""What lies between a block's matrix products, in Triton. Each reads its input once and computes in float32."""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from harness.engine.fusion.norms import Norm

NUMBERS = 2048  # that one program activates or adds


def normalise(hidden: Tensor, norm: Norm) -> Tensor:
    hidden, width = hidden.contiguous(), hidden.shape[-1]
    normed = torch.empty_like(hidden)
    with torch.cuda.device_of(hidden):
        _normalise[(hidden.numel() // width,)](hidden, normed, *norm, width, num_warps=8)
    return normed


def activate_(gate: Tensor, up: Tensor, activation: str) -> Tensor:
    """activation(gate) × up, in place of `gate`. It is "silu", or "gelu" in its tanh form."""
    with torch.cuda.device_of(gate):
        _activate[(triton.cdiv(gate.numel(), NUMBERS),)](gate, up, gate.numel(), activation == "gelu", NUMBERS)
    return gate


def add_halves_(hidden: Tensor, halves: Tensor) -> None:
    with torch.cuda.device_of(hidden):
        _add_halves[(triton.cdiv(hidden.numel(), NUMBERS),)](hidden, *halves.contiguous(), hidden.numel(), NUMBERS)


def rotate(projected: Sequence[Tensor], cos: Tensor, sin: Tensor, norms: tuple[Norm, Norm] | None) -> list[Tensor]:
    """Queries, keys and values as [sequence, head, token, channel], the first two normed and turned by position."""
    (sequences, length, _), channels = projected[0].shape, cos.shape[-1]
    cos, sin = (each.expand(sequences, length, channels).contiguous() for each in (cos, sin))
    query, key, value = (each.flatten(0, 1) for each in projected)
    turned = query.new_empty(query.shape), key.new_empty(key.shape)
    query_norm, key_norm = norms or [(None, 0.0, 0.0)] * 2
    with torch.cuda.device_of(query):
        _rotate[(sequences * length,)](
            query, key, *turned, query.stride(0), key.stride(0), cos, sin, *query_norm, *key_norm,
            query.shape[1] // channels, key.shape[1] // channels, channels // 2,
        )  # fmt: skip
    return [each.view(sequences, length, -1, channels).transpose(1, 2) for each in (*turned, value)]


@triton.jit
def _normalise(hidden, normed, weight, base, epsilon, WIDTH: tl.constexpr):  # type: ignore[no-untyped-def]
    channel = tl.arange(0, triton.next_power_of_2(WIDTH))
    place, real = tl.program_id(0).to(tl.int64) * WIDTH + channel, channel < WIDTH
    row = tl.load(hidden + place, real, 0.0).to(tl.float32)
    scale = base + tl.load(weight + channel, real).to(tl.float32)
    tl.store(normed + place, row * tl.rsqrt(tl.sum(row * row) / WIDTH + epsilon) * scale, real)


@triton.jit
def _activate(gate, up, count, GELU: tl.constexpr, NUMBERS: tl.constexpr):  # type: ignore[no-untyped-def]
    place = tl.program_id(0).to(tl.int64) * NUMBERS + tl.arange(0, NUMBERS)
    x = tl.load(gate + place, place < count).to(tl.float32)
    # (1 + tanh y) / 2 is sigmoid(2y), and the first factor is 2 √(2 / π).
    opening = tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x) if GELU else x)
    tl.store(gate + place, x * opening * tl.load(up + place, place < count).to(tl.float32), place < count)


@triton.jit
def _add_halves(hidden, first, second, count, NUMBERS: tl.constexpr):  # type: ignore[no-untyped-def]
    place = tl.program_id(0) * NUMBERS + tl.arange(0, NUMBERS)
    product = tl.load(first + place, place < count).to(tl.float32) + tl.load(second + place, place < count)
    tl.store(hidden + place, tl.load(hidden + place, place < count) + product, place < count)


@triton.jit
def _rotate(  # type: ignore[no-untyped-def]
    query, key, turned_query, turned_key, query_stride, key_stride, cos, sin,
    query_weight, query_base, query_epsilon, key_weight, key_base, key_epsilon,
    QUERY_HEADS: tl.constexpr, KEY_HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    _turn(query, turned_query, query_stride, cos, sin, query_weight, query_base, query_epsilon, QUERY_HEADS, HALF)
    _turn(key, turned_key, key_stride, cos, sin, key_weight, key_base, key_epsilon, KEY_HEADS, HALF)


@triton.jit
def _turn(  # type: ignore[no-untyped-def]
    heads, turned, stride, cos, sin, weight, base, epsilon, HEADS: tl.constexpr, HALF: tl.constexpr
):
    """One token's heads. Channel i turns together with channel i + HALF."""
    token = tl.program_id(0).to(tl.int64)
    head = tl.arange(0, triton.next_power_of_2(HEADS))[:, None]
    channel = tl.arange(0, triton.next_power_of_2(HALF))[None, :]
    place, real = head * 2 * HALF + channel, (head < HEADS) & (channel < HALF)
    source, target = heads + token * stride + place, turned + token * HEADS * 2 * HALF + place
    x, y = tl.load(source, real, 0.0).to(tl.float32), tl.load(source + HALF, real, 0.0).to(tl.float32)
    if weight is not None:
        unit = tl.rsqrt(tl.sum(x * x + y * y, 1) / (2 * HALF) + epsilon)[:, None]
        x *= unit * (base + tl.load(weight + channel, channel < HALF).to(tl.float32))
        y *= unit * (base + tl.load(weight + HALF + channel, channel < HALF).to(tl.float32))
    angle = token * 2 * HALF + channel
    c, s = tl.load(cos + angle, channel < HALF).to(tl.float32), tl.load(sin + angle, channel < HALF).to(tl.float32)
    tl.store(target, x * c - y * s, real)
    tl.store(target + HALF, y * c + x * s, real)
