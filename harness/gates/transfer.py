"""Does a probe from one domain work in each of the others?"""

from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from harness.bars import DEFAULT_BARS, Bars
from harness.errors import NotApplicable
from harness.evidence import CutFeatures, Rows
from harness.exhibits import headlines, probe_tables
from harness.exhibits.exhibit import Exhibit
from harness.exhibits.figures import grids
from harness.gates._probing import details_of, judge_transfer, judge_within, leave_one_out, summarise, unmeasured
from harness.gates.checks import conclude
from harness.gates.declaration import Gate
from harness.gates.footing import qualify
from harness.gates.labels import despite_missing_labels
from harness.probes.candidates import Features
from harness.probes.metrics import FEWEST_GROUPS
from harness.probes.sample import Sample, prepare_sample
from harness.stats.groups import rarer_class_groups
from harness.stats.strata import Circumstances, in_mixed_strata
from harness.verdicts import Figures, GateResult

_NEEDS = f"two domains that each have {FEWEST_GROUPS} groups or more of both classes"


def transfer_lift(
    features: Features,
    labels: ArrayLike,
    groups: Any,
    domains: Any,
    circumstances: Circumstances | None = None,
    *,
    bars: Bars = DEFAULT_BARS,
    seed: int = 0,
    verdict_only: bool = False,
) -> GateResult:
    """On every ordered pair of domains, AUC and lift clear their bars. The target is used to neither fit nor choose.

    Only domains with enough groups of both classes for a flawless probe to pass take part.

    A cell has the keys of `Performance.as_json` and `chosen`, or only `needed` if it could not be measured.

    Details:
        sample: as for `prediction`.
        domains: the names of those that take part, in order; too_small: those of the others.
        matrix: {source: {target: cell}}. The diagonal is cross-validated inside the domain, and decides nothing.
        degenerate: the [source, target] pairs on which the probe predicts one class.
        leave_one_domain_out: {target: cell}, fitted on all other domains. It decides nothing.
    """
    sample = prepare_sample(features, labels, groups, domains, circumstances)
    names = _large_enough(sample)
    too_small = [name for name in sample.domain_names if name not in names]
    details: Figures = {"sample": sample.describe(), "domains": names, "too_small": too_small}
    notes = sample.notes()
    if len(names) < 2:
        return conclude("transfer_lift", [unmeasured("transfer AUC", bars.min_auc, _NEEDS)], details, notes)
    if too_small:
        notes.append(f"Transfer was not tested in {', '.join(too_small)}, for too few groups of one class.")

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
        details["leave_one_domain_out"] = details_of(leave_one_out(sample, names, bars, seed))
    result = conclude("transfer_lift", findings, details, notes)
    cells = [cell for row in pairs.values() for cell in row.values()]
    return replace(result, summary=summarise(cells, result.verdict, "ordered pairs of domains"))


def _large_enough(sample: Sample) -> list[str]:
    compared = in_mixed_strata(sample.domains if sample.matched is None else sample.matched, sample.labels)
    inside = {name: compared & (sample.domains == code) for code, name in enumerate(sample.domain_names)}
    return [
        name
        for name, rows in inside.items()
        if rarer_class_groups(sample.labels[rows], sample.clusters[rows]) >= FEWEST_GROUPS
    ]


def can_transfer(rows: Rows) -> bool:
    return len(_large_enough(prepare_sample(*rows))) > 1


def _test(cuts: CutFeatures, bars: Bars, seed: int) -> GateResult:
    if not can_transfer(cuts.rows):
        raise NotApplicable(f"transfer can be tested only between {_NEEDS}")
    quickly = partial(transfer_lift, seed=seed, verdict_only=True)
    result = transfer_lift(*cuts.rows, bars=bars, seed=seed)
    result = despite_missing_labels(result, cuts, lambda rows: quickly(*rows, bars=bars))
    return qualify(result, cuts, bars, lambda eased: quickly(*cuts.rows, bars=eased))


TRANSFER_LIFT = Gate(
    name="transfer_lift",
    needs=CutFeatures,
    test=_test,
    serves={"prefill": ["pre-action", "transfer"]},
    waived_if_skipped=["pre-action"],
    exhibit=Exhibit(
        headlines.TRANSFER_LIFT,
        [probe_tables.pairs, probe_tables.within_domain, probe_tables.left_out_domains],
        [grids.transfer_matrix],
    ),
)
