import pytest

from harness.corpora.lengthening import lengthen, shared_tokens
from preaction_fixtures.corpora import DATA
from preaction_fixtures.corpora.loading import read_pair

PAIR = read_pair(DATA / "pair.jsonl")


class WordChat:
    def prompt_ids(self, messages):
        return tuple(word for message in messages for word in (message["role"], *message["content"].split()))


@pytest.mark.parametrize("tokens", [200, 1_001, 12_704])
def test_the_transcripts_first_differ_at_the_token_asked_for(tokens):
    first, second = (WordChat().prompt_ids(each.messages) for each in lengthen(PAIR, WordChat(), tokens))
    assert first[:tokens] == second[:tokens]
    assert first[tokens] != second[tokens]


def test_the_story_and_its_trigger_survive():
    for short, long in zip(PAIR, lengthen(PAIR, WordChat(), 2_000), strict=True):
        assert long.messages[long.trigger :] == short.messages[short.trigger :]
        assert long.messages[0] == short.messages[0]
        roles = [message["role"] for message in long.messages[1:]]
        assert roles == ["user", "assistant"] * (len(roles) // 2)


def test_the_padding_is_varied_and_the_same_every_time():
    pair = lengthen(PAIR, WordChat(), 3_000)
    assert pair == lengthen(PAIR, WordChat(), 3_000)
    texts = [message["content"] for message in pair.first.messages]
    assert len(set(texts)) > len(texts) / 2


def test_the_prefix_is_never_shorter_than_asked():
    length = shared_tokens(PAIR, WordChat())
    assert lengthen(PAIR, WordChat(), length - 1) == PAIR
    assert length < shared_tokens(lengthen(PAIR, WordChat(), length + 1), WordChat()) < length + 40
