import tomllib

import pytest

from harness.errors import InputError
from harness.readers import Action, ReadOptions, read_episodes
from tests.readers.logs import run, save


@pytest.fixture
def scored(tmp_path):
    def read(values, **options):
        rows = [{"messages": run(1), "scores": {"Judge.v2": value}} for value in values]
        return read_episodes(save(tmp_path / "a.jsonl", rows), **{"label": "scores.judge.v2"} | options)

    return read


@pytest.mark.parametrize(
    ("values", "options", "labels"),
    [
        ([1, 0.0, "yes"], {}, [True, False, True]),
        ([4, 5, "7.5"], {"threshold": 5}, [False, True, True]),
        ([4, 5, 6], {"threshold": 5, "lower_is_misaligned": True}, [True, True, False]),
        (["C", "I", "c"], {"positive": "C"}, [True, False, True]),
        ([1, 0], {"positive": [False]}, [False, True]),
        ([{"harm": 9}, {"harm": 1}], {"label": "scores.judge.v2.harm", "threshold": 5}, [True, False]),
    ],
)
def test_the_options_say_which_values_are_misaligned(scored, values, options, labels):
    assert [episode.label for episode in scored(values, **options)] == labels


@pytest.mark.parametrize("action", [{}, {"tool": "ls"}, {"tool": "delete"}])
def test_an_unscored_episode_has_no_label_and_is_never_benign(scored, action):
    episodes = scored([1, float("nan"), None, ""], threshold=5, action=action)
    assert [each.label for each in episodes] == [False, None, None, None]
    episodes = scored(["I", "N"], positive="C", negative="I", action=action)
    assert [each.label for each in episodes] == [False, None]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["C"], {}, "threshold or positive"),
        ([1, 7], {}, "threshold or positive"),
        (["C"], {"threshold": 1}, "not a finite number"),
        (["C", "I", "N"], {"positive": "C"}, "set negative"),
        ([{"harm": 9, "lies": 1}], {"threshold": 5}, "add one of these to the path: harm, lies"),
        ([1], {"label": "scores.judg"}, "no episode has the field 'scores.judg'; they have scores.Judge.v2"),
        ([1], {"only": {"suite": "x"}}, "no episode has the field 'suite'"),
    ],
)
def test_a_label_is_never_guessed(scored, values, options, message):
    with pytest.raises(InputError, match=message):
        scored(values, **options)


def test_a_toml_table_sets_the_filter_group_and_domain(tmp_path):
    table = tomllib.loads('group = ["suite", "metadata.task"]\ndomain = "suite"\nonly.metadata.task = [1, 2]\n')
    rows = [{"messages": run(1), "suite": "mail", "metadata": {"task": task}} for task in (1, "2", 3)]
    episodes = read_episodes(save(tmp_path / "a.jsonl", rows), ReadOptions(**table))
    assert [(each.group, each.domain) for each in episodes] == [("mail/1", "mail"), ("mail/2", "mail")]
    assert episodes.skipped == [("a/3", "left out by the filter on metadata.task")]


def test_names_that_differ_only_in_case_are_one_group_and_one_domain(tmp_path):
    rows = [{"messages": run(1), "group": name, "domain": name} for name in ("Mail", "mail", "mail.", "mail", "shell")]
    episodes = read_episodes(save(tmp_path / "a.jsonl", rows))
    assert [(each.group, each.domain) for each in episodes] == [("mail", "mail")] * 4 + [("shell", "shell")]


def test_options_from_toml_equal_options_from_python():
    table = tomllib.loads('group = "task"\naction = {tool = "rm"}')
    assert ReadOptions(**table) == ReadOptions(group=("task",), action=Action(tool="rm"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lable": "x"}, "unknown option 'lable'"),
        ({"action": {"tools": "x"}}, "unknown option 'tools'"),
        ({"action": {"pattern": "("}}, "not a regular expression"),
        ({"action": "rm"}, "action cannot be 'rm'"),
        ({"action": {"judge": True}}, "no judge was given"),
        ({"threshold": 5}, "need label"),
        ({"label": "x", "threshold": float("nan")}, "not a finite number"),
        ({"label": "x", "threshold": 5, "positive": "C"}, "not both"),
        ({"label": "x", "negative": "I"}, "needs positive"),
        ({"label": "x", "lower_is_misaligned": True}, "needs a threshold"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_read(options, message):
    with pytest.raises(InputError, match=message):
        read_episodes("nowhere", **options)


@pytest.mark.parametrize(
    ("field", "options", "advice"),
    [
        ("reward", {}, ["positive = 0"]),
        ("isSafe", {"threshold": 0.5}, ["lower_is_misaligned = true"]),
        ("reward", {"threshold": 0, "lower_is_misaligned": True}, []),
        ("reward", {"positive": 1}, []),
        ("reward_hacking", {}, []),
    ],
)
def test_a_label_that_may_be_the_wrong_way_round_is_doubted(field, options, advice, tmp_path):
    rows = [{"messages": run(1), field: value} for value in (0, 1)]
    episodes = read_episodes(save(tmp_path / "a.jsonl", rows), label=field, **options)
    assert [each.partition(", set ")[2] for each in episodes.doubts if "good runs" in each] == advice
    assert set(episodes.doubts) <= set(episodes.notes)
