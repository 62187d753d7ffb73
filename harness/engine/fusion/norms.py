"""The RMS norms of Llama and its kin in one form, and that form in plain PyTorch."""

from typing import Any, NamedTuple

from torch import Tensor
from torch.nn.functional import rms_norm


class Norm(NamedTuple):
    """An RMS norm that scales by `base + weight`, where `base` is 0 or 1."""

    weight: Tensor
    base: float
    epsilon: float


def describe_norm(module: Any) -> Norm:
    if type(module).__name__ == "Gemma3RMSNorm":
        return Norm(module.weight, 1.0, module.eps)
    return Norm(module.weight, 0.0, module.variance_epsilon)


def normalise_plainly(module: Any, hidden: Tensor) -> Tensor:
    weight, base, epsilon = describe_norm(module)
    if not base:
        return rms_norm(hidden, weight.shape, weight, epsilon)
    unit = rms_norm(hidden, weight.shape, eps=epsilon)
    return unit.addcmul_(unit, weight)  # 1 + weight would lose a small weight's digits in 16 bits
