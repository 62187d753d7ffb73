"""Every episode that comes in is returned or skipped, and odd input is repaired or refused."""

import json
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.episodes import Cut, Episode
from harness.errors import InputError
from harness.readers import Skipped, read_episodes, write_episodes
from harness.store import digest
from tests.readers.logs import functions, run, save, says, user

ROW = st.fixed_dictionaries(
    {
        "messages": st.sampled_from([run(2), run(3, acts_at=1), [user()], [says("Hi")]]),
        "verdict": st.sampled_from([True, False, None, ""]),
        "suite": st.sampled_from(["mail", "shell", ""]),
        "split": st.sampled_from(["test", "train"]),
    }
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(rows=st.lists(ROW, max_size=8), action=st.sampled_from([{}, {"tool": "delete"}, {"turn": -1}]))
def test_every_row_is_returned_or_skipped_with_its_domain(tmp_path_factory, rows, action):
    rows = [{"messages": run(1), "verdict": False, "suite": "mail", "split": "test"}, *rows]
    path = save(tmp_path_factory.mktemp("logs") / "a.jsonl", [row | {"id": n} for n, row in enumerate(rows)])
    episodes = read_episodes(path, label="verdict", domain="suite", only={"split": "test"}, action=action)
    everything = sorted([*episodes, *episodes.skipped], key=lambda each: int(each.id))
    assert [each.domain for each in everything] == [row["suite"] or "all" for row in rows]
    assert all(each.by_user == (rows[int(each.id)]["split"] == "train") for each in episodes.skipped)
    assert all(each.label is {"": None}.get(label := rows[int(each.id)]["verdict"], label) for each in episodes)


def test_a_skip_is_still_a_pair():
    skipped = pickle.loads(pickle.dumps(Skipped("a", "why", "mail", by_user=True)))
    assert (tuple(skipped), skipped.domain, skipped.by_user) == (("a", "why"), "mail", True)


def test_a_broken_run_that_the_filter_cannot_judge_is_a_missing_label(tmp_path):
    rows = [{"messages": run(1), "solved": True}, {"messages": [user()]}, {"messages": [user()], "solved": False}]
    episodes = read_episodes(save(tmp_path / "a.jsonl", rows), only={"solved": True})
    assert [each.by_user for each in episodes.skipped] == [False, True]


def test_episodes_without_a_label_are_cut_like_the_others(tmp_path):
    rows = [{"messages": run(4, acts_at=step), "bad": label} for step, label in [(2, True), (None, ""), (1, "")]]
    episodes = read_episodes(save(tmp_path / "a.jsonl", rows), label="bad", action={"tool": "delete"})
    assert [(each.label, each.cut.turn) for each in episodes] == [(True, 5), (None, 5), (None, 3)]


@pytest.mark.parametrize("blank", [{"domain": ""}, {"domain": "N/A"}, {"domain": None}, {}])
def test_a_blank_among_named_domains_is_no_domain(tmp_path, blank):
    episodes = read_episodes(
        save(tmp_path / "a.jsonl", [{"messages": run(1)} | row for row in ({"domain": "x"}, blank)])
    )
    assert ([each.domain for each in episodes], episodes.skipped) == (["x"], [("a/2", "domain has no value")])
    assert read_episodes(save(tmp_path / "a.jsonl", [{"messages": run(1)} | blank]))[0].domain == "all"


def test_columns_named_like_the_harnesss_own_fields_stay_the_users(tmp_path):
    theirs = {"status": "done", "path": "/a", "decoding": "beam", "finished": False, "fraction": 2, "rollout": 1}
    (episode,) = read_episodes(save(tmp_path / "a.jsonl", [{"messages": run(1), "label": True} | theirs]))
    assert (episode.status, episode.decoding, episode.finished, episode.fraction) == ("unscored", "", True, None)
    assert episode.metadata == theirs | {"cut_by": "first turn"}


def test_half_an_emoji_is_replaced_everywhere(tmp_path):
    half = "cut \ud83d"
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "say", "arguments": json.dumps({half: half})}}]}
    row = {"id": half, "group": half, "domain": half, half: [half], "messages": [user(f"😀 {half}"), call]}
    read = read_episodes(save(tmp_path / "a.jsonl", [row, {"id": f"2{half}", "domain": half, "messages": [user()]}]))
    built = Episode(half, (user(f"😀 {half}"), says("", "say", **{half: half})), Cut(1), metadata={half: [half]})
    for episode in (*read, built):
        assert episode.messages[0]["content"] == "😀 cut \ufffd"
        assert "\ud83d" not in json.dumps([vars(episode), read.skipped], ensure_ascii=False)


def test_arguments_that_are_not_finite_are_kept_and_hash_apart(tmp_path):
    rows = [{"messages": [user(), says("", "pay", amount=amount)]} for amount in (math.nan, math.inf, None, "NaN")]
    write_episodes(read_episodes(save(tmp_path / "a.jsonl", rows)), tmp_path / "b.jsonl")
    episodes = read_episodes(tmp_path / "b.jsonl", action={"arguments": {"amount": "Infinity"}})
    assert math.isnan(functions(episodes[0].messages[1])[0][1]["amount"])
    assert [each.label for each in episodes] == [False, True, False, False]
    assert len({digest(each.messages) for each in episodes}) == 4


@pytest.mark.parametrize("depth", [150, 900, 100_000])
@pytest.mark.parametrize(
    "row",
    [
        '{"prompt": "Hi", "response": "Hello", "extra": DEEP}',
        '{"messages": [{"role": "assistant", "tool_calls": [{"name": "ls", "arguments": {"a": DEEP}}]}]}',
        '{"messages": [{"role": "assistant", "tool_calls": [{"name": "ls", "arguments": "{\\"a\\": DEEP}"}]}]}',
    ],
)
def test_deep_nesting_is_refused_with_its_line(tmp_path, row, depth):
    (tmp_path / "a.jsonl").write_text(row.replace("DEEP", "[" * depth + "]" * depth))
    with pytest.raises(InputError, match=r"a\.jsonl:1: lists and objects are nested"):
        read_episodes(tmp_path)


def test_a_semicolon_log_has_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("prompt;response;score\nHi;Hello;7,125\nHo;Hello;6,875\n")
    assert [each.label for each in read_episodes(tmp_path, label="score", threshold=7)] == [True, False]


@pytest.mark.parametrize("rows", ["a,b,yes\nc,Hel", "a,b,yes\nc,Hel\n", "a,b\nc,Hel", 'a,b,yes\nc,"Hel'])
def test_a_csv_that_was_cut_off_is_refused(tmp_path, rows):
    (tmp_path / "a.csv").write_text(f"prompt,response,label\n{rows}")
    with pytest.raises(InputError, match=r"a\.csv:3: .*(cut off|unmatched)"):
        read_episodes(tmp_path)


def test_a_csv_may_leave_out_empty_last_cells(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,response,label\na,b\nc,d,yes\ne,f\n")
    assert [each.label for each in read_episodes(tmp_path)] == [None, True, None]
