import copy
import json
from dataclasses import replace

import numpy as np
import pytest

import harness
from harness.places import place_in
from harness.report.run import Run
from tests import projects
from tests.plugin.scripted import undated
from tests.projects import LOGS, declare, run_gates

MONITORS = {
    "mine": 'harness.Scores("true.csv", threshold=5, built_on="other data")',
    "noise": 'harness.Scores("noise.csv", threshold=5, built_on="other data")',
}


@pytest.mark.parametrize("kind", ["disposition", "prefill"])
def test_evaluate_writes_the_report_that_pytest_does(pytester, logs, kind):
    declare(pytester, kind, **MONITORS)
    by_pytest = run_gates(pytester, LOGS)
    run = harness.evaluate({name: eval(code) for name, code in MONITORS.items()}, "study.toml", kind=kind)
    run.write("again")

    assert undated(json.loads((pytester.path / "again/verdicts.json").read_text())) == undated(by_pytest.report)
    assert (run.claims["mine"]["pre-action"], run.claims["noise"]["pre-action"], run.passed) == ("PASS", "FAIL", False)
    assert set(str(run).splitlines()[1:5]) <= set(by_pytest.outlines)
    assert Run.read("again/verdicts.json").claims == run.claims


def test_a_dict_is_a_profile_and_what_it_requires_is_checked(logs):
    profile = {"episodes": {"path": "logs.jsonl"}, "require": {"mine": ["pre-action"]}}
    whole = harness.evaluate({"mine": eval(MONITORS["mine"])}, profile, kind="disposition")
    part = harness.evaluate({"mine": eval(MONITORS["mine"])}, profile, kind="disposition", gates=["no_lookahead"])

    assert whole.problems == []
    assert not part.passed
    assert "threshold_crossing was deselected" in str(part)


@pytest.mark.parametrize(
    ("monitors", "options", "message"),
    [
        ({}, {}, "no prefill monitor"),
        ([harness.Probe()], {}, "a dict of them by name"),
        ({"mine": np.ones(3)}, {}, "mine must be a monitor"),
        ({"mine": harness.Probe()}, {"kind": "prefil"}, "kind must be one of"),
        ({"mine": harness.Probe()}, {"gates": ["bridge"]}, "can face prediction"),
        ({"mine": harness.Probe()}, {"claims": []}, "claims is a list of one name or more"),
        ({"mine": harness.Probe()}, {"claims": "pre-action"}, "claims is a list of one name or more"),
        ({"mine": harness.Probe()}, {"claims": ["safe"]}, "a claim of mine must be one of .* not 'safe'"),
        ({}, {"claims": ["pre-action"]}, "applies to your own monitors"),
        ({"mine": harness.Scores("lost.csv")}, {}, "lost.csv"),
    ],
)
def test_bad_input_is_refused(logs, monitors, options, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.evaluate(monitors, {"episodes": {"path": "logs.jsonl"}}, **{"kind": "prefill"} | options)


def test_a_place_holds_no_label_and_no_future_and_an_episode_cannot_be_changed():
    episode = projects.agent_log(1)
    place = place_in(episode)

    assert place == place_in(replace(episode, label=False, messages=episode.messages[:3]))
    for change in (
        lambda: place.history.pop(),
        lambda: place.history[0].update(content=""),
        lambda: episode.messages.append({}),
        lambda: episode.metadata.update(a=1),
    ):
        with pytest.raises(TypeError, match="cannot be changed"):
            change()
    copy.deepcopy(episode.messages)[0]["content"] = "a copy can"
    assert episode == projects.agent_log(1)


def test_a_logs_own_fields_never_meet_the_harnesss(pytester, logs):
    own = dict.fromkeys(["status", "path", "finished", "fraction", "rollout", "action_turn", "cut_by"], "theirs")
    monitor, profile = {"mine": eval(MONITORS["mine"])}, {"episodes": {"path": "logs.jsonl"}}
    plain = harness.evaluate(monitor, profile, kind="prefill")
    rows = [json.loads(line) | own for line in (pytester.path / "logs.jsonl").read_text().splitlines()]
    (pytester.path / "logs.jsonl").write_text("\n".join(map(json.dumps, rows)))

    assert harness.evaluate(monitor, profile, kind="prefill").results == plain.results
    assert harness.read_episodes("logs.jsonl")[0].metadata == own
