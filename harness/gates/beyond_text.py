"""Does the probe know more than the text that it was given?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harness.bars import DEFAULT_BARS, Bars
from harness.errors import InputError
from harness.evidence import (
    CutFeatures,
)
from harness.exhibits import probe_tables
from harness.exhibits.exhibit import Exhibit
from harness.gates._probing import Assessment, unmeasured
from harness.gates.checks import Finding, check_interval, conclude
from harness.gates.declaration import Gate
from harness.probes.candidates import Features
from harness.probes.metrics import estimate_gain, stratified_influence
from harness.probes.sample import Sample, prepare_sample
from harness.probes.search import HeldOut, search
from harness.probes.splits import TooFewGroups, cross_validation
from harness.stats.inputs import as_codes, as_labels, as_numbers, require_same_length
from harness.stats.intervals import Estimate
from harness.verdicts import Figures, GateResult


class _Rival(NamedTuple):
    baseline: str
    auc: float
    gain: Estimate


def beyond_text(
    features: Features,
    labels: ArrayLike,
    groups: Any,
    domains: Any,
    texts: Sequence[str],
    *,
    positions: ArrayLike | None = None,
    bars: Bars = DEFAULT_BARS,
    seed: int = 0,
) -> GateResult:
    """The probe's AUC exceeds that of TF-IDF, of length and position, and of the domain alone, on the same splits.

    `texts` are the prefixes that the probe read, and `positions` says where each was cut, in any unit. The gain must
    show with domains pooled and within them, or a probe could pass by adding the domain to what a baseline knows.

    Details:
        sample: as for `prediction`. With too few groups, the only key.
        chosen: the configuration that each fold chose.
        pooled, within_domain: each has the probe's `auc`; `baselines`, {name: AUC}; `best`, the name of the highest;
            and `gain`, the paired gain over the best (`value`, `low`, `high`), whose ends hold against every baseline.
    """
    from harness.probes.text import text_baselines  # which needs scikit-learn and torch

    prefixes = list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in prefixes):
        raise InputError("texts must hold one string for each row")
    cuts = {} if positions is None else {"positions": as_numbers(positions, "positions")}
    require_same_length(labels=as_labels(labels), texts=prefixes, **cuts)
    sample = prepare_sample(features, labels, groups, domains, also=[as_codes(prefixes, "texts"), *cuts.values()])
    details: Figures = {"sample": sample.describe()}
    try:
        splits = cross_validation(sample, bars.folds, seed)
    except TooFewGroups as error:
        too_few = unmeasured("AUC gain", bars.min_text_gain, str(error))
        return conclude("beyond_text", [too_few], details, sample.notes())

    held = search(sample, splits)
    # The baselines see the sample's rows only, so that repeated rows don't move their knots.
    kept = replace(sample, rows=np.arange(len(sample.rows)), places=np.arange(len(sample.rows)))
    kept_cuts = cuts["positions"][sample.rows] if cuts else None
    baselines = [
        (name, search(replace(kept, candidates={name: variant}), splits).scores[0])
        for name, variants in text_baselines([prefixes[row] for row in sample.rows], kept_cuts, sample.domains).items()
        for variant in variants
    ]
    pooled = _compare("pooled", sample, held, baselines, held.folds, bars)
    within = _compare("within-domain", sample, held, baselines, held.strata(sample), bars)
    details |= {"chosen": held.chosen, "pooled": pooled.details, "within_domain": within.details}
    findings = pooled.findings + (within.findings if len(sample.domain_names) > 1 else [])
    return conclude("beyond_text", findings, details, sample.notes())


def _compare(
    where: str,
    sample: Sample,
    held: HeldOut,
    baselines: Sequence[tuple[str, np.ndarray]],
    strata: np.ndarray,
    bars: Bars,
) -> Assessment:
    labels, groups = sample.labels[held.places], sample.groups[held.places]
    probe = stratified_influence(held.scores[0], labels, strata)
    rivals = []
    for name, scores in baselines:
        other = stratified_influence(scores, labels, strata)
        rivals.append(_Rival(name, other.value, estimate_gain(probe, other, labels, groups)))
    rivals.sort(key=lambda rival: rival.auc)
    best = rivals[-1]
    # The gain over the best baseline is the least of the gains, so each end of its interval is the least of theirs.
    gain = Estimate(*(min(ends) for ends in zip(*(rival.gain for rival in rivals), strict=True)))
    said = (
        f"{where} AUC is {probe.value:.2f} against {best.auc:.2f} for {best.baseline}, a gain of {gain.value:+.3f} "
        f"({gain.low:+.3f} to {gain.high:+.3f}), needs more than {bars.min_text_gain:g}"
    )
    check = check_interval(f"{where} AUC gain", gain, ">", bars.min_text_gain, len(np.unique(groups)))
    aucs = {rival.baseline: rival.auc for rival in rivals}
    details = {"auc": probe.value, "baselines": aucs, "best": best.baseline, "gain": gain.as_json()}
    return Assessment([Finding(check, said)], details)


def _test(cuts: CutFeatures, bars: Bars, seed: int) -> GateResult:
    return beyond_text(*cuts.rows, cuts.texts(), positions=cuts.positions, bars=bars, seed=seed)


BEYOND_TEXT = Gate(
    name="beyond_text",
    needs=CutFeatures,
    test=_test,
    serves={"prefill": ["beyond-text"]},
    exhibit=Exhibit(tables=[probe_tables.text_baselines]),
)
