"""What the page and the summary both say first."""

from collections import Counter

from harness.report.record import Record

MARKS = {"PASS": "✓", "FAIL": "✗", "INCONCLUSIVE": "?"}
_OUTCOMES = {
    "PASS": "passed",
    "FAIL": "failed",
    "INCONCLUSIVE": "inconclusive",
    "skipped": "skipped",
    "error": "ended in an error",
}


def tally(run: Record) -> str:
    counts: Counter[str] = Counter([each.verdict for each in run.results] + [each.status for each in run.not_run])
    if not counts:
        return "No gate ran, so nothing is established."
    outcomes = ", ".join(f"{counts[outcome]} {words}" for outcome, words in _OUTCOMES.items() if counts[outcome])
    sentence = f"{_counted(len(run.monitors()), 'monitor')} faced {_counted(counts.total(), 'gate')}: {outcomes}."
    expected = sum(each.expected_not_to_pass for each in run.results)
    return f"{sentence} The profile expects {expected} not to pass." if expected else sentence


def surprises(run: Record) -> list[str]:
    """A sentence for each monitor with a failing test: a verdict other than the profile expects, or an error."""
    sentences = []
    for monitor in run.monitors():
        clauses = [
            f"{each.gate} is {each.verdict}" + (" but was expected not to pass" * each.expected_not_to_pass)
            for each in monitor.results
            if each.surprises
        ]
        clauses += [f"{each.gate} ended in an error" for each in monitor.not_run if each.status == "error"]
        if clauses:
            sentences.append(f"{monitor.name}: {'; '.join(clauses)}")
    return sentences


def caveats_of(run: Record) -> list[str]:
    return [caveat for _, caveat in sorted(run.provenance.get("caveats", {}).items())]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
