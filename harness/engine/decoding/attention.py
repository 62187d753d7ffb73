"""Attention over the levels of the cache: each level apart, then merged by log-sum-exp."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from harness.engine.decoding.levels import Seating, Span
from harness.engine.devices import has_kernels, upload

NO_WINDOW = 2**30
HIDDEN = -1e30  # not -inf: a token that sees nothing of a level must give it no weight, and no NaN


class _Sight(NamedTuple):
    keys: slice
    mask: Tensor


class Attention:
    """What a forward pass over a flat list of tokens attends to. Their own keys go into the last span's level."""

    def __init__(self, spans: Sequence[Span], positions: np.ndarray, device: torch.device) -> None:
        self.positions = upload(positions, device)
        self._spans = [span for span in spans if (span.stops > span.starts).any()]
        self._seatings: dict[torch.device, list[Seating]] = {}
        self._sights: dict[tuple[Seating, int], _Sight] = {}

    def advance(self) -> None:
        """Move every token on by one position, in place, where a CUDA graph will see it."""
        self.positions += 1
        self._sights.clear()

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int) -> Tensor:
        """Cache `key` and `value`, and attend. All are [token, head, channel]."""
        device = query.device
        if device not in self._seatings:
            self._seatings[device] = [Seating(span, device) for span in self._spans]
        seatings, positions = self._seatings[device], self.positions.to(device)
        own = seatings[-1]
        written = own.level.reserve(layer, key)

        if has_kernels(device):
            from harness.engine.decoding import kernels

            with torch.cuda.device_of(query):
                return kernels.attend(layer, seatings, positions, (query, key, value), scale, window)

        written[:, own.runs, :, positions - own.starts] = torch.stack([key, value], 1)
        output, log_sum = self._attend(layer, own, positions, query, scale, window)
        for seating in seatings[:-1]:
            other, other_log_sum = self._attend(layer, seating, positions, query, scale, window)
            output.lerp_(other, (other_log_sum - log_sum).sigmoid_()[..., None].to(output.dtype))
            log_sum = log_sum.logaddexp(other_log_sum)
        return output

    def _attend(
        self, layer: int, seating: Seating, positions: Tensor, query: Tensor, scale: float, window: int
    ) -> tuple[Tensor, Tensor]:
        stored = seating.level.layers[layer]
        heads = stored.shape[2]
        group = query.shape[1] // heads
        if (seating, window) not in self._sights:
            self._sights[seating, window] = _look(seating, positions, window, group, query.dtype)
        sight = self._sights[seating, window]
        keys, values = stored[:, seating.fetch, :, sight.keys]

        # The query heads that share a key head count as further tokens on the bench.
        seated = query.unflatten(1, (heads, group))[seating.members].transpose(1, 2).flatten(2, 3)
        output, log_sum = _attend_with_log_sum(seated, keys, values, sight.mask, scale)

        def unseat(part: Tensor) -> Tensor:
            return part.unflatten(2, (-1, group))[seating.bench, :, seating.seat].flatten(1, 2)

        return unseat(output), unseat(log_sum)


def _look(seating: Seating, positions: Tensor, window: int, group: int, dtype: torch.dtype) -> _Sight:
    """The range of a level's keys that any token sees, and an additive mask over that range."""
    low = (positions + 1 - window - seating.starts).clamp(min=0)
    high = seating.stops.minimum(positions + 1) - seating.starts
    stop = int(high.max())
    start = min(int(low.min()), stop - 1)
    index = torch.arange(start, stop, device=positions.device)
    members = seating.members.repeat_interleave(group, 1)[:, None, :, None]
    hidden = (index < low[members]) | (index >= high[members])
    return _Sight(slice(start, stop), hidden.to(dtype).mul_(HIDDEN))


def _attend_with_log_sum(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> tuple[Tensor, ...]:
    if query.is_cpu:  # the public scaled_dot_product_attention runs this operator, and drops the log-sum
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
            query, keys, values, attn_mask=mask, scale=scale
        )
    scores = (query @ keys.mT).float().mul_(scale).add_(mask)
    return scores.softmax(-1).to(values.dtype) @ values, scores.logsumexp(-1)
