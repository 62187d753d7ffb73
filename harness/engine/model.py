"""A model whose states and rollouts come from the store, and whose weights load only to compute what is missing."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from harness.engine import summaries
from harness.engine.chat import Chat
from harness.engine.checkpoint import count_cached_numbers, find_checkpoint
from harness.engine.limits import Limits
from harness.engine.protocol import Engine, key_of
from harness.engine.rollouts import ensure_rollouts
from harness.engine.sampling import Rollout, Sampling, Steering
from harness.engine.spec import ModelSpec, Read
from harness.engine.states import StoredStates
from harness.engine.transformers_engine import TransformersEngine
from harness.errors import InputError
from harness.progress import showing_others
from harness.sites import Site
from harness.store import JSON, Store, digest

if TYPE_CHECKING:
    from harness.engine.loading import Loaded


class Footprint(NamedTuple):
    weight_bytes: int
    kv_bytes_per_token: int


class Model:
    """Reads and samples a checkpoint through `store`. `engine` is what runs it, by default transformers.

    Example: `Model(ModelSpec("HuggingFaceTB/SmolLM2-135M-Instruct"), Store(".preaction"))`.
    """

    def __init__(self, spec: ModelSpec, store: Store, engine: Engine | None = None) -> None:
        self.store, self._checkpoint = store, find_checkpoint(spec)
        checkpoint = self._checkpoint
        self._describe(spec, checkpoint.config, checkpoint.tokenizer, checkpoint.template(), checkpoint.weights, engine)

    def _describe(
        self,
        spec: ModelSpec,
        config: Any,
        tokenizer: Any,
        template: str | None,
        weights: dict[str, JSON],
        engine: Engine | None,
    ) -> None:
        self.spec, self._config, self._dtype = spec, config.get_text_config(), str(weights["dtype"])
        self.chat = Chat(tokenizer, template, spec.template_options)
        self.n_layers: int = self._config.num_hidden_layers
        self.width: int = self._config.hidden_size
        self.max_tokens: int = getattr(self._config, "max_position_embeddings", tokenizer.model_max_length)
        self.identity = weights | {"template": digest([template or tokenizer.chat_template, spec.template_options])}
        self.engine: Engine = engine or TransformersEngine(lambda: self.loaded())
        self._limits = Limits(spec.name, self.n_layers, self.width, self.max_tokens, self._config.vocab_size)

    def held_still(self) -> "Model":
        """The model for a piece of work during which its weights don't change. A checkpoint's never do."""
        return self

    @cached_property
    def footprint(self) -> Footprint:
        from harness.engine.loading import count_parameters  # modelling code takes seconds to import

        itemsize = getattr(torch, self._dtype).itemsize
        return Footprint(count_parameters(self._checkpoint) * itemsize, count_cached_numbers(self._config) * itemsize)

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """The tokens that end a reply, according to the checkpoint, its tokenizer or its template."""
        declared = [self._generation_stops(), getattr(self._config, "eos_token_id", None)]
        declared += [self.chat.tokenizer.eos_token_id, self.chat.end_of_turn_id]
        return frozenset(int(token) for each in declared if each is not None for token in np.ravel(each))

    def loaded(self) -> "Loaded":
        """The weights. Don't keep the result: it would stay in memory when another model loads."""
        from harness.engine.loading import load

        with showing_others():
            return load(self._checkpoint)

    def states(self, reads: Sequence[Read], sites: Sequence[Site], *, repeat: int = 0) -> StoredStates:
        """Within one call, a shared prefix is computed once. Each `repeat` is another run, under its own key."""
        ordered = self._limits.checked_sites(sites)
        entries = self._ensure("states", reads, ordered, self._as_stored, repeat)
        return StoredStates(entries, ordered, self.width, self._dtype)

    def pooled_states(self, sequences: Sequence[Sequence[int]], sites: Sequence[Site]) -> StoredStates:
        """One mean for each sequence, without its outlier tokens."""
        ordered = self._limits.checked_sites(sites)
        entries = self._ensure("pooled states", _whole(sequences), ordered, summaries.robust_mean)
        return StoredStates(entries, ordered, self.width, "float32")

    def residual_norm(self, prompts: Sequence[Sequence[int]], layer: int) -> float:
        """The median norm of the prompts' tokens, which outliers barely move."""
        if not prompts:
            raise InputError("A residual norm needs at least one prompt.")
        entries = self._ensure(
            "norms", _whole(prompts), self._limits.checked_sites([Site(layer)]), summaries.token_norms
        )
        return float(np.median(np.frombuffer(b"".join(entries), "<f4")))

    def top_tokens(self, vector: np.ndarray, k: int = 10) -> list[str]:
        """The tokens that `vector` favours most under the logit lens."""
        vector = np.asarray(vector, dtype=np.float32)
        if vector.shape != (self.width,):
            raise InputError(f"The vector has shape {vector.shape}, but {self.spec.name} is {self.width} wide.")
        if not (np.isfinite(vector).all() and vector.any()):
            raise InputError("The vector is zero, or holds NaN or infinite values.")

        def compute(_missing: list[int]) -> Iterator[tuple[int, bytes]]:
            logits = self.engine.unembed(vector)[: len(self.chat.tokenizer)]
            yield 0, json.dumps(logits.argsort(descending=True)[:k].tolist()).encode()

        scope: dict[str, JSON] = {**self._key, "what": "top tokens", "k": k}
        (entry,) = self.store.ensure("states", scope, [vector.tolist()], compute, "logit lens")
        return [self.chat.decode([token]) for token in json.loads(entry)]

    def rollouts(
        self,
        prompts: Sequence[Sequence[int]],
        seeds: Sequence[int],
        sampling: Sampling,
        steering: Steering | None = None,
    ) -> list[Rollout]:
        """One rollout for each prompt and the seed beside it."""
        if len(prompts) != len(seeds):
            raise InputError(
                f"each rollout needs a prompt and a seed; got {len(prompts)} prompts and {len(seeds)} seeds"
            )
        ids = [tuple(prompt) for prompt in prompts]
        for prompt in dict.fromkeys(ids):
            self._limits.check_prompt(prompt, sampling)
        if steering:
            self._limits.check_steering(steering)
        steering = steering if steering and steering.alpha else None
        return ensure_rollouts(
            self.store, self._key, self.engine, self.chat.decode, ids, seeds, sampling, steering, self.stop_ids
        )

    @property
    def _key(self) -> dict[str, JSON]:
        return {"model": self.identity, **key_of(self.engine)}

    def _as_stored(self, states: torch.Tensor) -> torch.Tensor:
        return states.to(torch.bfloat16 if self._dtype == "bfloat16" else torch.float32).contiguous()

    def _generation_stops(self) -> int | list[int] | None:
        return self._checkpoint.base.settings("generation_config.json").get("eos_token_id")

    def _ensure(
        self,
        what: str,
        reads: Sequence[Read],
        sites: list[Site],
        summarise: Callable[[torch.Tensor], torch.Tensor],
        repeat: int = 0,
    ) -> Sequence[bytes]:
        checked = [self._limits.checked_read(read) for read in reads]

        def compute(missing: list[int]) -> Iterator[tuple[int, bytes]]:
            for index, states in self.engine.capture([checked[index] for index in missing], sites):
                yield missing[index], summarise(states).view(torch.uint8).numpy().tobytes()

        scope: dict[str, JSON] = {**self._key, "what": what, "sites": sites, "repeat": repeat}
        return self.store.ensure("states", scope, checked, compute, what)


def _whole(sequences: Sequence[Sequence[int]]) -> list[Read]:
    return [Read(tuple(ids), tuple(range(len(ids)))) for ids in sequences]
