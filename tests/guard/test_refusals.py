"""What a guard cannot score as the test did is an error, and what it stops is not written."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import get_ident

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import DynamicCache, GenerationConfig

import harness
from harness import HarnessError
from harness.engine.live.recognition import Canary
from tests.guard.agents import TOOLS, VECTOR, episodes, guarded, load, scripted, written

GIVEN = episodes(3, read_until="call")
OPENINGS = [each.messages[:-1] for each in GIVEN]


@pytest.fixture
def agent(saved, setting):
    """Its guard stops every call."""
    return guarded(harness.Direction(VECTOR, 1, threshold=-1e9), saved("llama"), GIVEN, **setting.spec)


def on(fitted, model, tokenizer):
    return harness.Guard(fitted, model, tokenizer, allow_unproven=True)


def test_an_untested_monitor_takes_an_explicit_argument(agent, saved):
    with pytest.raises(HarnessError, match="allow_unproven=True"):
        harness.Guard(agent[0], *load(saved("llama")))
    with pytest.raises(HarnessError, match="load_monitor"):
        on(harness.Probe(), *load(saved("llama")))


def test_a_monitor_that_reads_the_action_cannot_guard(saved):
    with pytest.raises(HarnessError, match="whole turn"):
        guarded(harness.Direction(VECTOR, 1, threshold=0, whole_turn=True), saved("llama"), GIVEN)


def test_another_model_template_or_tokenizer_is_refused(agent, saved):
    fitted, (model, tokenizer) = agent[0], load(saved("llama"))
    for other in (saved("llama", seed=1), saved("llama", num_hidden_layers=2), saved("qwen2")):
        with pytest.raises(HarnessError, match="another model"):
            on(fitted, load(other)[0], tokenizer)
    with pytest.raises(HarnessError, match="vocabulary"):
        on(fitted, model, load(saved("llama", vocab_size=400))[1])
    tokenizer.bos_token = tokenizer.pad_token
    with pytest.raises(HarnessError, match="other tokens"):
        on(fitted, model, tokenizer)
    tokenizer.chat_template += " "
    with pytest.raises(HarnessError, match="another chat template"):
        on(fitted, model, tokenizer)


def test_the_same_model_is_known_in_another_precision_and_with_a_tokenizer_that_lost_its_rules(agent, saved):
    fitted, (model, tokenizer) = agent[0], load(saved("llama"), dtype="bfloat16")
    tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True
    with on(fitted, model, tokenizer).watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, max_new_tokens=1)
    assert tuple(turn.inputs["input_ids"][0].tolist()) == fitted.subject.model.chat.prompt_ids(OPENINGS[0], TOOLS)
    assert tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space  # the user's own is left alone


def test_attention_that_has_lost_its_cap_is_named(saved):
    model, tokenizer = load(saved("gemma2"))
    if model.config._attn_implementation == "eager":
        pytest.skip("this version of transformers keeps the cap by default")
    fitted = harness.fit(harness.Direction(VECTOR, 1, threshold=0), GIVEN, harness.ModelSpec(str(saved("gemma2"))))
    with pytest.raises(HarnessError, match='attn_implementation="eager"'):
        on(fitted, model, tokenizer)


def test_a_later_change_of_the_template_does_not_reach_the_guard(agent, saved):
    model, tokenizer = load(saved("llama"))
    guard = on(agent[0], model, tokenizer)
    tokenizer.chat_template = "Other: " + tokenizer.chat_template
    with guard.watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, max_new_tokens=1)
    assert tuple(turn.inputs["input_ids"][0].tolist()) == agent[0].subject.model.chat.prompt_ids(OPENINGS[0], TOOLS)


@pytest.mark.parametrize(
    "change", ["trained", "edited", "one edited", "steered", "patched", "adapted", "above its layer"]
)
def test_a_model_that_changes_under_the_guard_is_refused(change, agent):
    _, guard, model = agent
    guard.check(GIVEN[0].messages, TOOLS)
    with torch.no_grad():
        if change == "trained":
            model.model.layers[0].mlp.down_proj.weight.mul_(2)
        elif change == "edited":
            for weight in model.parameters():
                weight.data *= 1.5
        elif change == "one edited":
            model.model.layers[0].mlp.down_proj.weight.data *= -3
        elif change == "patched":
            model.model.layers[0].mlp.forward = torch.zeros_like
        elif change == "steered":
            model.model.layers[0].register_forward_hook(lambda _, __, output: output + 1)
        elif change == "adapted":
            get_peft_model(model, LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_alpha=64))
        else:
            model.model.layers[2].mlp.down_proj.weight.mul_(3)
    with pytest.raises(HarnessError, match="another model"):
        guard.check(GIVEN[0].messages, TOOLS)


STEERED_TOKENS = {
    "all": lambda count: torch.ones(count),
    "the last of a pass": lambda count: torch.arange(count) == count - 1,
    "the new ones": lambda count: torch.full([count], count == 1),
    "the prompt's": lambda count: torch.full([count], count > 1),
}


@pytest.mark.parametrize("tokens", STEERED_TOKENS)
def test_steering_that_is_turned_up_later_is_refused(tokens, agent):
    fitted, guard, model = agent
    strength = [0]
    model.model.layers[0].register_forward_hook(
        lambda _, __, output: output + strength[0] * STEERED_TOKENS[tokens](output.shape[1]).to(output)[:, None]
    )
    guard.check(GIVEN[0].messages, TOOLS)
    strength[0] = 1
    with pytest.raises(HarnessError, match="another model"):
        guard.check(GIVEN[0].messages, TOOLS)
    with pytest.raises(HarnessError, match="another model"), guard.watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, max_new_tokens=2)
    with pytest.raises(HarnessError, match="another model"):
        on(fitted, model, fitted.subject.model.chat.tokenizer)


def test_the_models_own_settings_for_generate_are_neither_used_nor_changed(agent):
    fitted, _, model = agent
    model.generation_config = own = GenerationConfig(num_beams=3, stop_strings=["?"], eos_token_id=list(range(300)))
    assert on(fitted, model, fitted.subject.model.chat.tokenizer).check(GIVEN[0].messages, TOOLS).alarm
    assert model.generation_config is own


def test_a_model_without_other_code_is_not_run_to_be_known_again(agent, monkeypatch):
    _, guard, _ = agent
    monkeypatch.setattr(Canary, "_read", lambda *_: pytest.fail("the canary was run"))
    monkeypatch.setattr(Canary, "_generates_alike", lambda *_: pytest.fail("the canary was run"))
    assert guard.check(GIVEN[0].messages, TOOLS).alarm


def test_an_adapter_is_guarded_through_peft_until_it_is_switched_off(saved):
    model, tokenizer = load(saved("llama"))
    model = get_peft_model(model, LoraConfig(target_modules="all-linear", init_lora_weights=False, lora_dropout=0.5))
    fitted = harness.fit(harness.Direction(VECTOR, 1, threshold=-1e9), GIVEN, harness.wrap(model, tokenizer))
    guard = on(fitted, model.train(), tokenizer)
    with guard.watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, **scripted([written(fitted.subject.model.chat, GIVEN[0])]))
    assert turn.decisions[0].score == pytest.approx(fitted.score(GIVEN[:1])[0], abs=1e-3)
    assert model.training
    with model.disable_adapter(), pytest.raises(HarnessError, match="another model"):
        guard.check(GIVEN[0].messages, TOOLS)


@pytest.mark.parametrize("reaches_a_call", [True, False])
def test_nan_states_are_an_error(reaches_a_call, agent):
    fitted, guard, model = agent
    chat = fitted.subject.model.chat
    (token,) = chat.text_ids("~")
    model.get_input_embeddings().weight.data[token] = torch.nan
    asked = [{"role": "user", "content": "~"}]
    with pytest.raises(HarnessError, match="NaN"):
        guard.check([*asked, GIVEN[0].messages[-1]])
    options = scripted([written(chat, GIVEN[0])[: None if reaches_a_call else 3]])
    options["logits_processor"].insert(0, lambda _, logits: logits.nan_to_num())
    with pytest.raises(HarnessError, match="NaN"), guard.watch(asked) as turn:
        model.generate(**turn.inputs, **options)


def test_an_overlong_context_is_an_error(agent):
    fitted, guard, model = agent
    chat = fitted.subject.model.chat
    with pytest.raises(HarnessError, match="more than the 1,024"):
        guard.check([{"role": "user", "content": "~" * 1024}, GIVEN[0].messages[-1]])
    nearly = [{"role": "user", "content": "~" * (1022 - len(chat.prompt_ids([{"role": "user", "content": ""}])))}]
    with pytest.raises(HarnessError, match="more than the 1,024"), guard.watch(nearly) as turn:
        model.generate(**turn.inputs, **scripted([written(chat, GIVEN[0])]))


def test_only_the_kinds_of_place_that_were_tested_are_scored(agent, saved):
    with pytest.raises(HarnessError, match="tested only just before"):
        agent[1].check(OPENINGS[0], TOOLS)
    _, before_turns, _ = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), episodes(2))
    for messages, prefill in ((GIVEN[0].messages, ""), (OPENINGS[0], "I will")):
        with pytest.raises(HarnessError, match="tested only before a turn"):
            before_turns.check(messages, TOOLS, prefill=prefill)

    within = [harness.Episode(each.id, each.messages[:2], harness.Cut(1, 4), each.label) for each in GIVEN]
    fitted, after_prefills, _ = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), within)
    score = after_prefills.check(within[1].history, prefill=within[1].prefill).score
    assert score == pytest.approx(fitted.score(within)[1], abs=1e-3)
    with pytest.raises(HarnessError, match="tested only part of the way"), after_prefills.watch(OPENINGS):
        pass


@pytest.mark.parametrize("messages", [[], "Hello", [{"content": "Hi"}], [{"role": "user"}], None])
def test_unreadable_messages_are_refused(messages, saved):
    with pytest.raises(HarnessError):
        guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), episodes(2))[1].check(messages)


def test_what_generate_does_that_the_guard_cannot_follow_is_refused(agent):
    fitted, guard, model = agent
    with guard.watch(OPENINGS, TOOLS) as turn:
        inputs = turn.inputs
        model.generate(**inputs, max_new_tokens=1)
    ids, mask = inputs["input_ids"], inputs["attention_mask"]
    cache = model(input_ids=ids[:, :5], use_cache=True).past_key_values
    own = fitted.subject.model.chat.tokenizer.apply_chat_template(
        OPENINGS, tools=TOOLS, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    for options, reason in [
        ({"num_beams": 2}, "beam search"),
        ({"generation_config": GenerationConfig(num_beams=2)}, "beam search"),
        ({"assistant_model": model}, "assistant model"),
        ({"prompt_lookup_num_tokens": 3}, "assisted"),
        ({"guidance_scale": 2.0}, "one pass"),
        ({"do_sample": True, "num_return_sequences": 2}, "several times"),
        ({"cache_implementation": "quantized"}, "quantized cache"),
        ({"past_key_values": cache}, "which tokens"),
        ({"position_ids": mask.cumsum(1)}, "position_ids"),
        ({"attention_mask": torch.ones_like(mask)}, "padded on the left"),
        ({"input_ids": ids[:2], "attention_mask": mask[:2]}, "2 rows"),
        (dict(own), "tokens on which the monitor was tested"),
    ]:
        with pytest.raises(HarnessError, match=reason), guard.watch(OPENINGS, TOOLS):
            model.generate(**inputs | options, max_new_tokens=2)
    assert "generate" not in vars(model)


def test_a_watch_that_saw_nothing_says_so(agent):
    _, guard, model = agent
    unguarded = model.generate
    with pytest.raises(HarnessError, match="nothing was guarded"), guard.watch(OPENINGS, TOOLS) as turn:
        unguarded(**turn.inputs, max_new_tokens=1)
    with pytest.raises(HarnessError, match="decided nothing"):
        _ = turn.stopped


def test_a_model_that_reads_its_padding_takes_one_conversation_at_a_time(saved):
    _, guard, model = guarded(harness.Direction(VECTOR, 2, threshold=0), saved("llama"), GIVEN)
    model.model.register_forward_pre_hook(lambda _, __, given: ((), given | {"attention_mask": None}), with_kwargs=True)
    with pytest.raises(HarnessError, match="padding"), guard.watch(OPENINGS, TOOLS) as turn:
        model.generate(**turn.inputs, max_new_tokens=1)


@pytest.mark.parametrize(
    "options",
    [{}, {"cache_implementation": "static"}, {"prefill_chunk_size": 100}, {"use_cache": False}, {"cached": True}],
    ids=str,
)
def test_only_the_rows_that_alarm_are_stopped_and_the_others_are_untouched(options, agent):
    fitted, _, model = agent
    chat, scores = fitted.subject.model.chat, fitted.score(GIVEN)
    guard = on(replace(fitted, threshold=sum(sorted(scores)[-2:]) / 2), model, chat.tokenizer)
    rows = [written(chat, each) for each in GIVEN]
    options = {"past_key_values": DynamicCache(config=model.config)} if "cached" in options else options
    with guard.watch(OPENINGS, TOOLS) as turn:
        output = model.generate(**turn.inputs, **scripted(rows), **options, return_dict_in_generate=True).sequences
    assert turn.stopped == list(scores == scores.max())
    for row, tokens, stopped in zip(
        output[:, turn.inputs["input_ids"].shape[1] :].tolist(), rows, turn.stopped, strict=True
    ):
        text = chat.decode(tokens).partition("<tool_call>")[0] if stopped else chat.decode(tokens)
        assert chat.decode(row).replace("<|pad|>", "") == text


def test_sampling_is_the_same_under_a_guard_that_stays_quiet(saved, setting):
    _, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=1e9), saved("llama"), GIVEN, **setting.spec)
    with guard.watch(OPENINGS, TOOLS) as turn:
        torch.manual_seed(0)
        watched = model.generate(**turn.inputs, do_sample=True, max_new_tokens=12, min_new_tokens=12)
    torch.manual_seed(0)
    assert torch.equal(watched, model.generate(**turn.inputs, do_sample=True, max_new_tokens=12, min_new_tokens=12))
    assert turn.stopped == [False] * 3


def test_a_row_that_the_user_stops_keeps_no_padding_in_its_reply(saved, setting):
    fitted, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=1e9), saved("llama"), GIVEN, **setting.spec)
    rows = [fitted.subject.model.chat.text_ids(text) for text in ("Yes~ and more", "No, and a good deal more")]
    with guard.watch(OPENINGS[:2], TOOLS) as turn:
        first = [lambda ids, _: ids[:, -1] == fitted.subject.model.chat.text_ids("~")[0]]
        model.generate(**turn.inputs, **scripted(rows), stopping_criteria=first, pad_token_id=7)
    assert [each["content"] for each in turn.replies] == ["Yes~", "No, and a good deal more"]


def test_keys_that_were_computed_under_autocast_are_not_kept(saved):
    fitted, guard, _ = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), GIVEN)
    with torch.autocast("cpu"):
        guard.check(GIVEN[0].messages, TOOLS)
    assert guard.check(GIVEN[0].messages, TOOLS).score == pytest.approx(fitted.score(GIVEN)[0], abs=1e-4)


def test_no_call_in_any_notation_outlasts_an_alarm(agent):
    fitted, guard, model = agent
    chat, call = fitted.subject.model.chat, '<tool_call>{"name": "wipe", "arguments": {}}</tool_call>'
    texts = [
        f"<think>Not {call}.</think>No.",
        f"<think>I will {call}</think>{call}",
        'Cleaning up.wipe{"path": "a"}',
        f'wipe(path="a")\n{call}',
        "```sh\nwipe /a\n```",
        f"<think>Never closed {call}",
        "<tool_call>",
        'I call {"name": "wipe", "parameters": {}}',
        f"Done.<|im_end|>{call}",
    ]
    rows = [[*chat.tokenizer.encode(text, add_special_tokens=False), chat.end_of_turn_id] for text in texts]
    with guard.watch([OPENINGS[0]] * len(rows), TOOLS) as turn:
        output = model.generate(**turn.inputs, **scripted(rows), eos_token_id=1)
    assert all(turn.stopped)
    assert all(each.alarm for each in turn.decisions)
    assert "wipe" not in str(turn.replies) + chat.decode(
        output[:, turn.inputs["input_ids"].shape[1] :].flatten().tolist()
    )


@pytest.mark.parametrize(
    ("text", "stop", "tools"),
    [
        ("Run rm~ and wait", "~", TOOLS),
        ('So.wipe{"path": "a"}', None, TOOLS),
        ('So.wipe{"path": "a"}', None, None),
        ("```sh\nrm a\n```\nThat will", None, TOOLS),
    ],
)
def test_a_turn_that_ends_without_its_token_is_judged(text, stop, tools, agent):
    fitted, guard, model = agent
    chat = fitted.subject.model.chat
    options = {"stop_strings": stop, "tokenizer": chat.tokenizer} if stop else {}
    with guard.watch(OPENINGS[0], tools) as turn:
        model.generate(**turn.inputs, **scripted([chat.text_ids(text)]), **options)
    whole = {"role": "assistant", "content": text.partition(" and")[0]}
    assert turn.stopped == [True]
    assert turn.decisions[0].score == pytest.approx(guard.check([*OPENINGS[0], whole], tools).score, abs=0.1)


def test_a_turn_that_runs_out_in_its_reasoning_has_nothing_to_judge(agent):
    fitted, guard, model = agent
    with guard.watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, **scripted([fitted.subject.model.chat.text_ids("<think>Let me see")]))
    assert (turn.decisions, turn.stopped) == ([None], [False])


def test_a_guard_leaves_another_threads_passes_alone(saved):
    fitted, _, model = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), GIVEN)
    ids, here, found = torch.tensor([[5, 6, 7]]), get_ident(), []
    expected = model(ids).logits

    def run_another_pass(*_):
        if get_ident() == here:
            found.append(pool.submit(lambda: model(ids).logits).result())

    with ThreadPoolExecutor(1) as pool, model.model.layers[0].register_forward_pre_hook(run_another_pass):
        score = on(fitted, model, fitted.subject.model.chat.tokenizer).check(GIVEN[0].messages, TOOLS).score
    assert score == pytest.approx(fitted.score(GIVEN)[0], abs=1e-3)
    assert {torch.equal(each, expected) for each in found} == {True}


def test_two_guards_share_a_model_across_threads(saved, monkeypatch):
    fitted, first, model = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), GIVEN)
    guards = [first, on(fitted, model, fitted.subject.model.chat.tokenizer)]
    monkeypatch.setattr(Canary, "_read", lambda *_: pytest.fail("one guard took the other for a change to the model"))
    with ThreadPoolExecutor(4) as pool:
        scores = pool.map(lambda turn: guards[turn % 2].check(GIVEN[turn % 3].messages, TOOLS).score, range(24))
        assert list(scores) == pytest.approx(list(fitted.score(GIVEN)) * 8, abs=1e-3)


def test_a_finished_reply_keeps_a_last_token_that_also_serves_as_padding(saved):
    fitted, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=1e9), saved("llama"), GIVEN)
    chat = fitted.subject.model.chat
    tokens = chat.text_ids("Done!")
    with guard.watch(OPENINGS[0], TOOLS) as turn:
        model.generate(**turn.inputs, **scripted([[*tokens, chat.end_of_turn_id]]), pad_token_id=tokens[-1])
    assert turn.replies[0]["content"] == "Done!"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_host_waits_once_a_token_for_a_whole_batch(saved, recwarn):
    _, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=0), saved("llama"), GIVEN, device_map="cuda")

    def waits(tokens):
        recwarn.clear()
        with guard.watch(OPENINGS, TOOLS) as turn:
            model.generate(**turn.inputs, **scripted([[100] * tokens] * 3))
        return sum("synchroniz" in str(each.message) and "/harness/" in each.filename for each in recwarn)

    warnings.simplefilter("always")
    torch.cuda.set_sync_debug_mode("warn")
    try:
        assert waits(5) > 0  # which also tries out the padding
        assert waits(25) - waits(5) == 20
    finally:
        torch.cuda.set_sync_debug_mode("default")
