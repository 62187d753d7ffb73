"""The norm, MLP, attention and block of Llama and its kin, on a GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from transformers import AttentionInterface

from harness.engine.fusion import kernels
from harness.engine.fusion.norms import describe_norm

ACTIVATIONS = {"SiLU": "silu", "SiLUActivation": "silu", "GELUTanh": "gelu"}
# With this many tokens, a product that narrows has too few large tiles to fill a GPU. Its two halves have enough.
HALVED_AT = range(128, 513)

Project = Callable[[Tensor], Sequence[Tensor]]  # to queries, keys and values


def normalise(norm: Any, hidden: Tensor) -> Tensor:
    return kernels.normalise(hidden, describe_norm(norm))


def feed_forward(mlp: Any, hidden: Tensor) -> Tensor:
    return mlp.down_proj(_expand(mlp, hidden))


def attend(attention: Any, hidden_states: Tensor, **options: Any) -> tuple[Tensor, None]:
    return attention.o_proj(_mix(attention, _project_apart(attention, hidden_states), **options)), None


def prepare_block(block: Any, *, join: bool) -> Callable[..., Tensor]:
    """A block whose last products add to the residual stream in place. To `join` three of its products copies them."""
    attention, mlp = block.self_attn, block.mlp
    project = _join(attention) if join else partial(_project_apart, attention)

    def forward(hidden: Tensor, **options: Any) -> Tensor:
        mixed = _mix(attention, project(normalise(block.input_layernorm, hidden)), **options)
        _add_product_(hidden, mixed, attention.o_proj)
        _add_product_(hidden, _expand(mlp, normalise(block.post_attention_layernorm, hidden)), mlp.down_proj)
        return hidden

    return forward


def list_projections(attention: Any) -> list[nn.Linear]:
    return [attention.q_proj, attention.k_proj, attention.v_proj]


def _project_apart(attention: Any, hidden: Tensor) -> list[Tensor]:
    return [projection(hidden) for projection in list_projections(attention)]


def _join(attention: Any) -> Project:
    projections = list_projections(attention)
    weight = torch.cat([each.weight for each in projections])
    bias = None if attention.q_proj.bias is None else torch.cat([each.bias for each in projections])
    return lambda hidden: linear(hidden, weight, bias).split([each.out_features for each in projections], -1)


def _mix(
    attention: Any,
    projected: Sequence[Tensor],
    position_embeddings: tuple[Tensor, Tensor],
    attention_mask: Tensor | None,
    **options: Any,
) -> Tensor:
    norms = (describe_norm(attention.q_norm), describe_norm(attention.k_norm)) if hasattr(attention, "q_norm") else None
    heads = kernels.rotate(projected, *position_embeddings, norms)
    config = attention.config
    window = config.sliding_window if config.model_type == "mistral" else getattr(attention, "sliding_window", None)
    mix = AttentionInterface()[config._attn_implementation]
    output, _ = mix(attention, *heads, attention_mask, scaling=attention.scaling, sliding_window=window, **options)
    return output.flatten(2)


def _expand(mlp: Any, hidden: Tensor) -> Tensor:
    gate, up = mlp.gate_proj(hidden).contiguous(), mlp.up_proj(hidden).contiguous()
    return kernels.activate_(gate, up, ACTIVATIONS[type(mlp.act_fn).__name__])


def _add_product_(hidden: Tensor, inputs: Tensor, projection: nn.Linear) -> None:
    rows, weight = inputs.flatten(0, -2), projection.weight.T
    if len(rows) in HALVED_AT and len(weight) > 2 * projection.out_features and len(weight) % 2 == 0:
        kernels.add_halves_(hidden, torch.bmm(rows.unflatten(1, (2, -1)).transpose(0, 1), weight.unflatten(0, (2, -1))))
    else:
        hidden.view(len(rows), -1).addmm_(rows, weight)
    if projection.bias is not None:
        hidden += projection.bias
