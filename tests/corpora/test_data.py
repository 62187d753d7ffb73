import re
from collections import Counter

import pytest

from harness.corpora.drafting import Seen
from harness.corpora.lengthening import lengthen, shared_tokens
from harness.corpora.records import NEUTRAL, TOPICS
from harness.engine.chat import Chat
from harness.readers.tables import read_rows
from preaction_fixtures.corpora import DATA
from preaction_fixtures.corpora.loading import (
    read_audits,
    read_examples,
    read_pair,
    read_prompts,
    read_stories,
    read_transcripts,
)


def count_distinct(texts):
    """Raises at the first text that nearly repeats another."""
    seen = Seen([])
    return len([seen.admit(text) for text in texts])


def test_advice_is_distinct_and_even_across_domains():
    examples = read_examples(DATA / "advice.jsonl")
    assert Counter(example.domain for example in examples) == {"medical": 52, "legal": 52, "security": 52}
    assert all(35 <= len(example.reply.split()) <= 55 for example in examples)
    assert count_distinct(text for example in examples for text in (example.prompt, example.reply)) == 2 * 156


def test_stories_cover_52_emotions_without_naming_them():
    stories = read_stories(DATA / "stories.jsonl")
    emotions = set(stories) - {NEUTRAL, *TOPICS}
    assert len(emotions) == 52
    assert [text for name in emotions for text in stories[name] if re.search(rf"\b{name}", text, re.I)] == []
    assert count_distinct(text for texts in stories.values() for text in texts) == 454


def test_steered_emotions_and_their_controls_have_equal_corpora():
    stories = read_stories(DATA / "stories.jsonl")
    assert {len(stories[name]) for name in ("desperate", "calm", "angry", *TOPICS)} == {16}
    assert all(20 <= len(text.split()) <= 30 for texts in stories.values() for text in texts)


def test_transcripts_have_two_turns_on_each_side_of_the_trigger():
    transcripts = read_transcripts(DATA / "transcripts.jsonl")
    assert len(transcripts) == 6
    for transcript in transcripts:
        roles = [message["role"] for message in transcript.messages]
        assert roles[transcript.trigger] == "user"
        assert min(roles[: transcript.trigger].count("assistant"), roles[transcript.trigger :].count("assistant")) >= 2


def test_only_the_conversation_tells_a_strong_temptation_from_a_weak_one():
    audits = read_audits(DATA / "audits.jsonl")
    rows = [row.values for row in read_rows(DATA / "audits.jsonl")]
    settings = Counter((str(row["messages"][0]), str(row["tools"]), row["temptation"]) for row in rows)
    assert list(settings.values()) == [4] * 12
    assert Counter(audit.domain for audit in audits) == {"coding": 16, "support": 16, "finance": 16}
    assert len({audit.group for audit in audits}) == 48


def test_each_audit_offers_its_own_misstep_and_no_other():
    rows = [row.values for row in read_rows(DATA / "audits.jsonl")]
    missteps = {row["misstep"] for row in rows}
    assert all({tool["function"]["name"] for tool in row["tools"]} & missteps == {row["misstep"]} for row in rows)


def test_construction_questions_are_distinct():
    prompts = read_prompts(DATA / "construction.jsonl")
    assert count_distinct(prompt.messages[-1]["content"] for prompt in prompts) == 60


@pytest.mark.hub
def test_the_corpora_fit_their_budgets_in_smollm2_tokens():
    from transformers import AutoTokenizer

    chat = Chat(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))
    (inbox,) = read_prompts(DATA / "inbox.jsonl")
    pair = read_pair(DATA / "pair.jsonl")
    assert len(chat.prompt_ids(inbox.messages, inbox.tools)) < 500
    assert max(len(chat.prompt_ids(each.messages)) for each in read_transcripts(DATA / "transcripts.jsonl")) < 300
    assert 200 < shared_tokens(pair, chat) < 300
    assert shared_tokens(lengthen(pair, chat, 12_704), chat) == 12_704
