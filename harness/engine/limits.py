"""What a model can take. Input that it cannot is refused before any weights load."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.engine.prompts import PromptIds, by_trunk
from harness.engine.sampling import Sampling, Steering
from harness.engine.spec import Read
from harness.errors import InputError
from harness.sites import STREAMS, Site


@dataclass(frozen=True)
class Limits:
    name: str
    n_layers: int
    width: int
    max_tokens: int
    vocabulary: int

    def checked_sites(self, sites: Sequence[Site]) -> list[Site]:
        if not sites:
            raise InputError("There are no layers to read.")
        for layer, stream in sites:
            if layer not in range(self.n_layers):
                raise InputError(f"{self.name} has layers 0 to {self.n_layers - 1}, so there is no layer {layer}.")
            if stream not in STREAMS:
                raise InputError(f"A stream is one of {', '.join(STREAMS)}, not {stream!r}.")
        return sorted({Site(int(layer), stream) for layer, stream in sites})

    def checked_read(self, read: Read) -> Read:
        """The read with its positions counted from the start, where a longer sequence leaves them."""
        ids, positions = tuple(read.ids), tuple(read.positions)
        length = len(ids)
        self._check_length(length)
        if not ids or not positions:
            raise InputError("A read needs at least one token and one position.")
        if min(positions) < -length or max(positions) >= length:
            raise InputError(f"Positions {min(positions)} to {max(positions)} are not all within {length} tokens.")
        self._check_ids(ids)
        return Read(ids, positions if min(positions) >= 0 else tuple(position % length for position in positions))

    def check_spans(self, prompts: Sequence[PromptIds], starts: Sequence[int]) -> None:
        for prompt, start in zip(prompts, starts, strict=True):
            self._check_length(len(prompt))
            if not 0 <= start < len(prompt):
                raise InputError("A read needs at least one token and one position.")
        self.check_vocabulary(prompts)

    def check_vocabulary(self, prompts: Sequence[PromptIds]) -> None:
        for rows in by_trunk(prompts):
            trunk = prompts[rows[-1]].trunk[: prompts[rows[-1]].shared]
            tails = [token for row in rows for token in prompts[row].tail]
            self._check_ids([trunk.min(initial=0), trunk.max(initial=0), *tails])

    def check_prompt(self, prompt: Sequence[int], sampling: Sampling) -> None:
        if not prompt:
            raise InputError("a prompt is empty")
        self._check_ids(prompt)
        if len(prompt) + sampling.max_new_tokens > self.max_tokens:
            raise InputError(
                f"a prompt of {len(prompt):,} tokens and {sampling.max_new_tokens:,} new ones are more than the "
                f"{self.max_tokens:,} that {self.name} takes"
            )

    def check_steering(self, steering: Steering) -> None:
        name, width = self.name, len(steering.vector)
        if steering.layer not in range(self.n_layers):
            raise InputError(f"cannot steer layer {steering.layer}: {name} has layers 0 to {self.n_layers - 1}")
        if width != self.width:
            raise InputError(f"the steering vector has width {width}, but {name} has width {self.width}")

    def _check_length(self, length: int) -> None:
        if length > self.max_tokens:
            raise InputError(
                f"A context of {length:,} tokens is longer than the {self.max_tokens:,} that {self.name} takes."
            )

    def _check_ids(self, ids: Sequence[int]) -> None:
        if min(ids) < 0 or max(ids) >= self.vocabulary:
            raise InputError(f"Token ids {min(ids)} to {max(ids)} are not all in the vocabulary of {self.name}.")
