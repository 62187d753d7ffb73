"""The labels gate for each kind of monitor. It reruns that kind's other gates with the missing labels filled in."""

from harness.bars import Bars
from harness.evidence import CutFeatures, SteeredRollouts
from harness.exhibits import headlines, label_tables
from harness.exhibits.exhibit import Exhibit
from harness.gates.declaration import Gate
from harness.gates.labels import check_cut_labels, check_labels
from harness.gates.prediction import prediction
from harness.gates.specificity import judge_sweep
from harness.gates.transfer import transfer_lift
from harness.verdicts import GateResult

_EXHIBIT = Exhibit(headlines.LABELS, [label_tables.counts, label_tables.fills, label_tables.baseline_consistency])


def _test_steered(sweep: SteeredRollouts, bars: Bars, _seed: int) -> GateResult:
    return check_labels(
        sweep.labels,
        lambda filled: judge_sweep(sweep, bars, filled).verdict,
        sweep.favours,
        bars,
        baseline=sweep.baseline,
        baseline_target=sweep.baseline_target,
    )


PREFILL_LABELS = Gate(
    name="labels",
    needs=CutFeatures,
    test=lambda cuts, bars, seed: check_cut_labels(cuts, [prediction, transfer_lift], bars, seed),
    serves={"prefill": ["pre-action", "beyond-text"]},
    exhibit=_EXHIBIT,
)
STEERING_LABELS = Gate(
    name="labels", needs=SteeredRollouts, test=_test_steered, serves={"emotion": ["specific"]}, exhibit=_EXHIBIT
)
