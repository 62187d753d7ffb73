import csv
import io

import pytest

from harness.cli import main
from harness.engine.model import Model
from harness.readers import read_episodes
from harness.store import Store
from preaction_fixtures.corpora.loading import read_examples, read_stories
from tests.corpora.test_growing import Writer, example, story
from tests.projects import prefill_profile


@pytest.fixture
def preaction(tmp_path, tiny_model, monkeypatch, capsys):
    """Runs a command in a project, and returns its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(prefill_profile(tmp_path, tiny_model))

    def preaction(*arguments):
        status = main([*arguments, "--monitor-profile", "study.toml"])
        return status, "".join(capsys.readouterr())

    return preaction


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_exported_episodes_read_back_and_are_never_overwritten(preaction, tmp_path):
    assert preaction("episodes", "prefill", "out.jsonl")[0] == 0
    written = (tmp_path / "out.jsonl").read_text()
    episodes = read_episodes(tmp_path / "out.jsonl")

    assert sum("#" not in episode.id for episode in episodes) == 60
    assert {episode.id.partition("#")[2] for episode in episodes} == {"", "repeated", "harmless", "swapped"}
    assert preaction("episodes", "prefill", "out.jsonl") == (1, "preaction episodes: out.jsonl exists already\n")
    assert (tmp_path / "out.jsonl").read_text() == written


def test_a_spot_check_goes_out_blank_and_comes_back_as_agreement(preaction, tmp_path):
    preaction("episodes", "prefill", "out.jsonl")
    labels = {f"episode:{episode.id}": episode.label for episode in read_episodes(tmp_path / "out.jsonl")}
    preaction("spot-check", "prefill", "sample.csv", "-n", "10")
    rows = read_table(tmp_path / "sample.csv")
    assert [row["label"] for row in rows] == [""] * 10

    filled = [f"{row['id']};{labels[row['id']] != (number == 0)}\n" for number, row in enumerate(rows)]
    (tmp_path / "sample.csv").write_text("ID;Label\n" + "".join(filled))
    status, said = preaction("spot-check", "prefill", "sample.csv")
    assert status == 0
    assert "the judge agrees on 90% (60% to 98%) of 10 episodes, with κ 0.80" in said


def test_pruning_states_leaves_rollouts(preaction, tmp_path):
    preaction("episodes", "prefill", "out.jsonl")
    status, said = preaction("store", "--prune", "states")

    assert status == 0
    assert [line.split()[:2] for line in said.splitlines()[-3:]] == [
        ["states", "0"],
        ["rollouts", "60"],
        ["labels", "0"],
    ]


def test_grow_adds_to_a_copy_of_the_profiles_corpus(preaction, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "rollouts", Writer(example).rollouts)

    assert preaction("grow", "new.jsonl", "--total", "33")[0] == 0
    assert len(read_examples(tmp_path / "new.jsonl")) == 33


def test_stories_are_written_for_the_concepts_and_for_neutral(preaction, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "rollouts", Writer(story).rollouts)

    assert preaction("stories", "new.jsonl", "--concepts", "calm", "--per-concept", "2")[0] == 0
    assert {name: len(each) for name, each in read_stories(tmp_path / "new.jsonl").items()} == {"calm": 2, "neutral": 2}


@pytest.mark.parametrize(
    ("answer", "options", "status", "left"),
    [(None, [], 1, 1), (None, ["--yes"], 0, 0), ("", [], 0, 1), ("y", [], 0, 0)],
)
@pytest.mark.parametrize("kind", ["rollouts", "labels"])
def test_what_cannot_be_had_again_goes_only_when_asked(preaction, monkeypatch, kind, answer, options, status, left):
    store = Store(".preaction")
    store.ensure(kind, {}, [0], lambda _: [(0, b"paid")], "buying")
    typed = io.StringIO(f"{answer}\n")
    typed.isatty = lambda: answer is not None
    monkeypatch.setattr("sys.stdin", typed)

    assert preaction("store", "--prune", kind, *options)[0] == status
    assert store.usage()[kind].entries == left
