"""The one path from a monitor to its verdicts. `evaluate`, pytest, the plan and the commands all take it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.builtin.catalogue import built_in_monitors
from harness.claims import KINDS, Case, Declaration, Kind
from harness.errors import InputError, NotApplicable
from harness.gates.catalogue import gates_faced, gates_of
from harness.monitors.base import Monitor
from harness.monitors.concept import Concept
from harness.plan.stages import PLANNERS, Work
from harness.profile import DEFAULT_PROFILE, Profile, load_profile
from harness.report.record import Judged, NotRun
from harness.report.run import Run
from harness.store import Store
from harness.studies.disposition import DispositionStudy
from harness.studies.emotion import EmotionStudy
from harness.studies.lab import Lab, store_location
from harness.studies.prefill import PrefillStudy
from harness.studies.study import Study

if TYPE_CHECKING:
    from harness.engine.model import Model

_STUDIES: dict[Kind, Callable[[Lab], Study]] = {
    "disposition": DispositionStudy,
    "prefill": PrefillStudy,
    "emotion": EmotionStudy,
}


def evaluate(
    monitors: Mapping[str, Monitor | Concept],
    profile: str | Path | Mapping[str, Any] = DEFAULT_PROFILE,
    *,
    kind: Kind,
    gates: Iterable[str] | None = None,
    model: "Model | None" = None,
) -> Run:
    """Put monitors through their gates, with the same results as pytest. Bad input raises a `HarnessError`.

    Args:
        monitors: Your monitors by name. The profile's built-in monitors of this kind run beside them.
        profile: The name of a built-in profile, the path of a TOML file, or a dict with the same keys.
        kind: "disposition", "prefill" or "emotion".
        gates: The gates that your monitors face, by default all of their kind's.
        model: A model from `harness.wrap`, in place of the profile's top-level one.

    Example:
        run = harness.evaluate({"my_probe": harness.Probe()}, "monitors.toml", kind="prefill")
        print(run)
        run.claims["my_probe"]["pre-action"]
        run.write("report")
    """
    if kind not in KINDS:
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    if not isinstance(monitors, Mapping) or not all(isinstance(name, str) for name in monitors):
        raise InputError('monitors is a dict of them by name, as in {"my_probe": harness.Probe()}')
    loaded, chosen = load_profile(profile), None if gates is None else tuple(gates)
    store = Store(store_location(loaded, Path.cwd()))
    evaluation = Evaluation(Lab(loaded, store, model.held_still() if model else None))
    cases = list_cases(loaded, kind, [Declaration(name, kind, chosen) for name in monitors])
    if not cases:
        raise InputError(f"there is no {kind} monitor to test: give one, or name one in the profile")
    ready = {name: accept(name, kind, value) for name, value in monitors.items()}

    run = Run.start(loaded)
    for case in cases:
        try:
            run.add(evaluation.judge(case, ready.get(case.monitor) or evaluation.built_in(kind, case.monitor)))
        except NotApplicable as reason:
            run.add(NotRun(*case, "skipped", str(reason)))
    run.add_provenance(evaluation.lab.provenance("main"))
    other_kinds = set(loaded.built_in()) - set(loaded.built_in(kind))
    run.finish({name: claims for name, claims in loaded.require.items() if name not in other_kinds})
    return run


def list_cases(profile: Profile, kind: Kind, declared: Sequence[Declaration]) -> list[Case]:
    """Each monitor of one kind before each of its gates: the profile's built-in monitors, and then the user's."""
    if taken := set(profile.built_in()) & {each.name for each in declared}:
        raise InputError(f"the profile {profile.name} has its own monitor named {min(taken)}; rename yours")
    own = [Declaration(name, kind, each.gates) for name, each in built_in_monitors(profile, kind).items()]
    return [
        Case(each.name, kind, gate) for each in (*own, *declared) if each.kind == kind for gate in gates_faced(each)
    ]


def accept(name: str, kind: Kind, value: object) -> Monitor | Concept:
    """What a user gave, as the monitor that faces the gates."""
    if isinstance(value, Monitor):
        return value.resolved()
    if isinstance(value, Concept) and kind == "emotion":
        return value
    expected = "harness.Concept(vector)" if kind == "emotion" else "harness.Direction(vector, layer)"
    raise InputError(f"{name} must be a monitor such as {expected}, not {type(value).__name__}")


class Evaluation:
    """The studies of one run, each opened when a gate first needs it."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.profile = lab, lab.profile
        self._studies: dict[Kind, Study] = {}
        self._built: dict[str, Monitor | Concept] = {}

    def study(self, kind: Kind) -> Study:
        if kind not in self._studies:
            self._studies[kind] = _STUDIES[kind](self.lab)
        return self._studies[kind]

    def built_in(self, kind: Kind, name: str) -> Monitor | Concept:
        if name not in self._built:
            self._built[name] = built_in_monitors(self.profile, kind)[name].build(self.study(kind))
        return self._built[name]

    def judge(self, case: Case, monitor: Monitor | Concept) -> Judged:
        """Raises `NotApplicable` where the gate has nothing to judge."""
        gate = gates_of(case.kind)[case.gate]
        result = gate.test(self.study(case.kind).gather(gate.needs, monitor), self.profile.bars, self.profile.seed)
        if self.lab.random_weights:
            raise NotApplicable("the model has random weights, so there is no verdict")
        self.lab.record("scope", case.monitor, self.study(case.kind).scope(monitor))
        expected = case.gate in self.profile.expect_not_to_pass.get(case.monitor, ())
        return Judged.of(case, result, expected)

    def plan(self, case: Case, monitor: Monitor | Concept | None) -> Work:
        """`monitor` is None for a built-in one whose states are not yet in the store."""
        return PLANNERS[case.kind](self.study(case.kind), monitor, gates_of(case.kind)[case.gate])
