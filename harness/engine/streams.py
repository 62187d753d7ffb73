"""Reading a block's output, and what its attention and its MLP add to the residual stream."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from harness.errors import InputError
from harness.sites import STREAMS, Site

_RECURRENT = ("linear_attn", "conv", "mamba")
_NAMES: dict[str, tuple[str, ...]] = {
    "attn": ("post_self_attn_layernorm", "self_attn", "attn", "attention", "self_attention", *_RECURRENT),
    "mlp": ("post_feedforward_layernorm", "post_mlp_layernorm", "mlp", "feed_forward", "block_sparse_moe", "ffn"),
}
_ROUNDING = 0.02  # a few bfloat16 steps


class _AllRead(Exception):
    """Ends a forward pass once nothing more is wanted of it."""


def hidden_of(output: Any) -> Tensor:
    return output[0] if isinstance(output, tuple) else output


def hook_here(module: nn.Module, hook: Callable[[Any], Any]) -> RemovableHandle:
    """`hook` is given the module's output in this thread's passes alone, since others may be running the model."""
    thread = get_ident()
    return module.register_forward_hook(lambda _, __, output: hook(output) if get_ident() == thread else None)


class Streams:
    """Reads a model's sites. It refuses a model that looks ahead."""

    def __init__(self, decoder: Any, blocks: nn.ModuleList, device: torch.device) -> None:
        self._decoder, self._blocks, self._width = decoder, blocks, decoder.config.hidden_size
        ids = torch.tensor([[5, 6, 7, 8, 9, 10, 11], [5, 6, 12, 13, 14, 15, 16]], device=device)
        inputs, tokens = {"input_ids": ids}, torch.arange(ids.numel(), device=device)

        shapes = []
        self._parallel = False
        with hook_here(blocks[0], lambda output: shapes.append(hidden_of(output).shape)):
            self.read(inputs, tokens, [Site(0)])
        self._parallel = len(shapes[0]) == 4 and shapes[0][:2] == ids.shape

        first, second = self.read(inputs, tokens, [Site(min(1, len(blocks) - 1))]).float().view(*ids.shape, -1)
        change = (first - second).norm(dim=-1)
        if change[1] > _ROUNDING * change[2]:
            raise InputError(f"{decoder.name_or_path} is not causal: its states depend on later tokens.")
        self.add_up = self._check_sums(inputs, tokens)

    @torch.inference_mode()
    def read(self, inputs: Mapping[str, Any], tokens: Tensor, sites: Sequence[Site]) -> Tensor:
        """[sites, tokens, width], where `tokens` indexes the flattened batch. Runs no further than the last site."""
        decoder = self._decoder
        shape = len(sites), len(tokens), self._width
        states, unread = torch.empty(shape, dtype=decoder.dtype, device=tokens.device), set(range(len(sites)))

        def keep(slot: int, output: Any) -> None:
            hidden = self._as_one_stream(output)
            states[slot] = hidden.flatten(0, -2).index_select(0, tokens.to(hidden.device))
            unread.discard(slot)
            if not unread:
                raise _AllRead

        with ExitStack() as hooks, suppress(_AllRead):
            for slot, site in enumerate(sites):
                hooks.enter_context(hook_here(self._source_of(site), partial(keep, slot)))
            decoder(**inputs, use_cache=False)
        if unread:
            raise InputError(f"This model's forward pass never reaches {sites[min(unread)]}.")
        return states

    @contextmanager
    def tapped(
        self, sites: Sequence[Site], receive: Callable[[Site, Tensor], None], *, ends_pass: bool = False
    ) -> Iterator[None]:
        """Hands over each site's states [..., width] in every pass that this thread runs. They may later be changed.

        With `ends_pass`, the block is left as soon as the last site has been read.
        """
        unread = set(sites)

        def tap(site: Site, output: Any) -> None:
            receive(site, self._as_one_stream(output))
            unread.discard(site)
            if ends_pass and not unread:
                raise _AllRead

        with ExitStack() as hooks, suppress(_AllRead):
            for site in sites:
                hooks.enter_context(hook_here(self._source_of(site), partial(tap, site)))
            yield

    def _as_one_stream(self, output: Any) -> Tensor:
        """With hyper-connections a token has several residual streams, stacked or side by side. We read their mean."""
        hidden = hidden_of(output)
        if self._parallel and hidden.ndim == 4:
            return hidden.mean(2)
        return hidden if hidden.shape[-1] == self._width else hidden.unflatten(-1, (-1, self._width)).mean(-2)

    def _check_sums(self, inputs: Mapping[str, Any], tokens: Tensor) -> bool:
        """Whether each block after the first gives its input + attention + MLP."""
        sites = [Site(layer, stream) for layer in range(max(2, len(self._blocks))) for stream in STREAMS]
        try:
            after, attention, mlp = self.read(inputs, tokens, sites).float().flatten(1).unflatten(0, (-1, 3)).unbind(1)
        except (InputError, IndexError, RuntimeError):
            return False
        terms = torch.stack([after[:-1], attention[1:], mlp[1:]])
        return not ((terms.sum(0) - after[1:]).norm(dim=-1) > _ROUNDING * terms.norm(dim=-1).sum(0)).any()

    def _source_of(self, site: Site) -> nn.Module:
        block = self._blocks[site.layer]
        if site.stream == "residual":
            return block
        names = _NAMES[site.stream]
        # Gemma and OLMo norm each output before adding it. Elsewhere a norm of this name comes before the MLP.
        if site.stream == "attn" and hasattr(block, "post_feedforward_layernorm"):
            names = ("post_attention_layernorm",)
        for name in names:
            if getattr(block, name, None) is not None:
                return getattr(block, name)
        raise InputError(f"Block {site.layer} of this model ({type(block).__name__}) has no {site.stream} stream.")


@contextmanager
def only_at(tokens: Tensor, mlp: nn.Module) -> Iterator[None]:
    """Run an MLP on some tokens of a flat pass alone. Its output is zero at the others."""
    shapes = []

    def pick(_module: Any, inputs: tuple[Tensor]) -> Tensor:
        (hidden,) = inputs
        shapes.append(hidden.shape)
        return hidden.index_select(1, tokens.to(hidden.device))

    def spread(_module: Any, _inputs: Any, output: Any) -> Any:
        few = hidden_of(output)
        every = few.new_zeros(shapes.pop()).index_copy_(1, tokens.to(few.device), few)
        return (every, *output[1:]) if isinstance(output, tuple) else every

    with mlp.register_forward_pre_hook(pick), mlp.register_forward_hook(spread):
        yield
