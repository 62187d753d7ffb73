import numpy as np
import pytest
import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper

from harness.engine.decoding.draws import draw_tokens, fetch_tokens
from harness.engine.decoding.jobs import draw_uniforms
from harness.engine.sampling import Sampling, Steering
from harness.errors import HarnessError, InputError

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("vocabulary", [5, 128, 1001])
@pytest.mark.parametrize(("top_k", "top_p"), [(0, 1.0), (4, 1.0), (0, 0.8), (50, 0.6), (5000, 1.0)])
def test_even_quantiles_give_the_distribution_that_transformers_samples(vocabulary, top_k, top_p):
    logits = 2 * torch.randn(2, vocabulary, generator=torch.Generator().manual_seed(0))
    count = 20_000
    sampling = Sampling(0.7, top_k=top_k, top_p=top_p)
    tokens = draw_tokens(logits.to(DEVICE), np.ones(count, int), (np.arange(count) + 0.5) / count, sampling)
    warped = TopPLogitsWarper(top_p)(None, TopKLogitsWarper(top_k or vocabulary)(None, logits / 0.7))
    shares = np.bincount(fetch_tokens(tokens), minlength=vocabulary) / count
    np.testing.assert_allclose(shares, warped.softmax(-1)[1], atol=1.01 / count)


@pytest.mark.skipif(DEVICE == "cpu", reason="needs a GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_gpu_draws_the_token_at_the_quantile_of_a_large_vocabulary(dtype):
    logits = (3 * torch.randn(4, 262_208, generator=torch.Generator().manual_seed(0))).to(dtype)
    rows, uniforms = np.arange(2000) % 4, np.random.default_rng(0).random(2000)
    tokens = fetch_tokens(draw_tokens(logits.to(DEVICE), rows, uniforms, Sampling(0.7)))
    mass = np.pad((logits.double() / 0.7).softmax(-1).cumsum(-1).numpy(), [(0, 0), (1, 0)])
    assert (mass[rows, tokens] - 1e-5 <= uniforms).all()
    assert (uniforms <= mass[rows, tokens + 1] + 1e-5).all()


def test_the_extreme_quantiles_never_reach_a_token_without_weight():
    logits = torch.zeros(1, 200, device=DEVICE)
    logits[0, [70, 130]] = 9
    uniforms = np.array([0, 0.5, np.nextafter(1, 0)])
    assert draw_tokens(logits, np.zeros(3, int), uniforms, Sampling(top_k=2)).tolist() == [70, 130, 130]


@pytest.mark.parametrize("sampling", [Sampling(0), Sampling(1), Sampling(1, top_k=3, top_p=0.5)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_non_finite_logit_raises(sampling, value):
    logits = torch.zeros(2, 100, device=DEVICE)
    logits[1, 99] = value
    with pytest.raises(HarnessError, match="NaN or infinite"):
        fetch_tokens(draw_tokens(logits, np.arange(2), np.full(2, 0.5), sampling))


def test_one_seed_gives_different_prompts_unrelated_randomness():
    assert abs(np.corrcoef(draw_uniforms("a0", 7, 2000), draw_uniforms("a1", 7, 2000))[0, 1]) < 0.1


@pytest.mark.parametrize(
    "settings", [{"temperature": -1}, {"temperature": np.nan}, {"max_new_tokens": 0}, {"top_p": 0}, {"top_k": -1}]
)
def test_impossible_sampling_is_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Sampling(**settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vector": np.zeros(4)}, "is zero"),
        ({"vector": np.array([1, np.nan])}, "NaN"),
        ({"vector": np.ones((2, 4))}, "one dimension"),
        ({"alpha": np.inf}, "alpha"),
        ({"norm": 0.0}, "norm"),
    ],
)
def test_impossible_steering_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Steering(**{"layer": 0, "vector": np.ones(4), "alpha": 1.0, "norm": 1.0} | change)
