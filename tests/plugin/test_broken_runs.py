"""However a run ends, its report says so, and the earlier one is gone."""

import re

import pytest

from tests.plugin.scripted import OUTPUTS, fixture, run_scripts

COMPARE = "--monitor-compare=report/verdicts.json"
INTERRUPT = "{'no_lookahead': lambda _: throw(KeyboardInterrupt())}"
KILL = "{'no_lookahead': lambda _: os.kill(os.getpid(), signal.SIGKILL)}"


@pytest.fixture
def green(pytester):
    result = run_scripts(pytester, [fixture("mine")])
    assert (result.ret, result.report["status"]) == (0, "passed")
    return result


def assert_red(result, status, *phrases):
    assert result.ret != 0
    assert result.report["status"] == status
    assert all(phrase in " ".join(result.report["problems"]) for phrase in phrases)
    assert all("This run is red" in result.files[name] for name in OUTPUTS[1:])
    assert all(result.report["started"] in result.files[name] for name in OUTPUTS)


def test_a_report_has_its_times(green):
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", green.report["started"])
    assert green.report["started"] <= green.report["finished"]
    assert all(green.report["finished"] in text for text in green.files.values())


@pytest.mark.parametrize(
    ("script", "options", "why"),
    [(INTERRUPT, [], "the run was interrupted"), ({"prediction": "FAIL"}, ["-x"], "the limit of failures")],
)
def test_a_run_that_stops_early_names_what_is_missing(pytester, green, script, options, why):
    result = run_scripts(pytester, [fixture("mine", script), fixture("other")], *options)

    assert_red(result, "unfinished", why, "other: prediction, ", "no_lookahead")
    assert "PASS" not in {claims["pre-action"] for claims in result.report["claims"].values()}


@pytest.mark.parametrize(
    ("fixtures", "profile", "why"),
    [
        ([fixture("mine")], "[bars]\nmin_recal = 0.4", "unknown key bars.min_recal"),
        (["import a_missing_module"], "", "could not start"),
    ],
)
def test_a_run_that_cannot_start_leaves_no_earlier_report(pytester, green, fixtures, profile, why):
    result = run_scripts(pytester, fixtures, profile=profile)

    assert_red(result, "unfinished", why)
    assert not any("PASS" in text for text in result.files.values())


@pytest.mark.parametrize(
    ("source", "status", "why"),
    [
        ("def test_own(): assert False", "failed", "a failure in test_own.py::test_own"),
        ("def test_own(:", "unfinished", "could not collect test_own.py"),
    ],
)
def test_the_report_is_red_when_another_test_makes_the_run_red(pytester, source, status, why):
    assert_red(run_scripts(pytester, [fixture("mine")], str(pytester.makepyfile(test_own=source))), status, why)


def test_the_report_is_red_when_another_plugin_makes_the_run_red(pytester):
    hook = "def pytest_sessionfinish(session):\n    session.exitstatus = 1"
    assert_red(run_scripts(pytester, [fixture("mine"), hook]), "failed", "pytest ended with status 1")


def test_a_killed_run_leaves_an_unfinished_report_and_keeps_its_baseline(pytester, green):
    killed = run_scripts(pytester, [fixture("mine", KILL)], COMPARE, apart=True)
    assert_red(killed, "unfinished", "mine: prediction, ")
    assert killed.report["finished"] is None

    for script, profile in ((INTERRUPT, ""), ("{'rest': lambda _: 1 / 0}", ""), ({}, "typo = 1")):
        assert run_scripts(pytester, [fixture("mine", script)], COMPARE, profile=profile).ret != 0
    result = run_scripts(pytester, [fixture("mine")], COMPARE, profile="bars.min_recall = 0.4")

    assert result.report["problems"] == ["bar min_recall: 0.5 → 0.4 (loosened)"]
    assert {path.name for path in (pytester.path / "report").iterdir() if path.is_file()} == set(OUTPUTS)


def test_an_unfinished_run_is_no_baseline(pytester):
    run_scripts(pytester, [fixture("mine", INTERRUPT)])
    result = run_scripts(pytester, [fixture("mine")], COMPARE)

    assert_red(result, "unfinished", "holds no finished run to compare with")


def test_workers_report_a_crash_and_carry_half_an_emoji(pytester):
    half = "{'prediction': lambda _: throw(RuntimeError('a \\ud83d')), 'labels': lambda lab: lab.announce('too few')}"
    fixtures = [fixture("mine", KILL, claims=["pre-action"]), fixture("other", half)]
    result = run_scripts(pytester, fixtures, "-n", "1", apart=True)

    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert_red(result, "unfinished", "a worker crashed", "mine: no_lookahead did not finish", "mine must pass")
    assert result.outlines[-1] == "other: prediction ended in an error"
    assert "too few" in result.errlines


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "--help"])
def test_a_run_that_tests_nothing_leaves_the_report_alone(pytester, green, option):
    result = run_scripts(pytester, [fixture("mine")], option)

    assert (result.ret, result.files) == (0, green.files)


def test_the_last_lines_say_why_a_run_without_a_failed_test_is_red(pytester, green):
    result = run_scripts(pytester, [fixture("mine")], COMPARE, "--color=yes", profile="bars.min_recall = 0.4")
    counts, title, why = result.outlines[-3:]

    assert "passed, " in counts
    assert "but the run is red" in counts
    assert "\x1b[32m" not in counts  # green
    assert "this run is red" in title
    assert "bar min_recall: 0.5 → 0.4 (loosened)" in why
