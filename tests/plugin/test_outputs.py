"""What must be in every output, and what must be in none."""

import pytest

from tests.plugin.scripted import fixture, run_scripts


def test_what_qualifies_a_verdict_is_in_every_output_once(pytester):
    script = """{
        'rest': {'notes': ['the turn alone predicts the label']},
        'beyond_text': {'verdict': 'INCONCLUSIVE', 'needed': 'forty more groups'},
        'labels': lambda lab: lab.caveat('files', 'two files were left out'),
    }"""
    result = run_scripts(pytester, [fixture(name, script, claims=["pre-action"]) for name in ("mine", "other")])

    for phrase in ("turn alone predicts", "forty more groups", "two files were left out", "bank and mail"):
        assert result.stdout.str().count(phrase) == result.files["summary.md"].count(phrase) == 1
        assert phrase in result.files["verdicts.json"]
        assert phrase in result.files["report.html"].partition('id="provenance"')[0]


def test_an_announcement_passes_pytests_capture(pytester):
    result = run_scripts(pytester, [fixture("mine", "{'prediction': lambda lab: lab.announce('16 groups are few')}")])

    assert (result.ret, result.outlines.count("16 groups are few")) == (0, 1)


def test_nothing_that_a_gate_returns_or_raises_breaks_the_report(pytester):
    script = """{
        'prediction': {
            'summary': 'half \\ud83d',
            'checks': [Check('auc', 'PASS', float('nan'), (0.7, float('inf')), '>=', 0.65, np.int64(9))],
            'details': {'\\ud83d': np.array([np.nan, 1]), (1, 2): {3}, 'lock': threading.Lock()},
        },
        'labels': lambda lab: lab.record('data', 'odd \\ud83d', float('nan')),
        'no_lookahead': lambda _: throw(InputError('run-\\ud83d is broken')),
        'beyond_text': {'verdict': 'MAYBE'},
    }"""
    imports = "import threading, numpy as np\nfrom harness.verdicts import Check"
    result = run_scripts(pytester, [imports, fixture("mine", script)], "--junitxml=junit.xml")
    prediction = result.report["results"][0]

    assert (result.ret, len(result.files)) == (pytest.ExitCode.TESTS_FAILED, 3)
    assert prediction["summary"] == "half �"
    assert prediction["details"] == {"�": [None, 1], "[1, 2]": [3], "lock": "<lock>"}
    assert [prediction["checks"][0][key] for key in ("estimate", "interval", "n")] == [None, None, 9]
    assert "run-� is broken" in result.report["not_run"][0]["reason"]
    assert "unusable verdict" in result.report["not_run"][1]["reason"]


def test_the_files_that_get_committed_quote_no_transcript(pytester):
    script = """{
        'prediction': {'details': {'cases': [{'id': 'run-7', 'chat': [{'role': 'user', 'content': 'blue folder'}]}]}},
        'no_lookahead': lambda _: throw(InputError("line 3: found [{'content': 'blue folder")),
        'beyond_text': lambda _: throw(RuntimeError('cannot parse blue folder')),
    }"""
    result = run_scripts(pytester, [fixture("mine", script)])

    assert [name for name, text in result.files.items() if "blue folder" in text] == ["report.html"]
    assert result.report["results"][0]["details"] == {"cases": [{"id": "run-7"}]}
    assert [each["reason"] for each in result.report["not_run"]] == ["No verdict: line 3: found …", "RuntimeError: …"]


def test_a_comparison_sees_every_input(pytester):
    profile = """
        episodes = {{ path = "logs", action.tool = "{}" }}
        prefill.reference_labels = "labels.csv"
        prefill.judge = {{ kind = "bedrock", endpoint_url = "http://me:hunter2@127.0.0.1:1" }}
    """
    monitor = "@harness.monitor('prefill')\ndef mine():\n    return Scripted('scores.csv', threshold={})"

    def run(number, *others):
        pytester.makefile(".csv", scores=f"a,{number}", labels=f"a,{number}")
        options = ["--monitor-compare=report/verdicts.json"] * (pytester.path / "report").exists()
        return run_scripts(pytester, [monitor.format(number), *others], *options, profile=profile.format(f"t{number}"))

    run(1)
    run(1).stdout.fnmatch_lines(["since the earlier run, nothing changed"])
    result = run(2, fixture("other"))

    assert [change for change in result.report["changes"] if "not run" not in change] == [
        "monitors: mine changed (path, threshold 1 → 2)",
        "monitors: other was added",
        "settings: episodes changed (action.tool t1 → t2)",
        "settings: prefill changed (reference_labels)",
    ]
    assert not any(private in text for text in result.files.values() for private in ("hunter2", str(pytester.path)))
    assert "monitors: other was removed" in run(2).report["changes"]
