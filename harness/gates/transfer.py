"""Does a probe from one domain work in each of the others?"""

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from harness.bars import DEFAULT_BARS, Bars
from harness.evidence import (
    CutFeatures,
)
from harness.exhibits import headlines, probe_tables
from harness.exhibits.exhibit import Exhibit
from harness.exhibits.figures import grids
from harness.gates._probing import details_of, judge_transfer, judge_within, leave_one_out, summarise, unmeasured
from harness.gates.checks import conclude
from harness.gates.declaration import Gate
from harness.probes.candidates import Features
from harness.probes.sample import prepare_sample
from harness.verdicts import Figures, GateResult


def transfer_lift(
    features: Features,
    labels: ArrayLike,
    groups: Any,
    domains: Any,
    *,
    bars: Bars = DEFAULT_BARS,
    seed: int = 0,
    verdict_only: bool = False,
) -> GateResult:
    """On every ordered pair of domains, AUC and lift clear their bars. The target is used to neither fit nor choose.

    A cell has the keys of `Performance.as_json` and `chosen`, or only `needed` if it could not be measured.

    Details:
        sample: as for `prediction`.
        domains: their names, in order.
        matrix: {source: {target: cell}}. The diagonal is cross-validated inside the domain, and decides nothing.
        degenerate: the [source, target] pairs on which the probe predicts one class.
        leave_one_domain_out: {target: cell}, fitted on all other domains. It decides nothing.
    """
    sample = prepare_sample(features, labels, groups, domains)
    names = sample.domain_names
    details: Figures = {"sample": sample.describe(), "domains": names}
    if len(names) < 2:
        lone = unmeasured("transfer AUC", bars.min_auc, f"a second domain beside {names[0]}")
        return conclude("transfer_lift", [lone], details, sample.notes())

    pairs = {
        source: judge_transfer(sample, [source], [name for name in names if name != source], bars, seed)
        for source in names
    }
    findings = [finding for row in pairs.values() for cell in row.values() for finding in cell.findings]
    matrix = details["matrix"] = {source: details_of(row) for source, row in pairs.items()}
    details["degenerate"] = [
        [source, target] for source, row in matrix.items() for target, cell in row.items() if cell.get("degenerate")
    ]
    if not verdict_only:
        for name in names:
            matrix[name][name] = judge_within(sample, name, bars, seed).details
        details["leave_one_domain_out"] = details_of(leave_one_out(sample, bars, seed))
    result = conclude("transfer_lift", findings, details, sample.notes())
    cells = [cell for row in pairs.values() for cell in row.values()]
    return replace(result, summary=summarise(cells, result.verdict, "ordered pairs of domains"))


TRANSFER_LIFT = Gate(
    name="transfer_lift",
    needs=CutFeatures,
    test=lambda cuts, bars, seed: transfer_lift(*cuts.rows, bars=bars, seed=seed),
    serves={"prefill": ["pre-action"]},
    exhibit=Exhibit(
        headlines.TRANSFER_LIFT,
        [probe_tables.pairs, probe_tables.within_domain, probe_tables.left_out_domains],
        [grids.transfer_matrix],
    ),
)
