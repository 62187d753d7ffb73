"""Which of a model's modules have a faster `forward`, and putting it in place for the length of a pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import nn

from harness.engine.devices import has_kernels, measure_free
from harness.engine.fusion.norms import normalise_plainly

Swaps = dict[nn.Module, Callable[..., Any]]

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "Gemma3")
_PARTS = {family + part: part for family in _FAMILIES for part in ("RMSNorm", "MLP", "Attention")}
_JOINED_SHARE = 0.05  # of a GPU's free memory, at most, for copies of weights


def plan_swaps(decoder: nn.Module) -> Swaps:
    found = {module: _find_forward(module) for module in decoder.modules() if type(module).__name__ in _PARTS}
    return {module: partial(forward, module) for module, forward in found.items() if forward}


def plan_block_swaps(blocks: Any, parts: Swaps) -> Swaps:
    """Faster still on few tokens, but a block then overwrites its input and runs no hooks of its parts."""
    projections = [part for name, part in blocks.named_modules() if name.endswith("_proj")]
    unquantised = all(type(part) is nn.Linear and type(part.weight) is nn.Parameter for part in projections)
    fused = all(block.self_attn in parts and block.mlp in parts for block in blocks)
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in blocks.modules())  # by a model's owner
    norms_outputs = hasattr(blocks[0], "post_feedforward_layernorm")  # as Gemma does, before it adds them
    if not (unquantised and fused) or hooked or norms_outputs:
        return {}

    from harness.engine.fusion.forwards import list_projections, prepare_block

    weights = [projection.weight for block in blocks for projection in list_projections(block.self_attn)]
    join = sum(weight.nbytes for weight in weights) < _JOINED_SHARE * measure_free(weights[0].device)
    return {block: prepare_block(block, join=join) for block in blocks}


@contextmanager
def swapped(swaps: Swaps) -> Iterator[None]:
    """For passes without a cache or gradients. Hooks on the modules still run."""
    for module, forward in swaps.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in swaps:
            del vars(module)["forward"]


def _find_forward(module: Any) -> Callable[..., Any] | None:
    # A module with a forward of its own is accelerate's, which moves its weights.
    if any("forward" in vars(each) for each in module.modules()):
        return None
    part = _PARTS[type(module).__name__]
    if not has_kernels(next(module.parameters()).device):
        return normalise_plainly if part == "RMSNorm" else None

    from harness.engine.fusion import forwards

    if part == "RMSNorm":
        return forwards.normalise
    if part == "MLP":
        return forwards.feed_forward if type(module.act_fn).__name__ in forwards.ACTIVATIONS else None
    return None if module.config._attn_implementation == "eager" else forwards.attend
