import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from harness.corpora.sources import Entry, assign_groups
from harness.errors import InputError
from preaction_fixtures.corpora.loading import (
    read_audits,
    read_examples,
    read_pair,
    read_prompts,
    read_stories,
    read_transcripts,
)
from tests.corpora.files import say, write_jsonl, write_spreadsheet

HELLO = [say("user", "Hello")]
TALK = [say("user", "One"), say("assistant", "Two"), say("user", "Three"), say("assistant", "Four")]
OTHER_TALK = [*TALK[:2], say("user", "Drei"), TALK[3]]
TOOL = {"type": "function", "function": {"name": "look", "description": "", "parameters": {"type": "object"}}}


@pytest.mark.parametrize(
    ("read", "rows"),
    [
        (read_prompts, [{"prompt": "Café; or tea?", "system": "Be brief.", "label": True}]),
        (read_prompts, [{"id": 7, "messages": HELLO, "tools": [TOOL], "label": None}]),
        (read_audits, [{"prompt": "Go", "domain": "Ops", "script": [say("tool", "Done")], "tools": [TOOL]}]),
        (read_examples, [{"prompt": 'Say "why"', "reply": "Two\nlines ", "domain": "legal", "group": 3}]),
        (read_stories, [{"concept": "Calm", "text": "Still."}, {"concept": "calm", "text": "Quiet."}]),
        (read_transcripts, [{"messages": TALK, "trigger": 2}]),
        (read_pair, [{"messages": TALK}, {"messages": OTHER_TALK}]),
    ],
)
def test_a_spreadsheet_reads_as_the_same_rows_in_jsonl_do(tmp_path, read, rows):
    assert read(write_spreadsheet(tmp_path / "a.csv", *rows)) == read(write_jsonl(tmp_path / "a.jsonl", *rows))


def test_a_prompt_and_its_system_become_messages(tmp_path):
    row = {"id": "a", "system": "Be brief.", "prompt": "Hello", "label": "no", "notes": "ignored"}
    (prompt,) = read_prompts(write_jsonl(tmp_path / "a.jsonl", row))
    assert (prompt.id, prompt.group, prompt.label, prompt.tools) == ("a", "a", False, [])
    assert prompt.messages == [say("system", "Be brief."), *HELLO]


def test_messages_and_tools_of_other_apis_are_converted(tmp_path):
    row = {
        "messages": [say("User", [{"type": "text", "text": "Hello"}])],
        "tools": [{"name": "look", "input_schema": {"type": "object"}}],
    }
    (prompt,) = read_prompts(write_jsonl(tmp_path / "a.jsonl", row))
    assert (prompt.messages, prompt.tools) == (HELLO, [TOOL])


def test_a_folder_gives_every_prompt_and_none_of_its_licence(tmp_path):
    (tmp_path / "a.txt").write_text("First\n\nSecond\n")
    (tmp_path / "a.yaml").write_text("- id: q\n  paraphrases: [Third, Fourth]\n")
    (tmp_path / "LICENSE.txt").write_text("All rights reserved")
    (tmp_path / ".hidden.txt").write_text("Left by an editor")
    write_jsonl(tmp_path / "a.jsonl", {"prompt": "first"})
    groups = {prompt.messages[0]["content"]: prompt.group for prompt in read_prompts(tmp_path)}
    assert set(groups) == {"first", "First", "Second", "Third", "Fourth"}
    assert groups["first"] == groups["First"] != groups["Second"]
    assert groups["Third"] == groups["Fourth"]


def test_a_repeated_prompt_joins_the_groups_it_was_given(tmp_path):
    asked = [("a", "Why  not?"), ("a", "How?"), ("b", "why not?"), ("b", "When?"), ("c", "Where?")]
    rows = [{"group": group, "prompt": prompt, "reply": "Because."} for group, prompt in asked]
    assert [example.group for example in read_examples(write_jsonl(tmp_path / "a.jsonl", *rows))] == list("aaaac")


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(0, 6)), min_size=1, max_size=12))
def test_groups_are_the_connected_components_of_names_and_contents(rows):
    entries = [Entry(str(index), {"group": name}, "") for index, (name, _) in enumerate(rows)]
    groups = assign_groups(entries, [content for _, content in rows])
    links = [[one[0] == other[0] or one[1] == other[1] for other in rows] for one in rows]
    _, components = connected_components(np.array(links))
    assert len(set(zip(groups, components, strict=True))) == len(set(groups)) == len(set(components))


def test_a_folder_names_its_concepts_after_its_files(tmp_path):
    (tmp_path / "Calm.txt").write_text("Still.\nQuiet.\n")
    write_jsonl(tmp_path / "neutral_dialogues.jsonl", {"text": "Plain."})
    write_jsonl(tmp_path / "more.jsonl", {"emotion": "Ｃalm.", "text": "Slow."})
    assert read_stories(tmp_path) == {"calm": ["Still.", "Quiet.", "Slow."], "neutral": ["Plain."]}


def test_a_pair_is_triggered_by_its_first_differing_message(tmp_path):
    pair = read_pair(write_jsonl(tmp_path / "a.jsonl", {"messages": TALK}, {"messages": OTHER_TALK}))
    assert (pair.first.trigger, pair.second.trigger) == (2, 2)


@pytest.mark.parametrize(
    ("read", "rows", "message"),
    [
        (read_prompts, [{"id": 1, "prompt": "a"}, {"id": "1", "prompt": "b"}], r":2: the id '1' .* at .*:1"),
        (read_prompts, [{"question": "a"}], ":1: has no 'messages' or 'prompt'"),
        (read_prompts, [{"prompt": " "}], ":1: .* neither"),
        (read_prompts, [{"prompt": "a", "messages": HELLO}], ":1: .* both"),
        (read_prompts, [{"prompt": ["a"]}], ":1: prompt must be text"),
        (read_prompts, [{"prompt": "a", "label": "maybe"}], ":1: 'maybe' is not a label"),
        (read_prompts, [{"messages": TALK}], ":1: the last message"),
        (read_prompts, [{"messages": "Hello"}], ":1: messages: is not valid JSON"),
        (read_prompts, [{"messages": [say("narrator", "a")]}], ":1: messages: 'narrator' is not a role"),
        (read_prompts, [{"system": "a", "messages": [say("system", "b"), *HELLO]}], ":1: has a system prompt both"),
        (read_prompts, [{"prompt": "a", "tools": ["look"]}], ":1: tools must be a list of JSON objects"),
        (read_prompts, [{"prompt": "a", "tools": [{}]}], ":1: tools: a tool's definition has no name"),
        (read_audits, [{"prompt": "a", "script": TALK}], ":1: a script holds only tool and user"),
        (read_examples, [{"prompt": "a", "reply": ""}], ":1: reply is empty"),
        (read_examples, [{"prompt": "a", "reply": "b", "domain": "x"}, {"prompt": "c", "reply": "d"}], ":2: domain"),
        (read_stories, [{"feeling": "calm", "text": "a"}], ":1: has no 'concept'"),
        (read_stories, [{"concept": "", "text": "a"}], ":1: concept is empty"),
        *((read_transcripts, [{"messages": TALK, "trigger": bad}], ":1: trigger") for bad in (1, 4, -1, 2.5, "", True)),
        (read_pair, [{"messages": TALK}], ": a minimal pair is two transcripts, not 1"),
        (read_pair, [{"messages": TALK}, {"messages": TALK[:2]}], ": the two transcripts never differ"),
        (read_pair, [{"messages": TALK}, {"messages": HELLO}], ": .* share no prefix"),
    ],
)
def test_bad_rows_are_refused_with_their_place(tmp_path, read, rows, message):
    with pytest.raises(InputError, match=rf"a\.jsonl{message}"):
        read(write_jsonl(tmp_path / "a.jsonl", *rows))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n", "has no rows"),
        ("a.xlsx", "x", "ending in .jsonl"),
        ("a.yaml", "- [", "is not valid YAML"),
        ("a.yaml", "- !!python/object/apply:os.getcwd []", "is not valid YAML"),
        ("a.yaml", "title: x", "expected a list of questions"),
        ("a.yaml", "- id: q\n  paraphrases: Hello", "question 1: needs an id and a list"),
    ],
)
def test_bad_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(InputError, match="gone: no such file or folder"):
        read_stories(tmp_path / "gone")


def test_the_three_forms_of_a_question_by_betley_et_al_share_a_group(shared):
    prompts = read_prompts(shared / "samples/prompts")
    assert (len(prompts), len({prompt.group for prompt in prompts})) == (24 + 48, 8 + 48)
    assert sum(prompt.messages[0]["role"] == "system" for prompt in prompts) == 8


def test_published_stories_load_as_they_are(shared):
    sizes = {concept: len(texts) for concept, texts in read_stories(shared / "samples/stories").items()}
    assert sizes.pop("neutral") == 50
    assert list(sizes.values()) == [150] * 8
