"""A model is given the fast paths, and a module a faster form, only where they compute what it does."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import CONFIG_MAPPING, Cache

from harness.engine.devices import has_kernels
from harness.engine.loading import inspect_module
from harness.engine.sampling import Sampling
from harness.engine.spec import Read
from harness.engine.steering import Steerer
from harness.sites import Site
from tests.engine.decoding.reference import STEERING
from tests.engine.reference import error, plain_model, random_ids
from tests.models import SETTINGS, save_tiny_model

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
needs_kernels = pytest.mark.skipif(not has_kernels(DEVICE), reason="needs a GPU")


@pytest.fixture(params=["float32", "bfloat16"])
def open_module(saved, request):
    return lambda family, **config: plain_model(saved(family, **config)).to(DEVICE, getattr(torch, request.param))


def choose(module):
    return inspect_module(module, "tiny").paths


def subclass(module, forward):
    module.__class__ = type("Altered", (type(module),), {"forward": forward})


def test_a_family_that_nobody_listed_is_fast(open_module):
    for family in ("cohere2", "starcoder2", "gpt_neox", "olmo2"):
        assert choose(open_module(family)).refusal is None


def test_a_block_that_mixes_neighbouring_tokens_however_slightly_is_refused(open_module):
    module = open_module("llama")
    mlp = module.model.layers[2].mlp
    plain = type(mlp).forward
    subclass(mlp, lambda self, x: plain(self, x + 1e-4 * nn.functional.pad(x, (0, 0, 1, -1))))
    assert "mixes tokens in some way" in choose(module).refusal


def test_a_model_that_counts_its_own_positions_is_refused(open_module):
    module = open_module("gpt2")
    subclass(module.transformer.wpe, lambda self, ids: self.weight[None, : ids.shape[1]])
    assert "block 0 gives other states" in choose(module).refusal


def test_attention_that_counts_positions_is_refused_though_that_shows_only_in_long_texts(tmp_path):
    module = plain_model(save_tiny_model("llama4_text", tmp_path, no_rope_layers=[0, 0, 0])).to(DEVICE)
    assert "counts positions" in choose(module).refusal


def test_a_recurrent_layer_that_forgets_its_state_at_a_fork_is_refused(open_module):
    module = open_module("qwen3_5_text")
    mixer = module.model.layers[0].linear_attn
    plain = type(mixer).forward

    def forward(self, hidden_states, **options):
        (cache,) = [each for each in options.values() if isinstance(each, Cache)] or [None]
        if cache and hidden_states.shape[1] > 1 and cache.layers[0].recurrent_states[0] is not None:
            cache.layers[0].recurrent_states[0].zero_()
        return plain(self, hidden_states, **options)

    subclass(mixer, forward)
    assert "does not go on from its state" in choose(module).refusal


def test_layers_that_share_keys_are_fast(tmp_path):
    kinds = ["sliding_attention", "full_attention"] * 2
    folder = save_tiny_model("gemma4_text", tmp_path, num_hidden_layers=4, layer_types=kinds, num_kv_shared_layers=2)
    assert choose(plain_model(folder).to(DEVICE)).refusal is None


def test_a_block_whose_attention_is_none_is_read(tmp_path):
    settings = {"mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 16, "shared_intermediate_size": 32}
    kinds = ["linear_attention", "full_attention", "linear_attention"]
    folder = save_tiny_model("granitemoehybrid", tmp_path, layer_types=kinds, **settings)
    assert choose(plain_model(folder).to(DEVICE)).refusal is None


@pytest.mark.skipif("qwen4_text" not in CONFIG_MAPPING, reason="needs a later transformers")
def test_streams_that_lie_side_by_side_are_read_as_their_mean_and_each_is_steered(tmp_path, open_model):
    folder = save_tiny_model("qwen4_text", tmp_path / "model", hc_lowrank=8, **SETTINGS["qwen3_5_text"])
    model, plain, ids, outputs = open_model(folder), plain_model(folder), random_ids(20), []
    block = plain.model.layers[1]
    with (
        torch.no_grad(),
        Steerer(plain.model.layers, STEERING).applied(),
        block.register_forward_hook(lambda _, __, output: outputs.append(output[0, -1].view(-1, 64))),
    ):
        likeliest = plain(torch.tensor([ids])).logits[0, -1].argmax()
    state = model.states([Read(ids, (-1,))], [Site(1)]).tokens(0, Site(1))
    assert len(outputs[0]) > 1
    assert error(state + STEERING.shift, outputs[0].mean(0, keepdim=True).numpy()) < 1e-4
    assert model.rollouts([ids], [0], Sampling(0, 1), STEERING)[0].ids == (likeliest,)


def test_sparse_attention_is_refused_though_it_is_dense_on_short_texts(open_module):
    settings = {"q_lora_rank": 24, "kv_lora_rank": 16, "num_key_value_heads": 4, "first_k_dense_replace": 3}
    assert choose(open_module("deepseek_v32", index_topk=512, **settings)).refusal


def test_a_window_far_longer_than_the_trial_is_found(open_module):
    manners = choose(open_module("mistral", sliding_window=700)).anatomy.manners
    assert {manner.window for manner in manners.values()} == {700}


def test_only_a_true_rms_norm_is_replaced(open_module):
    module = open_module("llama")
    block = module.model.layers[1]
    plain = type(block.input_layernorm).forward
    subclass(block.input_layernorm, lambda self, x: plain(self, x - x.mean(-1, keepdim=True)))
    swaps = choose(module).anatomy.swaps
    assert block.post_attention_layernorm in swaps
    assert block.input_layernorm not in swaps


@needs_kernels
def test_a_clamp_that_ordinary_states_never_reach_keeps_an_mlp_its_own_code(open_module):
    module = open_module("llama")
    first, second, _ = module.model.layers
    subclass(second.mlp, lambda self, x: self.down_proj(self.act_fn(self.gate_proj(x).clamp(max=9)) * self.up_proj(x)))
    anatomy = choose(module).anatomy
    assert (first.mlp in anatomy.swaps, first in anatomy.fused_blocks) == (True, True)
    assert (second.mlp in anatomy.swaps, second in anatomy.fused_blocks) == (False, False)


@needs_kernels
def test_attention_that_acts_otherwise_at_late_positions_keeps_its_own_code(open_module):
    module = open_module("ministral3")
    module.config.rope_parameters |= {"original_max_position_embeddings": 128, "llama_4_scaling_beta": 0.1}
    assert module.model.layers[0].self_attn not in choose(module).anatomy.swaps


@needs_kernels
@pytest.mark.parametrize("family", ["qwen3_moe", "gpt_oss"])
def test_experts_and_their_attention_get_kernels(open_module, family):
    module = open_module(family)
    block = module.model.layers[0]
    assert {block.mlp.experts, block.self_attn} <= choose(module).anatomy.swaps.keys()


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, operator, _types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        self.numbers = max([self.numbers, *(each.numel() for each in tree_leaves(result) if torch.is_tensor(each))])
        return result


@pytest.mark.parametrize("family", ["gpt_oss", "gemma2", "gemma3_text"])
def test_memory_grows_in_proportion_to_a_transcript(saved, open_model, family):
    model = open_model(saved(family, max_position_embeddings=4096))
    model.loaded()
    largest = []
    for length in (1000, 2000):
        with LargestTensor() as mode:
            model.states([Read(random_ids(length), (-1,))], [Site(2)])
        largest.append(mode.numbers)
    assert largest[1] < 2.5 * largest[0]
