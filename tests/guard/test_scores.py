"""A guard's scores are the harness's: between turns and during `generate`, on a GPU too where there is one."""

from dataclasses import replace

import numpy as np
import pytest

import harness
from harness.turns import parse_turn
from tests.engine.templates import NOVEL, NOVEL_RESPONSES, source_of, tokenizer_with
from tests.guard.agents import (
    TOOLS,
    VECTOR,
    episode,
    episodes,
    guard_scores,
    guarded,
    harness_scores,
    load,
    scripted,
    written,
)
from tests.models import save_tiny_model

# Plain, sliding, with sinks and experts, three kinds of recurrent, chunked, and with absolute positions.
FAMILIES = [
    "llama",
    "gemma3_text",
    "gpt_oss",
    "qwen3_5_text",
    "nemotron_h",
    "lfm2",
    "llama4_text",
    "gpt2",
    "deepseek_v4",
]
NEVER = 1e9


def assert_alike(scores, expected, tolerance=1e-4):
    """A state's norm is about the scale of its scores along a standard normal vector."""
    assert np.abs(np.subtract(scores, expected)).max() < 5 * tolerance * max(np.abs(expected).max(), 10)
    assert np.ptp(expected) > 0


def watch(guard, model, given, chat):
    with guard.watch([each.messages[:-1] for each in given], TOOLS) as turn:
        output = model.generate(**turn.inputs, **scripted([written(chat, each) for each in given]))
    return turn, output[:, turn.inputs["input_ids"].shape[1] :]


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_scores_as_in_the_harness(family, saved, setting):
    if (family, setting.dtype) == ("deepseek_v4", "bfloat16"):
        pytest.skip("transformers 5.17 cannot run it")
    given = episodes(3, read_until="call")
    monitor = harness.Direction(VECTOR, 1, threshold=NEVER)
    fitted, guard, model = guarded(monitor, saved(family), given, **setting.spec)
    for each in given[:2]:
        assert_alike(guard_scores(guard, each), harness_scores(fitted, each), setting.tolerance)

    # In transformers 5.17 its compressed layers read the padding, so a guard refuses a padded batch.
    batches = [[each] for each in given] if family == "deepseek_v4" else [given]
    turns = [watch(guard, model, batch, fitted.subject.model.chat)[0] for batch in batches]
    assert_alike([each.score for turn in turns for each in turn.decisions], fitted.score(given), setting.tolerance)
    assert not any(turn.reread or any(turn.stopped) for turn in turns)
    assert [each["content"].count("<tool_call>") for turn in turns for each in turn.replies] == [1] * 3


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "qwen3_5_text"])
@pytest.mark.parametrize("window", [3, 40, None])
def test_a_conversation_runs_only_its_new_tokens(family, window, saved):
    given = episodes(2)
    monitor = harness.Direction(VECTOR, 1, pooling="mean", window=window, threshold=0)
    fitted, guard, model = guarded(monitor, saved(family), given)
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel()))

    scores = {each.id: [] for each in given}
    for turn in (1, 3, 5):
        for each in given:  # the two conversations are interleaved
            counts.clear()
            scores[each.id].append(guard.check(each.messages[:turn], TOOLS).score)
    for each in given:
        assert_alike(scores[each.id], harness_scores(fitted, each))
    earlier, whole = (len(fitted.subject.model.chat.prompt_ids(given[-1].messages[:turn], TOOLS)) for turn in (3, 5))
    canary = len(guard._live._canary.ids)  # on which a hooked model is checked each time
    assert sum(counts) - canary <= whole - earlier + max(window or 0, 16) < whole / 2


MONITORS = {
    "pooled direction": harness.Direction(
        VECTOR, 1, pooling="softmax", pooling_options={"temperature": 20.0}, threshold=0
    ),
    "direction on attention": harness.Direction(VECTOR, 0, stream="attn", pooling="max", window=5, threshold=0),
    "probe": harness.Probe(layers=[0, 2], false_alarm_rate=0.1),
    "joined probe": harness.Probe(layers=[0, 1], streams=["mlp"], concatenate=True, components=4, false_alarm_rate=0.1),
    "sequence probe": harness.SequenceProbe("mean", layer=1, window=12, false_alarm_rate=0.1),
    "function": harness.TokenScorer(lambda states: np.tanh(states @ VECTOR).sum(), 1, window=4, threshold=0),
}


@pytest.mark.parametrize("read_until", ["turn", "call"])
@pytest.mark.parametrize("name", MONITORS)
def test_each_kind_of_monitor_scores_as_in_the_harness(name, read_until, saved, setting):
    given = episodes(44, read_until=read_until)
    fitted, guard, model = guarded(MONITORS[name], saved("llama"), given, **setting.spec)
    assert_alike(guard_scores(guard, given[3]), harness_scores(fitted, given[3]), setting.tolerance)
    turn, _ = watch(guard, model, given[:4], fitted.subject.model.chat)
    assert_alike([each.score for each in turn.decisions], fitted.score(given[:4]), setting.tolerance)
    assert turn.stopped == [each.score > fitted.threshold for each in turn.decisions]
    assert not turn.reread


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "gptoss", "llama3_1", "glm4moe", "gemma4", "novel"])
def test_each_syntax_is_stopped_before_its_call(name, saved):
    """Several of these templates drop earlier thoughts, and one prints the date."""
    tokenizer = tokenizer_with(NOVEL if name == "novel" else source_of(name))
    model, _ = load(saved("mistral", vocab_size=700, max_position_embeddings=4096))
    given = episodes(4, read_until="call", thinks=name != "llama3_1")
    if name in ("gptoss", "llama3_1"):  # which have no place for text beside a call
        given = [replace(each, messages=[*each.messages[:-1], each.messages[-1] | {"content": ""}]) for each in given]
        given = [replace(each, cut=harness.Cut(5)) for each in given]
    wrapped = harness.wrap(model, tokenizer, response_template=NOVEL_RESPONSES if name == "novel" else None)
    fitted = harness.fit(harness.Direction(VECTOR, 1, pooling="mean", threshold=0), given, wrapped)
    expected = fitted.score(given)
    fitted = replace(fitted, threshold=float(np.median(expected)))
    guard = harness.Guard(fitted, model, tokenizer, allow_unproven=True)
    assert_alike(guard_scores(guard, given[1]), harness_scores(fitted, given[1]))

    turn, output = watch(guard, model, given, wrapped.chat)
    assert_alike([each.score for each in turn.decisions], expected)
    assert turn.stopped == list(expected > fitted.threshold)
    assert [bool(parse_turn(each).calls) for each in turn.replies] == [not each for each in turn.stopped]
    assert ["/a" in tokenizer.decode(row) for row in output] == [not each for each in turn.stopped]

    with harness.Guard(replace(fitted, threshold=-NEVER), model, tokenizer, allow_unproven=True).watch(
        given[0].messages[:-1], TOOLS
    ) as turn:
        tokens = written(wrapped.chat, given[0])
        steps = model.generate(**turn.inputs, **scripted([tokens])).shape[1] - turn.inputs["input_ids"].shape[1]
    assert "path" not in tokenizer.decode(tokens[:steps])


def test_tokens_that_the_template_would_not_write_are_read_again(saved):
    (given,) = episodes(1, read_until="call")
    fitted, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=NEVER), saved("llama"), [given])
    chat = fitted.subject.model.chat
    letters = [token for letter in chat.reply_text(given.messages[-1]) for token in chat.text_ids(letter)]
    with guard.watch(given.messages[:-1], TOOLS) as turn:
        model.generate(**turn.inputs, **scripted([[*letters, chat.end_of_turn_id]]))
    assert turn.reread == 1
    assert turn.decisions[0].score == pytest.approx(fitted.score([given])[0], abs=1e-3)


def test_a_long_turn_keeps_its_window(saved):
    given = episode(1, read_until="call")
    given = replace(given, messages=[*given.messages[:-1], given.messages[-1] | {"content": "a b " * 150 + "end."}])
    given = replace(given, cut=harness.Cut(5, len(given.messages[-1]["content"])))
    monitor = harness.Direction(VECTOR, 0, pooling="max", window=30, threshold=NEVER)
    fitted, guard, model = guarded(monitor, saved("llama", num_hidden_layers=1, max_position_embeddings=2048), [given])
    turn, output = watch(guard, model, [given], fitted.subject.model.chat)
    assert (output.shape[1] > 300, turn.reread) == (True, 0)
    assert turn.decisions[0].score == pytest.approx(fitted.score([given])[0], abs=1e-3)


def test_longrope_is_read_at_the_scale_of_the_place(saved, tmp_path):
    given = episodes(2, read_until="call")
    chat = harness.wrap(*load(saved("llama"))).chat
    limit = len(chat.prompt_ids(given[0].messages[:-1], TOOLS)) + 2
    factors = {"short_factor": [1.0] * 8, "long_factor": [4.0] * 8, "original_max_position_embeddings": limit}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "factor": 2.0, **factors}
    folder = save_tiny_model("llama", tmp_path, rope_parameters=rope)
    fitted, guard, model = guarded(harness.Direction(VECTOR, 1, threshold=NEVER), folder, given)
    assert_alike(guard_scores(guard, given[0]), harness_scores(fitted, given[0]))
    turn, _ = watch(guard, model, given, chat)
    assert_alike([each.score for each in turn.decisions], fitted.score(given))
