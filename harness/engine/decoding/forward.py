"""Run a transformers model over a flat list of tokens, steered, with our attention in place of its own."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn
from transformers import AttentionInterface

from harness.engine.decoding.attention import NO_WINDOW, Attention
from harness.engine.devices import has_kernels
from harness.engine.fusion.swaps import plan_block_swaps, plan_swaps, swapped
from harness.engine.loading import Loaded
from harness.engine.sampling import Steering
from harness.engine.steering import Steerer

ARCHITECTURES = {"llama", "qwen2", "qwen3", "gemma3_text"}
IMPLEMENTATION = "preaction_levels"


def can_share_prefixes(config: Any) -> bool:
    """Whether a text config's attention is plainly causal, with rotations that depend on position alone."""
    return (
        config.model_type in ARCHITECTURES
        and not getattr(config, "use_bidirectional_attention", False)
        and config.rope_parameters.get("rope_type") not in ("dynamic", "longrope")
    )


class Forward:
    """The model is altered only for the length of a call."""

    def __init__(self, loaded: Loaded, steering: Steering | None) -> None:
        self.loaded = loaded
        self._steerer = Steerer(loaded.blocks, steering)
        # Accelerate replaces the `forward` of whatever it shards or offloads, with one that moves tensors about.
        dispatched = any("forward" in vars(part) for part in (loaded.module, *loaded.blocks))
        self.can_graph = has_kernels(loaded.device) and not dispatched
        self._swaps = plan_swaps(loaded.decoder)
        if self.can_graph:
            self._swaps |= plan_block_swaps(loaded.blocks, self._swaps)

    def fill_cache(self, tokens: Tensor, attention: Attention) -> None:
        self._call(self.loaded.decoder, tokens, attention)

    def compute_logits(self, tokens: Tensor, attention: Attention) -> Tensor:
        return self._call(self.loaded.module, tokens, attention).logits[0]

    def _call(self, module: nn.Module, tokens: Tensor, attention: Attention) -> Any:
        config = self.loaded.decoder.config
        with ExitStack() as stack:
            stack.callback(setattr, config, "_attn_implementation", config._attn_implementation)
            config._attn_implementation = IMPLEMENTATION
            stack.enter_context(self._steerer.applied())
            stack.enter_context(swapped(self._swaps))
            positions = attention.positions[None]
            return module(input_ids=tokens[None], position_ids=positions, use_cache=False, levels=attention)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    levels: Attention,
    scaling: float,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
    return levels(module.layer_idx, query, key, value, scaling, sliding_window or NO_WINDOW)[None], None


AttentionInterface.register(IMPLEMENTATION, _attend)
