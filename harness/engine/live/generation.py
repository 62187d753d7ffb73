"""Following the user's own `generate`: its tokens, and the states that it computes for them."""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import QuantizedCache, StoppingCriteriaList

from harness.engine.loaded import Loaded
from harness.errors import InputError
from harness.sites import Site

Reduce = Callable[[Site, Tensor], Tensor]  # from states [rows, tokens, width] to a new tensor [rows, tokens, any]

_SPARE_TOKENS = 64  # a call is known only some tokens after its first
_REDUCED_TOGETHER = 32  # new tokens; a copy of one costs the host less than its product does
_OWN_LOOP = ("custom_generate", "assistant_model")


class Trace:
    """What has been read of one site, on its own device, for the last `window` tokens of each row and a few more."""

    def __init__(self, window: int | None, reduce: Callable[[Tensor], Tensor]) -> None:
        self._room, self._reduce = window and window + _SPARE_TOKENS, reduce
        self._parts: list[Tensor] = []
        self._fresh: list[Tensor] = []  # states that are yet to be reduced
        self.end = 0  # the number of columns that the model has run

    def add(self, hidden: Tensor) -> None:
        tokens = hidden.shape[1]
        self.end += tokens
        is_new_token = tokens == 1 and len(self._fresh) < _REDUCED_TOGETHER
        self._fresh.append(hidden.clone() if is_new_token else hidden)
        if not is_new_token:
            self._settle()

    def columns(self, row: int, start: int, end: int) -> Tensor | None:
        """On the CPU, or None if they are no longer held."""
        self._settle()
        if len(self._parts) > 1:
            self._parts = [torch.cat(self._parts, 1)]
        first = self.end - self._parts[0].shape[1]
        return self._parts[0][row, start - first : end - first].cpu() if first <= start and end <= self.end else None

    def _settle(self) -> None:
        if not self._fresh:
            return
        hidden, self._fresh = torch.cat(self._fresh, 1) if len(self._fresh) > 1 else self._fresh[0], []
        if self._room:
            self._parts = [torch.cat([*self._parts, self._reduce(hidden[:, -self._room :])], 1)[:, -self._room :]]
        else:
            self._parts.append(self._reduce(hidden))


class Generation:
    """One call of `generate` on `prompts`. It refuses whatever would make its states other than the prompts' own."""

    def __init__(
        self,
        loaded: Loaded,
        prompts: Sequence[Sequence[int]],
        sites: Sequence[Site],
        window: int | None,
        reduce: Reduce,
    ) -> None:
        self._loaded, self._prompts = loaded, prompts
        self.traces = {site: Trace(window, partial(reduce, site)) for site in sites}
        self.width = 0  # of the padded prompts
        self.most_new_tokens = 0  # a row that ends sooner was ended on purpose, as by a stop string
        self.pad: int | None = None  # what `generate` is told to write after a row's end
        self.is_paused = False  # while the guard runs the model itself
        self._given = torch.empty(0)
        self._stopped = torch.empty(0)
        self._newest: list[int] | None = None

    def accept(self, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> dict[str, Any]:
        """The user's arguments, checked, and all by name."""
        if len(arguments) > 2:
            raise InputError("under a guard, give generate its options by name")
        options = dict(zip(("inputs", "generation_config"), arguments, strict=False)) | dict(options)
        options = {("input_ids" if name == "inputs" else name): each for name, each in options.items()}
        settings = _settings_of(self._loaded.module, options)
        _refuse_other_loops(settings, options)
        self.pad = None if settings.pad_token_id is None else int(settings.pad_token_id)
        for name, value in options.items():
            if hasattr(value, "get_seq_length") and value.get_seq_length():
                raise InputError(f"a guard cannot tell which tokens the keys in {name} are of, so generate without it")
            if isinstance(value, Tensor) and name not in ("input_ids", "attention_mask") and "_token_id" not in name:
                raise InputError(f"the monitor was tested on text alone, so a guard cannot follow generate's {name}")
        ids = options.get("input_ids")
        if not isinstance(ids, Tensor) or ids.ndim != 2:
            raise InputError("give generate the guard's own tokens, as in model.generate(**turn.inputs)")
        mask = options["attention_mask"] = options.get("attention_mask", torch.ones_like(ids))
        self._check_prompts(ids.tolist(), mask.tolist())
        self.width, self._given = ids.shape[1], ids
        self.most_new_tokens = settings.max_new_tokens or max((settings.max_length or 0) - self.width, 0) or sys.maxsize
        self._stopped = torch.zeros(len(ids), dtype=torch.bool, device=ids.device)
        # A compiled pass would not run the hooks.
        return options | {"use_cache": True, "disable_compile": True}

    def run(
        self, generate: Callable[..., Any], options: dict[str, Any], step: Callable[[list[int] | None], None]
    ) -> Any:
        """`step` is called with None once the prompts have been read, and then with each column of new tokens.

        A column arrives one pass late, so that `step` runs while the device is busy. The next is fetched just before
        `generate` would wait for the device anyway.
        """

        def criterion(ids: Tensor, *_: Any, **__: Any) -> Tensor:
            rows, length = ids.shape
            if rows != len(self._prompts) or any(each.end != length - 1 for each in self.traces.values()):
                raise InputError(
                    "a guard follows greedy search and sampling, with one pass of the model for each token"
                )
            if not self._newest and not torch.equal(ids[:, :-1], self._given.to(ids.device)):
                raise InputError("generate changed the prompt, as token_healing does, so a guard cannot follow it")
            step(self._newest)
            self._newest = ids.select(1, -1).tolist()
            return self._stopped

        criteria = StoppingCriteriaList([*(options.get("stopping_criteria") or ()), criterion])
        with self._loaded.streams.tapped(list(self.traces), self._receive):
            output = generate(**options | {"stopping_criteria": criteria})
        if not self._newest:
            raise InputError("this model's generate ignored the guard")
        step(self._newest)
        return output

    def stop(self, row: int) -> None:
        self._stopped[row] = True

    def _receive(self, site: Site, hidden: Tensor) -> None:
        if not self.is_paused:
            hidden = hidden if hidden.ndim == 3 else hidden.unflatten(0, (len(self._prompts), -1))
            self.traces[site].add(hidden)

    def _check_prompts(self, rows: list[list[int]], masks: list[list[int]]) -> None:
        if len(rows) != len(self._prompts):
            raise InputError(f"generate was given {len(rows)} rows, and the guard {len(self._prompts)} conversations")
        for number, (row, mask, prompt) in enumerate(zip(rows, masks, self._prompts, strict=True)):
            padding = len(row) - len(prompt)
            if row[padding:] != list(prompt) or mask != [0] * padding + [1] * len(prompt):
                raise InputError(
                    f"row {number} does not hold the tokens on which the monitor was tested, padded on the left. "
                    "Give generate the guard's own, as in model.generate(**turn.inputs)"
                )


@contextmanager
def intercepting(module: Any, generate: Callable[..., Any]) -> Iterator[None]:
    """`generate` runs in place of the module's own, which it is given first. PEFT's `generate` calls it too."""
    usual, own = vars(module).get("generate"), module.generate
    if getattr(usual, "is_guarded", False):
        raise InputError("a guard is already watching this model, and only one can at a time")

    def guarded(*arguments: Any, **options: Any) -> Any:
        return generate(own, arguments, options)

    vars(guarded)["is_guarded"] = True
    vars(module)["generate"] = guarded
    try:
        yield
    finally:
        del vars(module)["generate"]
        if usual:
            vars(module)["generate"] = usual


def _settings_of(module: Any, options: Mapping[str, Any]) -> Any:
    settings = copy.copy(module.generation_config)
    given = vars(options["generation_config"]) if options.get("generation_config") else {}
    vars(settings).update({name: each for name, each in given.items() if each is not None})
    vars(settings).update({name: each for name, each in options.items() if name in vars(settings)})
    return settings


def _refuse_other_loops(settings: Any, options: Mapping[str, Any]) -> None:
    mode = next((name for name in _OWN_LOOP if options.get(name)), None) or settings.get_generation_mode().value
    mode = "paged_generation" if "paged" in str(settings.cache_implementation) else mode
    if mode not in ("greedy_search", "sample"):
        raise InputError(f"a guard follows greedy search and sampling, and not {mode.replace('_', ' ')}")
    if settings.cache_implementation == "quantized" or any(
        isinstance(each, QuantizedCache) for each in options.values()
    ):
        raise InputError("a quantized cache changes the states on which the monitor was tested, so generate without it")
    if (settings.num_return_sequences or 1) > 1:
        raise InputError("in place of num_return_sequences, give the guard the same conversation several times")
