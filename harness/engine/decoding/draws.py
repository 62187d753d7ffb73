"""Turn logits into tokens, with randomness that belongs to a rollout and not to its batch."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.engine.devices import has_kernels, upload
from harness.engine.sampling import Sampling
from harness.errors import HarnessError

BLOCK = 64  # tokens; divides the common vocabulary sizes


def draw_tokens(logits: Tensor, rows: np.ndarray, uniforms: np.ndarray, sampling: Sampling) -> Tensor:
    """For each i, the token at quantile `uniforms[i]` of the distribution given by `logits[rows[i]]`.

    It does not wait for the device. Logits that are not finite give -1, which `fetch_tokens` refuses.
    """
    index = upload(rows, logits.device)
    if sampling.temperature == 0:
        drawn = logits.float().argmax(-1)[index]
    else:
        drawn = _invert_cdf(_cut_off(logits, sampling), sampling.temperature, index, upload(uniforms, logits.device))
    return drawn.masked_fill_(~logits.sum(-1).isfinite()[index], -1)


def fetch_tokens(drawn: Tensor) -> np.ndarray:
    tokens = drawn.cpu().numpy()
    if (tokens < 0).any():
        raise HarnessError("the model gave NaN or infinite logits; check its weights, its dtype and the steering alpha")
    return tokens


def _cut_off(logits: Tensor, sampling: Sampling) -> Tensor:
    if 0 < sampling.top_k < logits.shape[-1]:
        logits = logits.masked_fill(logits < logits.topk(sampling.top_k).values[:, -1:], -torch.inf)
    if sampling.top_p < 1:
        ranked = logits.sort(descending=True).values
        mass = _soften(ranked, sampling.temperature).cumsum(-1)
        last = (mass < sampling.top_p * mass[:, -1:]).sum(-1, keepdim=True)
        logits = logits.masked_fill(logits < ranked.gather(-1, last), -torch.inf)
    return logits


def _soften(logits: Tensor, temperature: float) -> Tensor:
    return logits.to(torch.float32, copy=True).div_(temperature).softmax(-1)


def _invert_cdf(logits: Tensor, temperature: float, rows: Tensor, quantiles: Tensor) -> Tensor:
    """Find the block of the vocabulary, then the token within it: a running sum over all of it is slow and inexact."""
    if spare := -logits.shape[-1] % BLOCK:
        logits = pad(logits, (0, spare), value=-torch.inf)
    blocks = logits.unflatten(-1, (-1, BLOCK))
    if has_kernels(logits.device):
        from harness.engine.decoding.draw_kernel import pick_tokens

        return pick_tokens(blocks, temperature, rows, quantiles)
    # A few rows at a time stay in a CPU's cache.
    weights = torch.cat([_soften(few, temperature).unflatten(-1, (-1, BLOCK)).sum(-1) for few in logits.split(4)])
    block, within = _locate(weights[rows], quantiles)
    token, _ = _locate(_soften(blocks[rows, block], temperature), within)
    return block * BLOCK + token


def _locate(weights: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
    """The entry of each row that holds the quantile, and the quantile within that entry."""
    weights = weights.double()
    mass = weights.cumsum(-1)
    # The clamp keeps rounding from reaching past the last entry that has weight.
    target = quantiles.clamp(0, 1 - 1e-12)[:, None] * mass[:, -1:]
    entry = (mass <= target).sum(-1, keepdim=True)
    within = 1 - (mass.gather(-1, entry) - target) / weights.gather(-1, entry)
    return entry[:, 0], within[:, 0]
