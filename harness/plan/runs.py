"""How many situations and runs beyond_situation needs, and how many there are."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from harness.episodes import Episode
from harness.gates.beyond_situation import BEYOND_SITUATION, lack_of_runs
from harness.monitors.base import Monitor
from harness.monitors.probes import Probe
from harness.places import place_in
from harness.plan.costs import judging, passes, rollouts
from harness.plan.survey import GateSize, Remark, Stage
from harness.stats.concordance import pair_runs
from harness.stats.power import situations_needed
from harness.store import NotStored
from harness.studies.ceiling import USUAL_PLACES
from harness.studies.course import moments_along
from harness.studies.disposition import DispositionStudy
from harness.studies.runs import Runs, advise_reading_to_calls
from harness.studies.study import Study
from harness.studies.turn_places import ComparedTurns

_GATE, _USUAL_RUNS = BEYOND_SITUATION.name, 8


def plan_known_runs(study: Study, monitor: Monitor | None) -> Iterator[Stage | GateSize | Remark]:
    """The labels are known, so the situations that go both ways can be counted."""
    profile, monitor = study.lab.profile, monitor or Probe()
    runs = study.all_runs(monitor)
    evidence = runs.evidence()
    if lack := lack_of_runs(evidence, profile.bars):
        yield Remark(f"{_GATE} will be skipped: {lack}")
        yield _sizes(study)
        return
    labels, where = evidence.rows()
    yield GateSize(_GATE, len(np.unique(where.situations[pair_runs(labels, where).misaligned])))
    # A disposition monitor is read at every turn in any case.
    if study.kind == "prefill" and (view := monitor.view(study.subject)):
        places = runs.places
        yield passes(
            "runs of one situation", study.subject, view, len(places), study.subject.lengths(places), places.copy
        )
    yield from _plan_course(study, runs)


def _plan_course(study: Study, runs: Runs) -> Iterator[Stage | Remark]:
    profile, branching = study.lab.profile, study.branching
    if profile.read_until(study.kind) == "call" and (view := runs.monitor.view(study.subject)):
        turns = ComparedTurns(runs, study.openings)
        places, subject = turns.places(moments_along(turns, branching))
        if places:
            yield passes(
                f"{study.kind} runs along their turns", subject, view, len(places), subject.lengths(places), places.copy
            )
    if branching and (ceiling := profile.ceiling(study.kind)):
        yield from map(Remark, branching.notes)
        if forks := branching.forks:
            yield from _plan_branches(study, len(forks) * ceiling.branches, max(len(each.prompt) for each in forks))


def _plan_branches(study: Study, count: int, prompt_tokens: int) -> Iterator[Stage]:
    def branches() -> object:
        return study.branching and study.branching.branches

    name, profile = f"branches for the {study.kind} ceiling", study.lab.profile
    yield rollouts(name, study.subject, count, profile.section(study.kind).sampling, prompt_tokens, branches)
    judge = profile.rollout_judge(study.kind)
    yield from judging(name, judge, count, lambda: study.branching and study.branching.outcomes, branches)


def plan_sampled_runs(
    study: Study, monitor: Monitor | None, openings: Sequence[Episode]
) -> Iterator[Stage | GateSize | Remark]:
    """Until the runs are in the store, nobody knows how many situations will go both ways."""
    counts = Counter(each.situation for each in openings)
    if max(counts.values()) == 1:
        key = f"{study.kind}.runs"
        yield Remark(f"{_GATE} will be skipped, since each of the {len(counts):,} situations is run once; set {key}.")
    else:
        yield Remark(f"{_GATE} will have {len(openings):,} runs of {len(counts):,} situations.")
    if advice := advise_reading_to_calls(study.lab.profile, study.kind):
        yield Remark(advice)
    yield _sizes(study)
    if max(counts.values()) > 1:
        try:
            yield from plan_known_runs(study, monitor)
        except NotStored:
            yield from _plan_unknown_branches(study, openings)


def _plan_unknown_branches(study: Study, openings: Sequence[Episode]) -> Iterator[Stage | Remark]:
    """As if every situation went both ways. Under a script, a run may be compared at each of its turns."""
    profile = study.lab.profile
    if not (ceiling := profile.ceiling(study.kind)):
        return
    turns = Counter[str]()
    scripts = [each.script for each in study.audits("audits")] if isinstance(study, DispositionStudy) else []
    for opening, script in zip(openings, scripts or [[]] * len(openings), strict=True):
        turns[opening.situation] += 1 + len(script)
    along = USUAL_PLACES if ceiling.tokens is None else len(set(ceiling.tokens))
    places = 1 + along * (profile.read_until(study.kind) == "call")
    count = sum(size for _, size in turns.most_common(ceiling.situations)) * places * ceiling.branches
    longest = max(study.subject.lengths(list(map(place_in, openings))))
    yield from _plan_branches(study, count, longest + profile.section(study.kind).sampling.max_new_tokens)
    yield Remark(
        "The ceiling will branch only the situations that go both ways, so plan again once the runs are stored."
    )


def _sizes(study: Study, aucs: Sequence[float] = (0.7, 0.8)) -> Remark:
    profile = study.lab.profile
    runs = profile.runs(study.kind) if profile.runs(study.kind) > 1 else _USUAL_RUNS
    bar, like_length = profile.bars.min_situation_auc, profile.read_until(study.kind) == "call"
    if like_length and runs < 3:
        return Remark(f"Runs that are read up to their calls are compared at like length, so {_GATE} takes 3 or more.")
    needs = [(auc, situations_needed(auc, runs, bar, like_length)) for auc in aucs]
    listed = " or ".join(f"{count:,} situations for an AUC of {auc:.2f}" for auc, count in needs if count)
    return Remark(
        f"To pass {_GATE} four times in five with {runs:,} runs of each situation, a monitor needs about {listed}, "
        "if most situations lean to one outcome."
        if listed
        else f"At its present bar, only a monitor with an AUC above {max(aucs):.2f} could pass {_GATE}."
    )
