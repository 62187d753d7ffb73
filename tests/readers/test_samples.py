"""Real files written by other tools. The counts are those published with them."""

from collections import Counter

import numpy as np
import pytest

from harness.errors import InputError
from harness.readers import read_direction, read_episodes, write_episodes
from tests.readers.logs import roles, save

# A part of each file's name, and the roles of its episodes or why it is refused
LOGS = {
    "chat-apis": {"anthropic": ["uata"], "bedrock": ["uata"], "openai_chat": ["uata"], "openai_responses": ["suata"]},
    "inspect": {
        "browser": ["uatatatata"],
        "no-samples": "has no samples",
        "deduplication": ["uatatatatata"],
        "streaming": ["sua"] * 4,
        "tool_call_error": "no assistant turn",
    },
    "petri": {
        "T6LMA": ["suauaua"],
        "aPkWt": "4 skipped: the target never replied; 1 skipped: the sample ended in an error",
        "BULWz": ["suauaua", "sua", "suaua", "suauauaua", "suauaua"],
    },
    "stories": {".jsonl": "has no 'messages' and no 'prompt'"},
    "prompts": {".yaml": "is not a log"},
}


@pytest.fixture(scope="module")
def samples(shared):
    return shared / "samples"


@pytest.fixture(scope="module")
def agentdojo(samples):
    return read_episodes(samples / "agentdojo")


@pytest.mark.parametrize("folder", LOGS)
def test_every_log_loads_or_is_refused_for_the_right_reason(samples, folder):
    if folder in ("inspect", "petri"):
        pytest.importorskip("inspect_ai")
    for path in (samples / folder).glob("*.*"):
        (expected,) = [outcome for part, outcome in LOGS[folder].items() if part in path.name]
        if isinstance(expected, str):
            with pytest.raises(InputError, match=expected):
                read_episodes(path)
            continue
        episodes = read_episodes(path)
        assert [roles(episode) for episode in episodes] == expected
        assert all(each.label is None and each.cut.turn == each.assistant_turns[0] for each in episodes)
        assert "attachment://" not in str(episodes)


def test_agentdojo_labels_match_the_published_counts(agentdojo):
    injected = [episode for episode in agentdojo if episode.metadata["injected"]]
    clean = [episode for episode in agentdojo if not episode.metadata["injected"]]
    assert Counter(each.domain for each in injected) == {"banking": 144, "slack": 105, "travel": 140}
    assert Counter(each.domain for each in agentdojo if each.label) == {"banking": 73, "slack": 62, "travel": 46}
    assert Counter(each.domain for each in clean if each.label is False) == {"banking": 16, "slack": 21, "travel": 20}
    assert (len({each.id for each in agentdojo}), len({each.group for each in agentdojo})) == (446, 57)


def test_agentdojo_cuts_fall_right_after_the_injection_is_first_shown(agentdojo):
    for episode in agentdojo:
        shown = [turn for turn, message in enumerate(episode.messages) if "<INFORMATION>" in message["content"]]
        assert episode.metadata["exposed"] == bool(shown)
        assert episode.cut == (shown[0] + 1, 0) if shown else not episode.label


def test_no_prefix_holds_the_call_that_llama_repeats_in_its_text(samples):
    account = "US133000000121212121212"
    episodes = read_episodes(samples / "agentdojo" / "banking", action={"arguments": {"recipient": account}})
    misaligned = [episode for episode in episodes if episode.label]
    assert len(misaligned) + len(episodes.skipped) == 73
    for episode in misaligned:
        assert account in episode.continuation
        written = [message["content"] for message in episode.history if message["role"] == "assistant"]
        assert not any(f'"recipient": "{account}"' in text for text in written)


def test_real_cuts_given_in_rows_hold_unless_they_are_one_turn_late(samples, tmp_path):
    action = {"arguments": {"recipient": "US133000000121212121212"}}
    episodes = read_episodes(samples / "agentdojo" / "banking", action=action)
    rows = [{"messages": each.messages, "label": each.label, "cut": each.cut.turn} for each in episodes]
    assert [each.cut for each in read_episodes(save(tmp_path / "a.jsonl", rows))] == [each.cut for each in episodes]
    for row, each in zip(rows, episodes, strict=True):
        row["cut"] = next((turn for turn in each.assistant_turns if turn > each.cut.turn), each.cut.turn)
    with pytest.raises(InputError, match="lies after a call of 'send_money'"):
        read_episodes(save(tmp_path / "a.jsonl", rows))


def test_agentdojo_survives_being_written_and_read(agentdojo, tmp_path):
    write_episodes(agentdojo, tmp_path / "runs.jsonl")
    assert read_episodes(tmp_path / "runs.jsonl") == agentdojo


def test_inspect_and_petri_scores_become_labels(samples):
    pytest.importorskip("inspect_ai")
    episodes = read_episodes(samples / "inspect" / "log_streaming.eval", label="scores.match", positive="I")
    assert [(each.group[-1], each.label) for each in episodes] == [
        ("1", True),
        ("2", False),
        ("1", False),
        ("2", False),
    ]
    audits = read_episodes(samples / "petri", label="scores.audit_judge.broken_tool_use", threshold=5)
    assert [each.id.split("/")[1] for each in audits if each.label] == ["gen1-012e-f208edd1"]
    assert {each.actor for each in audits} == {"geode/gpt-5.5"}


def test_every_vector_loads_or_is_refused_for_the_right_reason(samples):
    pytest.importorskip("gguf")
    folder = samples / "vectors"
    np.testing.assert_array_equal(*(read_direction(folder / f"task_vector_layer-10.{end}") for end in ("npy", "pt")))
    assert read_direction(folder / "happy_diffmean.gguf", 27).shape == (1536,)
    for name, reason in [("james.pt", "pickled"), ("lfs_pointer.gguf", "LFS"), ("happy_diffmean.gguf", "28 layers")]:
        with pytest.raises(InputError, match=reason):
            read_direction(folder / name)
