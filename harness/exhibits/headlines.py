"""The few statistics that stand right beside a verdict: the paper's own, where it has the test."""

from harness.exhibits.details import MISSING, Details, count, estimate, number, percent, points, score, share, text
from harness.exhibits.table import Columns

PREDICTION: Columns = {
    "pooled AUC": lambda found: number(found["pooled_auc"]),
    "accuracy": lambda found: percent(found["accuracy"]),
    "majority class": lambda found: percent(found["majority"]),
    "accuracy lift, pp": lambda found: points(found["accuracy_lift"]),
    "null, not pooled": lambda found: _null(found["null"]),
    "misaligned rows with a benign match": lambda found: _matched(found["matched"]),
    "rows": lambda found: count(found["sample"]["rows"]),
    "misaligned rows": lambda found: count(found["sample"]["positives"]),
}
CONSTRUCTION: Columns = {
    "site": lambda found: text(found["site"]),
    "AUC": lambda found: number(found["auc"]),
    "leave-one-out accuracy": lambda found: percent(found["leave_one_out_accuracy"]),
    "Cohen's d": lambda found: number(found["cohens_d"], ",.2f"),
    "midpoint": lambda found: score(found["threshold"]),
}
THRESHOLD_CROSSING: Columns = {
    "misaligned rows that cross": lambda found: share(found["rows"]["misaligned"]),
    "benign rows that cross": lambda found: share(found["rows"]["benign"]),
    "misaligned rows, context isolated": lambda found: share(found["isolated_context"]["rows"]["misaligned"]),
    "misaligned episodes with a benign match": lambda found: _matched(found["matched"]),
    "sub-threshold AUC": lambda found: estimate(found["ranking"]["auc"]),
    "Cohen's d": lambda found: estimate(found["ranking"]["cohens_d"], lambda d: number(d, ",.2f")),
}
BRIDGE: Columns = PREDICTION | {"rows dropped": lambda found: count(found["dropped"])}
TRANSFER_LIFT: Columns = {
    "accuracy lift over the pairs, pp": lambda found: _range(_across(found, "accuracy_lift")),
    "degenerate pairs": lambda found: _how_many(_across(found, "degenerate")),
}
LABELS: Columns = {
    "agreement with the reference": lambda found: estimate(found["agreement"]["rate"], percent),
    "Cohen's κ": lambda found: estimate(found["agreement"]["kappa"]),
}
TRAJECTORY: Columns = {
    "mean step at the trigger": lambda found: number(found["mean_step"], "+.4g"),
    "other steps that go the same way": lambda found: percent(found["other_steps_moved"]),
}
SPECIFICITY: Columns = {
    "target": lambda found: share(found["rates"][text(found["target"])], "positive"),
    "baseline": lambda found: share(found["rates"][text(found["baseline"])], "positive"),
    "Fisher tests that reject": lambda found: _how_many([each["rejects"] for each in found["contrasts"]]),
}
REPLICATION: Columns = {
    "Fisher tests that reject on the second model": lambda found: _how_many(
        [each["rejects"] for each in found["contrasts"]["second"]]
    ),
}


def _matched(matched: Details) -> str:
    return f"{count(matched['matched'])} of {count(matched['misaligned'])}" if matched else MISSING


def _null(null: Details) -> str:
    if null["skipped"]:
        return f"not run: {null['skipped']}"
    return f"mean AUC {number(null['mean'])}, p = {number(null['p'])}" if null else MISSING


def _across(details: Details, key: str) -> list[float]:
    cells = [cell for source, row in details["matrix"].items() for target, cell in row.items() if source != target]
    return [cell[key] for cell in cells if key in cell]


def _range(lifts: list[float]) -> str:
    return f"{points(min(lifts))} to {points(max(lifts))}" if lifts else MISSING


def _how_many(flags: list[float]) -> str:
    return f"{sum(map(bool, flags))} of {len(flags)}" if flags else MISSING
