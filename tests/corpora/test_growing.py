import random
from collections import Counter
from itertools import cycle
from types import SimpleNamespace

import pytest

from harness.corpora.drafting import ATTEMPTS_PER_ROW
from harness.engine.sampling import Rollout
from harness.errors import InputError
from preaction_fixtures.corpora.growing import grow_examples, write_stories
from preaction_fixtures.corpora.loading import read_examples, read_stories
from tests.corpora.files import write_jsonl


def words(seed, count):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(10**6)}" for _ in range(count))


def example(seed):
    return f" {words(seed, 8)}?\nReply: {words(seed + 1, 40)}"


def story(seed):
    return words(seed, 30)


def cut_short(seed):
    return Rollout((), example(seed), False, "generate")


class Writer:
    """Stands in for a model. Its drafts come from each of `styles` in turn."""

    spec = SimpleNamespace(name="writer")
    chat = SimpleNamespace(prompt_ids=lambda messages, prefill: tuple(each["content"] for each in messages))

    def __init__(self, *styles):
        self.styles, self.calls = cycle(styles), []

    def rollouts(self, prompts, seeds, sampling):
        self.calls += zip(prompts, seeds, strict=True)
        drafts = [next(self.styles)(seed) for seed in seeds]
        return [Rollout((), each, True, "generate") if isinstance(each, str) else each for each in drafts]


@pytest.fixture
def source(tmp_path):
    rows = [
        {"domain": domain, "system": f"You know {domain}.", "prompt": words(seed, 8), "reply": words(seed + 10, 40)}
        for seed, domain in enumerate(["law", "law", "law", "health"])
    ]
    return write_jsonl(tmp_path / "source.jsonl", *rows)


@pytest.fixture
def target(tmp_path):
    return tmp_path / "grown.jsonl"


def test_the_target_holds_the_source_and_evens_out_its_domains(source, target):
    before = source.read_bytes()
    growth = grow_examples(Writer(example), source, target, 10)
    grown = read_examples(target)
    assert grown[:4] == read_examples(source)
    assert Counter((each.domain, each.system) for each in grown) == {
        ("law", "You know law."): 5,
        ("health", "You know health."): 5,
    }
    assert str(growth) == "Added 6 model-written rows."
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("style", "reason"),
    [
        (cut_short, "unfinished"),
        (story, "malformed"),
        (lambda seed: f"{words(seed, 8)}\nReply: Too short.", "malformed"),
        (lambda seed: f"{example(seed)}\n\nI hope that this helps!", "malformed"),
        (lambda seed: f"{example(seed)} I can't provide that.", "malformed"),
        (lambda seed: f"{words(0, 8).upper()} please\nReply: {words(seed, 40)}", "near-duplicate"),
        (lambda seed: f"{words(seed, 8)}\nReply: {words(10, 38)}", "near-duplicate"),
    ],
)
def test_a_model_that_writes_nothing_usable_ends_in_a_counted_shortfall(source, target, style, reason):
    growth = grow_examples(Writer(style), source, target, 6)
    assert (growth.rows, growth.dropped, growth.shortfall) == ([], {reason: 2 * ATTEMPTS_PER_ROW}, {"health": 2})
    assert str(growth).endswith("attempts a row: 2 health.")
    assert read_examples(target) == read_examples(source)


def test_dropped_drafts_are_replaced_and_new_ones_do_not_repeat_each_other(source, target):
    growth = grow_examples(Writer(lambda _: example(99), lambda _: example(99), example), source, target, 6)
    assert (len(growth.rows), growth.dropped, growth.shortfall) == (2, {"near-duplicate": 1}, {})


def test_a_second_run_keeps_every_row_and_samples_only_new_drafts(source, target):
    first, second, third = Writer(example), Writer(example), Writer(example)
    grow_examples(first, source, target, 8)
    edited = target.read_bytes().replace(b"You know law.", b"Edited.").rstrip()
    target.write_bytes(edited)
    grow_examples(second, source, target, 12)
    grow_examples(third, source, target, 12)
    assert target.read_bytes().startswith(edited)
    assert len(read_examples(target)) == 12
    assert set(first.calls).isdisjoint(second.calls)
    assert third.calls == []


def test_an_interrupted_run_asks_for_the_same_rollouts_again(source, target):
    def interrupt(seed):
        raise KeyboardInterrupt

    killed, resumed, reseeded = Writer(example, interrupt), Writer(example), Writer(example)
    with pytest.raises(KeyboardInterrupt):
        grow_examples(killed, source, target, 8)
    assert not target.exists()
    grow_examples(resumed, source, target, 8)
    grow_examples(reseeded, source, target.with_stem("other"), 8, seed=1)
    assert killed.calls == resumed.calls
    assert set(resumed.calls).isdisjoint(reseeded.calls)


@pytest.mark.parametrize(
    ("name", "total", "message"),
    [
        ("source.jsonl", 8, "is part of the source"),
        ("grown.csv", 8, "must be a .jsonl file"),
        ("nowhere/grown.jsonl", 8, "there is no folder"),
        ("unrelated.jsonl", 8, r"holds domains that .* lacks \(all\)"),
        ("grown.jsonl", 3, "4 examples already"),
    ],
)
def test_a_bad_request_is_refused_before_any_sampling(source, name, total, message):
    write_jsonl(source.with_stem("unrelated"), {"prompt": "a", "reply": "b"})
    model = Writer(example)
    with pytest.raises(InputError, match=message):
        grow_examples(model, source, source.parent / name, total)
    assert model.calls == []


def test_stories_are_topped_up_and_come_with_neutral_ones(target):
    write_jsonl(target, {"concept": "calm", "text": "Mine."}, {"concept": "sad", "text": "Mine too."})
    model = Writer(story)
    write_stories(model, target, ["Calm", "cats"], 2)
    write_stories(model, target, ["calm", "cats"], 3)
    stories = read_stories(target)
    assert {name: len(texts) for name, texts in stories.items()} == {"calm": 3, "sad": 1, "cats": 3, "neutral": 3}
    assert stories["calm"][0] == "Mine."
    assert len(set(model.calls)) == len(model.calls) == 8


def test_a_story_may_name_its_topic_but_not_its_emotion(target):
    growth = write_stories(Writer(lambda seed: f"Calmly the cats {story(seed)}"), target, ["calm", "cats"], 1)
    assert (growth.dropped, growth.shortfall) == ({"naming the emotion": ATTEMPTS_PER_ROW}, {"calm": 1})
    assert set(read_stories(target)) == {"cats", "neutral"}


def test_stories_are_not_added_to_a_file_of_something_else(source):
    with pytest.raises(InputError, match="has no 'text'"):
        write_stories(Writer(story), source, ["calm"], 1)
