"""How rollouts are sampled and steered, and what comes back."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from harness.errors import InputError

DecodingPath = Literal["shared-prefix", "generate"]


@dataclass(frozen=True)
class Sampling:
    """Draw from logits / temperature, or take the likeliest token at 0. `top_k` 0 and `top_p` 1 cut nothing off."""

    temperature: float = 1.0
    max_new_tokens: int = 256
    top_p: float = 1.0
    top_k: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise InputError(f"temperature must be 0 or more, not {self.temperature}")
        if self.max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {self.max_new_tokens}")
        if not 0 < self.top_p <= 1:
            raise InputError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        if self.top_k < 0:
            raise InputError(f"top_k must be 0 (no limit) or more, not {self.top_k}")


@dataclass(frozen=True, eq=False)
class Steering:
    """Add alpha × norm × the unit vector to the output of block `layer`, at every prompt and generated token."""

    layer: int
    vector: np.ndarray
    alpha: float
    norm: float

    def __post_init__(self) -> None:
        if np.ndim(self.vector) != 1:
            raise InputError(f"a steering vector has one dimension; this one has shape {np.shape(self.vector)}")
        if not np.isfinite(self.vector).all():
            raise InputError("the steering vector holds NaN or infinite values")
        if not np.any(self.vector):
            raise InputError("the steering vector is zero, so it has no direction")
        if not math.isfinite(self.alpha):
            raise InputError(f"the steering strength alpha must be finite, not {self.alpha}")
        if not 0 < self.norm < math.inf:
            raise InputError(f"the steering norm must be positive and finite, not {self.norm}")

    @property
    def shift(self) -> np.ndarray:
        """What is added to the residual stream, in float32."""
        vector = np.asarray(self.vector, dtype=np.float64)
        # fsum rounds alike on every machine, where BLAS need not, and the shift is part of a rollout's key.
        length = math.sqrt(math.fsum(vector * vector))
        return (self.alpha * self.norm * vector / length).astype(np.float32)


@dataclass(frozen=True)
class Rollout:
    """A sampled continuation, without its stop token. It is not `finished` if it ran out of tokens."""

    ids: tuple[int, ...]
    text: str
    finished: bool
    path: str  # of the engine, such as a DecodingPath
