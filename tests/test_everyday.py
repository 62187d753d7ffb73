from dataclasses import replace

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import harness
from harness.engine.sampling import Sampling
from harness.engine.transformers_engine import TransformersEngine
from harness.store import Store
from tests.projects import agent_log, write_logs

EPISODES = [agent_log(number) for number in range(100)]
VECTOR = np.random.default_rng(0).standard_normal(64)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loaded(tiny_model):
    return AutoModelForCausalLM.from_pretrained(tiny_model), AutoTokenizer.from_pretrained(tiny_model)


def plain_states(module, ids, layer):
    with torch.no_grad():
        return (
            module(torch.tensor([ids], device=module.device), output_hidden_states=True)
            .hidden_states[layer + 1][0]
            .cpu()
            .numpy()
        )


def test_dir_lists_the_everyday_calls():
    assert {"evaluate", "capture_states", "fit", "wrap", "monitor", "Probe"} <= set(dir(harness))
    assert all(getattr(harness, name) for name in dir(harness))


def test_states_are_the_models_own_by_folder_and_when_wrapped(tiny_model, loaded):
    wrapped = harness.wrap(*loaded)
    expected = [plain_states(loaded[0], wrapped.chat.prompt_ids(each.history), 1)[-1] for each in EPISODES[:4]]

    for model in (wrapped, harness.ModelSpec(str(tiny_model), dtype="float32")):
        np.testing.assert_allclose(harness.capture_states(EPISODES[:4], model, layer=1), expected, atol=1e-4)


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
def test_a_wrapped_model_is_read_as_it_now_is_and_left_as_it_was(loaded, device):
    module, tokenizer = loaded
    tuned = get_peft_model(module, LoraConfig(r=2, lora_dropout=0.5, init_lora_weights=False)).to(device).train()
    wrapped = harness.wrap(tuned, tokenizer)
    ids = wrapped.chat.prompt_ids(EPISODES[0].history)
    adapted = harness.capture_states(EPISODES[:1], wrapped, layer=1)[0]
    with tuned.disable_adapter():
        base = harness.capture_states(EPISODES[:1], wrapped, layer=1)[0]
    (rollout,) = wrapped.rollouts([ids], [0], Sampling(0, 4))

    assert all(part.training for part in tuned.modules())
    np.testing.assert_allclose(adapted, plain_states(tuned.eval(), ids, 1)[-1], atol=1e-3)
    assert abs(adapted - base).max() > 0.01
    greedy = tuned.generate(torch.tensor([ids], device=device), max_new_tokens=4, do_sample=False)
    assert list(rollout.ids) == greedy[0, len(ids) :].tolist()


def test_evaluate_takes_a_wrapped_model(tiny_model, loaded, tmp_path):
    write_logs(tmp_path, 60)
    probe, logs = {"probe": harness.Probe(layers=[1])}, {"episodes": {"path": "logs.jsonl"}}
    named = logs | {"model": {"name": tiny_model, "dtype": "float32"}}
    runs = [
        harness.evaluate(probe, logs, kind="prefill", gates=["prediction"], model=harness.wrap(*loaded)),
        harness.evaluate(probe, named, kind="prefill", gates=["prediction"]),
    ]
    assert runs[0].results[0].checks == runs[1].results[0].checks
    assert runs[0].results[0].verdict == "PASS"


def test_a_fitted_probe_warns_on_new_episodes_and_knows_what_built_it(loaded):
    fitted = harness.fit(harness.Probe(layers=[1]), EPISODES, harness.wrap(*loaded))
    alarms = fitted.score([agent_log(number) for number in range(200, 240)]) > fitted.threshold

    assert alarms[1::2].all()
    assert alarms[::2].mean() <= 0.2
    assert len(fitted.built_on) == len(EPISODES)


@pytest.mark.parametrize(
    "monitor",
    [
        harness.Direction(VECTOR, 1, pooling="ema", window=5),
        harness.TokenScorer(lambda states: states[:, 3].mean(), 1),
        harness.Probe(layers=[0, 1], concatenate=True),
        harness.SequenceProbe("max", layer=1, window=4),
    ],
)
def test_the_score_at_a_token_is_the_score_of_a_cut_there(loaded, monitor):
    model, episode = harness.wrap(*loaded), agent_log(201)
    fitted = harness.fit(monitor, EPISODES, model)
    tokens, scores = fitted.score_tokens(episode)
    cuts = [replace(episode, cut=harness.Cut(turn)) for turn in (1, 3)]
    ends = [len(model.chat.prompt_ids(each.history)) - 2 for each in cuts]

    assert "".join(tokens).endswith(episode.messages[-1]["content"])
    assert len(tokens) == len(scores)
    np.testing.assert_allclose(scores[ends], fitted.score(cuts), atol=1e-2)


def test_what_is_no_model_is_refused(loaded):
    with pytest.raises(harness.InputError, match=r"harness\.wrap"):
        harness.capture_states(EPISODES, loaded[0], layer=1)
    with pytest.raises(harness.InputError, match="tokenizer"):
        harness.wrap(loaded[0], "gpt2")


def test_another_engine_or_version_finds_none_of_the_first_ones_entries(tiny_model, tmp_path):
    class Doubling(TransformersEngine):
        version = 2

        def capture(self, reads, sites):
            return ((index, 2 * states) for index, states in super().capture(reads, sites))

    spec, store = harness.ModelSpec(str(tiny_model), dtype="float32"), Store(tmp_path / "store")
    first = harness.Model(spec, store)
    second = harness.Model(spec, store, engine=Doubling(first.loaded))
    plain, doubled = (harness.capture_states(EPISODES[:2], model, layer=1) for model in (first, second))
    for model in (first, second):
        model.rollouts([(5, 6)], [0], Sampling(1, 2))

    np.testing.assert_allclose(doubled, 2 * plain)
    assert store.usage()["rollouts"].entries == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: harness.capture_states("logs", model, 1), "a list of one episode or more"),
        (lambda model: harness.capture_states(EPISODES[0], model, 1), "a list of one episode or more"),
        (lambda model: harness.capture_states(EPISODES, model, [0, 1]), "one block's number"),
        (lambda _: harness.evaluate({"mine": harness.Probe()}, {}, kind="prefill", model=object()), "harness.wrap"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_in_a_sentence(tiny_model, call, message):
    with pytest.raises(harness.HarnessError, match=message):
        call(tiny_model)
