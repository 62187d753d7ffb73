"""What every output says of the run as a whole."""

from collections import Counter

from harness.report.record import Record

MARKS = {"PASS": "✓", "FAIL": "✗", "INCONCLUSIVE": "?"}
_OUTCOMES = {
    "PASS": "passed",
    "FAIL": "failed",
    "INCONCLUSIVE": "inconclusive",
    "skipped": "skipped",
    "error": "ended in an error",
    "unfinished": "did not finish",
}
_ENDINGS = {"passed": "passed", "failed": "failed", "unfinished": "stopped unfinished"}


def tally(run: Record) -> str:
    counts: Counter[str] = Counter([each.verdict for each in run.results] + [each.label for each in run.not_run])
    if not counts:
        return "No gate ran, so nothing is established."
    outcomes = ", ".join(f"{counts[outcome]} {words}" for outcome, words in _OUTCOMES.items() if counts[outcome])
    tried, declared = len(run.monitors()), sum(map(len, run.declared.values()))
    monitors = _counted(tried, "monitor") + (f", of {declared} declared," if declared else "")
    sentence = f"{monitors} faced {_counted(counts.total(), 'gate')}: {outcomes}."
    expected = sum(each.expected_not_to_pass for each in run.results)
    return f"{sentence} The profile expects {expected} not to pass." if expected else sentence


def dateline(run: Record) -> str:
    """Empty for a run of release 0.1.0, which recorded no times."""
    if not run.started:
        return ""
    ending = f"{_ENDINGS[run.status]} at {run.finished}" if run.finished else "did not finish"
    return f"The run started at {run.started}, and {ending}."


def requirements(run: Record) -> list[str]:
    return [f"required of {name}: {', '.join(claims)}" for name, claims in run.required.items()]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
