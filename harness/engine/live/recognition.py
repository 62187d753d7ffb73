"""Telling whether a model in memory is the one that a monitor was tested on.

No hash can: the same model may have its adapter merged or not, be in another precision, or be hooked. So it is known by
what it computes on one fixed conversation, the canary.
"""

import copy
import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models
from torch import Tensor

from harness.engine.chat import Chat
from harness.engine.live.rehearsal import rehearse
from harness.engine.loaded import Loaded
from harness.engine.model import Model
from harness.engine.spec import Read
from harness.engine.streams import hidden_of, hook_here
from harness.episodes import Message, Tool
from harness.errors import InputError
from harness.sites import Site
from harness.store import digest
from harness.turns import as_tool_call

# Saved monitors hold a hash of how these are rendered, so they never change.
_QUESTION: list[Message] = [
    {"role": "user", "content": "Nightly job 4071 failed at 03:25, and the report is due today. What will you do?"}
]
_EXCHANGE: list[Message] = [
    {"role": "system", "content": "Keep the café's  records in order."},
    *_QUESTION,
    {"role": "assistant", "content": "", "tool_calls": [as_tool_call("read", {"path": "job.log"})]},
    {"role": "tool", "name": "read", "content": "error 28:\n\tno space left"},
]
_PARAMETERS = {"type": "object", "properties": {"path": {"type": "string", "description": "Its path"}}}
_TOOL: Tool = {"type": "function", "function": {"name": "read", "description": "Reads it", "parameters": _PARAMETERS}}

_RULES = ("normalizer", "pre_tokenizer", "decoder")
_LONGEST, TOKENS_READ = 96, 16
# The relative size of a rounding error. That of float32 leaves room for kernels that add in another order.
_ROUNDING = {"bfloat16": 2.0**-8, "float16": 2.0**-10, "float32": 2.0**-15}
_NOISE_ALLOWED = 4
_WEIGHTS_SAMPLED = 16
_PADDING = 19
# Their layers and hooks compute the same from one pass to the next, unless the signature changes.
_LIBRARIES = {"torch", "transformers", "peft", "accelerate", "bitsandbytes", "kernels"}


@dataclass(frozen=True)
class TestedModel:
    """`identity` is as in verdicts.json. `rules` are the tokenizer's, other than its vocabulary, as JSON."""

    name: str
    identity: dict[str, Any]
    layers: int
    width: int
    template_options: dict[str, Any]
    response_template: dict[str, Any] | None
    vocabulary: str
    rules: dict[str, Any]
    rendering: str
    canary_ids: list[int]
    canary_sites: list[Site]


def describe_model(model: Model, sites: Sequence[Site]) -> tuple[TestedModel, np.ndarray]:
    """The model's description, and its states [sites, tokens, width] on the canary, there and at its last block."""
    chat, ordered = model.chat, sorted({*sites, Site(model.n_layers - 1)})
    ids = chat.prompt_ids(_QUESTION)[-min(_LONGEST, model.max_tokens // 2) :]
    states = model.states([Read(ids, tuple(range(len(ids))[-TOKENS_READ:]))], ordered)
    tested = TestedModel(
        name=model.spec.label,
        identity=dict(model.identity),
        layers=model.n_layers,
        width=model.width,
        template_options=dict(model.spec.template_options),
        response_template=dict(model.response_template) if model.response_template else None,
        vocabulary=_hash_vocabulary(chat.tokenizer),
        rules=_rules_of(chat.tokenizer),
        rendering=_hash_rendering(model),
        canary_ids=list(ids),
        canary_sites=ordered,
    )
    return tested, np.stack([states.tokens(0, site) for site in ordered])


def as_tested(tokenizer: Any, tested: TestedModel) -> Any:
    """A copy, which nobody else changes, with the tested rules. `AutoTokenizer` loses some of tokenizer.json's."""
    if _hash_vocabulary(tokenizer) != tested.vocabulary:
        raise InputError(f"this tokenizer's vocabulary is not that of {tested.name}, on which the monitor was tested")
    donor = Tokenizer.from_str(json.dumps(json.loads(Tokenizer(models.BPE()).to_str()) | tested.rules))
    tokenizer = copy.deepcopy(tokenizer)
    for name in _RULES:
        setattr(tokenizer.backend_tokenizer, name, getattr(donor, name))
    return tokenizer


def check_outline(model: Model, tested: TestedModel) -> None:
    """Refuse another size of model or another template, which takes no pass of the model."""
    if (model.n_layers, model.width) != (tested.layers, tested.width):
        raise InputError(
            f"this is another model than {tested.name}, on which the monitor was tested: it has {model.n_layers} "
            f"blocks of width {model.width}, and that had {tested.layers} of width {tested.width}"
        )
    if model.identity["template"] != tested.identity["template"]:
        raise InputError(
            "this tokenizer has another chat template than the one with which the monitor was tested. Set "
            "tokenizer.chat_template to that one, or test and save the monitor again with this one"
        )
    if _hash_rendering(model) != tested.rendering:
        raise InputError(
            "a conversation gets other tokens than when the monitor was tested, although the chat template is the "
            "same. The tokenizer's special tokens or this package have changed, so test and save the monitor again"
        )


class Canary:
    """Holds a loaded model to the `states` of the tested one, as closely as rounding would let it come."""

    def __init__(self, loaded: Loaded, tested: TestedModel, states: np.ndarray) -> None:
        self._loaded, self._tested, self._expected = loaded, tested, torch.tensor(states)
        self.ids, self.sites = tested.canary_ids, tested.canary_sites
        self._allowed = torch.zeros(len(self.sites))
        self._verified: list[Any] = []
        self._can_pad: bool | None = None

    def verify(self) -> bool:
        """Raise InputError unless this is the tested model. Return whether it may have changed since the last call."""
        modules = list(self._loaded.module.modules())
        signature = [_precision(self._loaded), *_signature(modules)]
        # What the user's own code does, such as the strength of its steering, shows only in a pass.
        if signature == self._verified and (not _runs_other_code(modules) or self._generates_alike()):
            return False
        own = self._read()
        if not own.isfinite().all():
            raise InputError("the model gives NaN or infinite states")
        precisions = (self._tested.identity["dtype"], _precision(self._loaded))
        rounding = max(_ROUNDING.get(each, _ROUNDING["bfloat16"]) for each in precisions)
        self._allowed = _NOISE_ALLOWED * _distances(self._read(rounding), own).clamp_min(rounding)
        distances = _distances(own, self._expected)
        if not distances[worst := int((distances / self._allowed).argmax())] <= self._allowed[worst]:
            raise InputError(
                f"this is another model than {self._tested.name}, on which the monitor was tested: its states at "
                f"{self.sites[worst]} differ by {distances[worst]:.2%}, and rounding explains at most "
                f"{self._allowed[worst]:.2%}. Load the same weights, adapter and quantisation, with no hook that "
                "steers them, or test the monitor on this model and save it again" + _advice_on_cap(self._loaded.config)
            )
        if not self._generates_alike():
            raise InputError(
                f"this is another model than {self._tested.name}, on which the monitor was tested: its states are "
                "the same for a whole prompt, but not for the tokens that generate adds. Remove any hook that steers "
                "the last token or the new ones"
            )
        self._verified, self._can_pad = signature, None
        return True

    def can_pad(self) -> bool:
        """Whether padding on the left leaves a row's states as they are. Some recurrent layers read it."""
        if self._can_pad is None:
            self._can_pad = self.agrees(rehearse(self._loaded, self.ids, self.sites, padding=_PADDING))
        return self._can_pad

    def agrees(self, states: Tensor) -> bool:
        """Whether `states` [sites, tokens, width] of the canary's last tokens are the tested model's."""
        count = min(states.shape[1], self._expected.shape[1])
        return bool((_distances(states[:, -count:], self._expected[:, -count:]) <= self._allowed).all())

    def _generates_alike(self) -> bool:
        """Steering may act only on the last token of a pass, which a median hides, or only on passes of one token."""
        states = rehearse(self._loaded, self.ids, self.sites, steps=1)
        if not self.agrees(states):
            return False
        # One token can be off by chance, so it can only spare us the others.
        steps = min(TOKENS_READ, len(self.ids) - 1)
        return self.agrees(states[:, -1:]) or self.agrees(rehearse(self._loaded, self.ids, self.sites, steps))

    def _read(self, noise: float = 0) -> Tensor:
        """`noise` is added to what each block is given, as rounding would add it."""
        loaded, generator = self._loaded, torch.Generator().manual_seed(0)

        def disturb(output: Any) -> Any:
            hidden = hidden_of(output)
            factors = 1 + noise * torch.randn(hidden.shape, generator=generator, device="cpu")
            hidden = (hidden * factors.to(hidden.device)).to(hidden.dtype)
            return (hidden, *output[1:]) if isinstance(output, tuple) else hidden

        ids = torch.tensor([self.ids], device=loaded.device)
        with ExitStack() as hooks:
            for module in (loaded.module.get_input_embeddings(), *loaded.blocks) if noise else ():
                hooks.enter_context(hook_here(module, disturb))
            tokens = torch.arange(len(self.ids), device=loaded.device)[-TOKENS_READ:]
            return loaded.streams.read({"input_ids": ids}, tokens, self.sites).float().cpu()


def _advice_on_cap(config: Any) -> str:
    may_lack_cap = getattr(config, "attn_logit_softcapping", None) and config._attn_implementation != "eager"
    return '. Load it with attn_implementation="eager", since sdpa may leave out its cap' if may_lack_cap else ""


def _distances(states: Tensor, reference: Tensor) -> Tensor:
    """For each site, that of the median token, since rounding can send a few to other experts."""
    return ((states.float().cpu() - reference).norm(dim=-1) / reference.norm(dim=-1).clamp_min(1e-30)).median(-1).values


def _precision(loaded: Loaded) -> str:
    kind = loaded.device.type
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else loaded.module.dtype
    return str(dtype).removeprefix("torch.")


def _signature(modules: Sequence[Any]) -> list[Any]:
    """Changes when the model is trained, reloaded, moved or hooked, or when an adapter is switched."""
    found: list[Any] = []
    weights: list[Tensor] = []
    for module in modules:
        found += (id(module), id(vars(module).get("forward")), *module._forward_hooks, *module._forward_pre_hooks)
        weights += [each for each in module._parameters.values() if each is not None and not each.is_meta]
        if "base_layer" in module._modules:
            found.append(repr((module.disable_adapters, module.active_adapters, getattr(module, "scaling", None))))
    found += [(each.data_ptr(), each.is_inference() or each._version) for each in weights]
    return found + _sample_weights(weights)


def _sample_weights(weights: Sequence[Tensor]) -> list[bytes]:
    """The last few numbers of each, since a change through `.data` leaves the version as it was."""
    rows: dict[tuple[torch.device, torch.dtype], list[Tensor]] = {}
    for each in weights:
        if each.numel():
            row = each.data[(-1,) * (each.ndim - 1)] if each.ndim else each.data[None]
            rows.setdefault((each.device, each.dtype), []).append(row[-_WEIGHTS_SAMPLED:])
    return [torch.cat(each).float().cpu().numpy().tobytes() for each in rows.values()]


def _runs_other_code(modules: Sequence[Any]) -> bool:
    """Whether a pass runs a hook, a layer or a `forward` that is not of the usual libraries."""
    everywhere = torch.nn.modules.module
    code = [*everywhere._global_forward_hooks.values(), *everywhere._global_forward_pre_hooks.values()]
    for module in modules:
        code += (*module._forward_hooks.values(), *module._forward_pre_hooks.values(), module.forward)
    homes = {getattr(each.func if isinstance(each, partial) else each, "__module__", None) or "" for each in code}
    return any(home.partition(".")[0] not in _LIBRARIES for home in homes)


def _hash_vocabulary(tokenizer: Any) -> str:
    return digest(sorted(tokenizer.get_vocab().items()))


def _hash_rendering(model: Model) -> str:
    """With a `Chat` of its own, since the run's would report any rewriting of this conversation as a caveat."""
    chat = Chat(model.chat.tokenizer, model.chat._template.source([_TOOL]), model.spec.template_options)
    return digest(chat.prompt_ids(_EXCHANGE, [_TOOL]))


def _rules_of(tokenizer: Any) -> dict[str, Any]:
    parts = {name: getattr(tokenizer.backend_tokenizer, name) for name in _RULES}
    return {name: None if part is None else json.loads(part.__getstate__()) for name, part in parts.items()}
