"""Token ids that an episode's places hold in common, so that nothing is copied, hashed or read once for each place."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.store import Digest


@dataclass(frozen=True, eq=False, slots=True)
class PromptIds:
    """The first `shared` ids of `trunk`, which other prompts also start with, and then a `tail` of its own."""

    trunk: np.ndarray
    shared: int
    tail: tuple[int, ...] = ()

    @classmethod
    def of(cls, ids: Sequence[int]) -> "PromptIds":
        return cls(np.array(ids, dtype=np.int32), len(ids))

    def __len__(self) -> int:
        return self.shared + len(self.tail)

    @property
    def ids(self) -> tuple[int, ...]:
        return (*self.trunk[: self.shared].tolist(), *self.tail)

    def extended(self, ids: tuple[int, ...]) -> "PromptIds":
        """With `ids` at its end. It stays on the trunk if that is how the trunk goes on."""
        end = self.shared + len(ids)
        if not self.tail and tuple(self.trunk[self.shared : end].tolist()) == ids:
            return PromptIds(self.trunk, end)
        return PromptIds(self.trunk, self.shared, self.tail + ids)


class PromptSpan(NamedTuple):
    """A prompt's tokens from `start` to its end."""

    prompt: PromptIds
    start: int


def by_trunk(prompts: Sequence[PromptIds]) -> list[list[int]]:
    """The rows of each trunk's prompts, in the order in which they leave it."""
    found: dict[int, list[int]] = {}
    for row, prompt in enumerate(prompts):
        found.setdefault(id(prompt.trunk), []).append(row)
    return [sorted(each, key=lambda row: prompts[row].shared) for each in found.values()]


def digest_reads(prompts: Sequence[PromptIds], starts: Sequence[int]) -> list[Digest]:
    """`digest(Read(ids, positions))` of each prompt, read from its start to its end. A trunk is hashed once."""
    digests = {}
    for rows in by_trunk(prompts):
        running, hashed = hashlib.sha256(b"[["), 0
        for row in rows:
            prompt = prompts[row]
            running.update(_listed(prompt.trunk[hashed : prompt.shared].tolist(), after=hashed))
            hashed, own = prompt.shared, running.copy()
            own.update(b"%b],[%b]]" % (_listed(prompt.tail, after=hashed), _listed(range(starts[row], len(prompt)))))
            digests[row] = Digest.of(own)
    return [digests[row] for row in range(len(prompts))]


def _listed(numbers: Sequence[int], after: int = 0) -> bytes:
    """As they stand in a JSON list, `after` so many others."""
    return (("," if numbers and after else "") + ",".join(map(str, numbers))).encode()
