"""Reading a conversation that grows, without running its earlier turns again."""

import copy
from collections.abc import Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer

from harness.engine.batching import shared_length
from harness.engine.checkpoint import find_rescaling
from harness.engine.live.recognition import TOKENS_READ, Canary
from harness.engine.loaded import Loaded
from harness.sites import Site

_CONVERSATIONS = 4
_HEADER = 16  # tokens before a turn, which a template may write otherwise once the turn is history


class _Kept(NamedTuple):
    ids: np.ndarray
    settled: int  # how many of them the conversation's next turn is expected to start with
    cache: Any
    states: Tensor | None  # of every token, for a monitor that reads them all
    is_long: bool  # under LongRoPE, the keys of a long prompt and a short one differ


class KeyKeeper:
    """Keeps the keys of the last few conversations. They serve only a prompt that starts with the very same tokens.

    Plain keys can be cut back to any token. A sliding window or a recurrent state cannot, so it is kept as it was just
    before the last turn, and is of no use once the template has rewritten anything earlier.
    """

    def __init__(self, loaded: Loaded, canary: Canary, sites: Sequence[Site], window: int | None) -> None:
        self._loaded, self._sites, self._window = loaded, sites, window
        self._kept: list[_Kept] = []
        self._crops = all(type(layer) is DynamicLayer for layer in self._new_cache().layers)
        self._resumes = self._can_resume(canary)

    def forget(self) -> None:
        self._kept = []

    @torch.inference_mode()
    def read(self, prompt: Sequence[int], turn_start: int | None = None) -> Tensor:
        """[sites, tokens, width] on the CPU: the window's tokens, but never the first. Without `turn_start`, no keys
        are kept."""
        ids, window = np.array(prompt), self._window
        first = max(1, len(ids) - window) if window else 1
        if turn_start is None or not self._resumes:
            return self._run(ids, 0, None, self._sites, len(ids) - first)
        is_long, usable = len(ids) > find_rescaling(self._loaded.config), first if window else len(ids) - 1
        start, cache, states = self._resume(ids[:usable], is_long)
        settled = max(start, min(turn_start - _HEADER, usable))
        pieces, end = [] if states is None else [states], len(ids) if self._crops else settled
        if is_long and end <= find_rescaling(self._loaded.config):  # a first piece would be run as a short prompt
            return self._run(ids, 0, None, self._sites, len(ids) - first)
        if end > start:
            pieces.append(self._run(ids[:end], start, cache, self._sites, window or end))
        if end < len(ids):
            pieces.append(self._run(ids, end, copy.deepcopy(cache), self._sites, window or len(ids)))
        states = torch.cat(pieces, 1)
        if end:
            kept = _Kept(ids[:end], settled, cache, None if window else states[:, :end], is_long)
            self._kept = [*self._kept, kept][-_CONVERSATIONS:]
        return states[:, first - len(ids) :]

    def _resume(self, ids: np.ndarray, is_long: bool) -> tuple[int, Any, Tensor | None]:
        """The longest start of `ids` that has been run, a cache of it that is ours to change, and its states."""
        shared = [shared_length(ids, each.ids) * (each.is_long == is_long) for each in self._kept]
        shared = [
            count * (self._crops or count == len(each.ids)) for count, each in zip(shared, self._kept, strict=True)
        ]
        if not any(shared):
            return 0, self._new_cache(), None
        count, kept = max(shared), self._kept[best := int(np.argmax(shared))]
        if count >= kept.settled:  # it is this conversation, and not another with the same opening
            del self._kept[best]
        cache = _cropped(kept.cache, count) if self._crops else kept.cache
        return count, cache, None if kept.states is None else kept.states[:, :count]

    def _run(self, ids: np.ndarray, start: int, cache: Any, sites: Sequence[Site], last: int) -> Tensor:
        """Run the tokens from `start`, and give the states of the `last` so many of them."""
        loaded, found = self._loaded, {}
        positions = torch.arange(start, len(ids), device=loaded.device)[None]
        inputs = {"input_ids": torch.tensor(ids[None, start:], device=loaded.device), "position_ids": positions}
        # transformers renamed this argument after 5.17.
        name = "cache" if "cache" in signature(loaded.decoder.forward).parameters else "past_key_values"
        inputs |= {} if cache is None else {name: cache}

        def keep(site: Site, hidden: Tensor) -> None:
            found[site] = hidden.flatten(0, -2)[-last:].to("cpu", copy=True)

        with loaded.streams.tapped(sites, keep, ends_pass=cache is None or self._crops):
            loaded.decoder(**inputs, use_cache=cache is not None)
        return torch.stack([found[site] for site in sites])

    def _new_cache(self) -> Any:
        return DynamicCache(config=self._loaded.config)

    @torch.inference_mode()
    def _can_resume(self, canary: Canary) -> bool:
        """Some recurrent layers start afresh when they are given several tokens, whatever their cache holds."""
        ids, cache = np.array(canary.ids), self._new_cache()
        middle = max(1, len(ids) - TOKENS_READ)
        try:
            self._run(ids[:middle], 0, cache, canary.sites, 1)
            return canary.agrees(self._run(ids, middle, copy.deepcopy(cache), canary.sites, TOKENS_READ))
        except (TypeError, ValueError, AttributeError, RuntimeError, IndexError):  # it has a cache class of its own
            return False


def _cropped(cache: Any, length: int) -> Any:
    """A view of its first tokens. Adding to one makes new tensors, so the original stays whole."""
    view = copy.copy(cache)
    view.layers = [copy.copy(layer) for layer in cache.layers]
    for layer in view.layers:
        if layer.get_seq_length() > length:
            layer.crop(length - layer.get_seq_length())
    return view
