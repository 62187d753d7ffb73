"""What a back end provides. Templates, checks on input and the store are the `Model`'s, so it needs none of them."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np

from harness.engine.decoding.jobs import Job
from harness.engine.sampling import Sampling, Steering
from harness.engine.spec import Read
from harness.sites import Site
from harness.store import JSON

if TYPE_CHECKING:
    from torch import Tensor


class Engine(Protocol):
    """Raise `version` whenever the same inputs come to give other states or tokens, so that none is served stale."""

    name: str
    version: int

    def capture(self, reads: Sequence[Read], sites: Sequence[Site]) -> Iterator[tuple[int, "Tensor"]]:
        """Each read's index and its states [sites, positions, width] on the CPU, in any order."""

    def sample(
        self, jobs: list[Job], sampling: Sampling, steering: Steering | None, stop_ids: Collection[int]
    ) -> Iterator[tuple[Job, str]]:
        """Each job once it is extended to its end, with the name of the path that decoded it."""

    def unembed(self, vector: np.ndarray) -> "Tensor":
        """The logits that the model would give if `vector` were its last block's output."""


@runtime_checkable
class Embedder(Protocol):
    """What an engine may add. Without it, the baseline of input embeddings is not available."""

    def embed(self, ids: Sequence[int]) -> "Tensor":
        """These tokens' rows [ids, width] of the input embedding matrix, on the CPU."""


def key_of(engine: Engine) -> dict[str, JSON]:
    """The engine's part of a store key. That of the first engine is empty, as stores of format 1 have it."""
    return {} if (engine.name, engine.version) == ("transformers", 1) else {"engine": [engine.name, engine.version]}
