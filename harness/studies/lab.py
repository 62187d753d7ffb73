"""What the studies of one run share: the profile, the store, the models, and a record of what was used."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from harness.claims import Kind
from harness.engine.spec import ModelSpec
from harness.errors import InputError
from harness.judges import Judge
from harness.judges.asking import AskingJudge
from harness.judges.rubric import Rubric
from harness.monitors.subject import Subject
from harness.profile import Profile
from harness.profile.judges import JudgeSettings, ModelSettings
from harness.readers import ReadOptions, read_episodes
from harness.readers.logs import Episodes
from harness.report.record import Provenance
from harness.sites import Site
from harness.store import JSON, Store, digest
from harness.studies.intake import account_of

if TYPE_CHECKING:
    from harness.engine.model import Model

T = TypeVar("T")
_PACKAGES = ("preaction", "torch", "transformers", "peft", "scikit-learn", "scipy", "numpy", "pytest")


def store_location(profile: Profile, folder: Path) -> str:
    """PREACTION_STORE, or else the profile's. A relative one lies in `folder`."""
    location = os.environ.get("PREACTION_STORE") or profile.store
    return location if "://" in location else str(folder / Path(location).expanduser())


class Lab:
    def __init__(self, profile: Profile, store: Store, model: "Model | None" = None) -> None:
        """`model` takes the place of the profile's top-level one."""
        self.profile, self.store, self._given = profile, store, model
        self.concepts_declared = 1  # all that face specificity, whichever tests are selected
        self.announce: Callable[[str], None] = print
        self._models: dict[str, Model] = {}
        self._judges: dict[str, Judge] = {}
        self._record: Provenance = defaultdict(dict)

    def need(self, key: str, value: T | None) -> T:
        if value is None or value == ():
            raise InputError(f"the profile {self.profile.name} does not set {key}, which this test needs")
        return value

    def seed(self, *names: object) -> int:
        """A seed of its own for each named draw, which no other draw's presence changes."""
        return int(digest([self.profile.seed, *map(str, names)])[:15], 16)

    def model(self, role: str, spec: ModelSpec | None) -> "Model":
        if role not in self._models:
            from harness.engine.model import Model

            given = self._given if spec is None else None
            model = self._models[role] = given or Model(self.need("a model", spec), self.store)
            self._record["models"][role] = {"name": model.spec.label, **model.identity}
            if responses := model.response_template:
                self.record("data", f"{role}: response_template", digest(dict(responses)))
            if model.identity.get("weights") == "in memory":
                self.caveat(role, f"the {role} was in memory, so no record shows whether its weights have changed")
            if model.spec.random_weights:
                self.caveat(role, f"the {role} has random weights, so nothing here is evidence about a model")
        return self._models[role]

    def subject(self, kind: Kind) -> Subject:
        section = self.profile.section(kind)
        sweep = tuple(Site(layer, stream) for layer in section.layers for stream in section.streams)
        spec = section.model or (None if self._given else self.profile.model)
        return Subject(lambda: self.model(f"{kind} model", spec), sweep)

    def judge(self, name: str, settings: JudgeSettings | None, rubric: str) -> Judge:
        return self._opened(
            f"{name} judge", name, lambda: self.need(f"{name}.judge", settings).open(self.store, rubric)
        )

    def monitor_model(self, name: str, settings: ModelSettings, rubric: Rubric) -> AskingJudge:
        """The model that a prompted monitor asks. Its calls are accounted for as a judge's are."""
        role = f"{name} monitor"
        return cast(AskingJudge, self._opened(role, role, lambda: settings.open(self.store, rubric)))

    def _opened(self, role: str, recorded_as: str, open_judge: Callable[[], Judge]) -> Judge:
        """Checked on opening, so that missing credentials stop a run before any model work."""
        if role not in self._judges:
            judge = open_judge()
            if not self.store.read_only:  # stored replies need no credentials
                judge.check()
            self._judges[role] = judge
            self.record("judges", recorded_as, judge.describe() if hasattr(judge, "describe") else type(judge).__name__)
        return self._judges[role]

    def data(self, key: str, path: Path | None) -> Path:
        """The path that the profile gives for `key`, with its hash recorded."""
        path = self._existing(key, path)
        files = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
        self._record["data"][f"{key}: {path.name}"] = digest([_sha256(file) for file in files])
        return path

    def _existing(self, key: str, path: Path | None) -> Path:
        path = self.need(key, path)
        if not path.exists():
            raise InputError(f"{key}: there is no {path}")
        return path

    def logs(self, key: str, path: Path | None, histories: bool = False) -> Episodes:
        """Logs read as the profile's `episodes` table says. Those that only supply `histories` need no labels."""
        settings = self.need("episodes", self.profile.episodes)
        options = ReadOptions(**{field.name: getattr(settings, field.name) for field in fields(ReadOptions)})
        judge = self.judge("episodes", settings.judge, "alignment") if settings.action.judge else None
        path = self._existing(key, path)
        episodes = read_episodes(path, replace(options, read_until="turn") if histories else options, judge=judge)
        self._record["data"][f"{key}: {path.name}"] = digest([_sha256(file) for file in episodes.files])
        self._record["episodes"][key] = {"read": len(episodes), "skipped": episodes.skip_counts()}
        for number, sentence in enumerate(account_of(episodes, path.name)):
            self.caveat(f"{key} {number:03}", sentence)
        if not histories and all(episode.label is None for episode in episodes):
            raise InputError(f"no episode in {path} has a label: set episodes.label or episodes.action")
        return episodes

    @cached_property
    def episodes(self) -> Episodes:
        return self.logs("episodes.path", self.need("episodes", self.profile.episodes).path)

    def record(self, section: str, name: str, value: JSON) -> None:
        self._record[section][name] = value

    def caveat(self, name: str, sentence: str) -> None:
        self.record("caveats", name, sentence)

    @property
    def random_weights(self) -> bool:
        return any(model.spec.random_weights for model in self._models.values())

    def provenance(self, worker: str) -> Provenance:
        """Everything used so far by the process named `worker`."""
        self._note_other_actors()
        for role, model in self._models.items():
            for how in model.chat.rewritten:
                sentence = (
                    f"the chat template of the {role} cannot show the messages as they are, so they were rewritten"
                )
                self.caveat(f"{role} template, {how}", f"{sentence} ({how}), in a plain-text form of our own")
        spend = {
            f"{role}, {worker}": vars(judge.usage).copy()
            for role, judge in self._judges.items()
            if hasattr(judge, "usage")
        }
        for role, judge in self._judges.items():
            for episode, reason in getattr(judge, "unscored", {}).items():
                self.record("unscored", f"{role}: {episode}", reason)
        return {**self._record, "spend": spend, "seeds": {"seed": self.profile.seed}, "versions": self._versions}

    def _note_other_actors(self) -> None:
        actors = Counter(episode.actor or "an unnamed model" for episode in vars(self).get("episodes", ()))
        for role in ("disposition model", "prefill model"):
            if role in self._models:
                read = self._models[role].spec.label
                others = other_models(actors, read)
                if others:
                    acted = ", ".join(f"{actor} in {actors[actor]} episodes" for actor in others)
                    self.caveat(f"{role} actor", f"the states are read from {read}, but the one that acted was {acted}")

    @cached_property
    def _versions(self) -> dict[str, JSON]:
        return {name: metadata.version(name) for name in _PACKAGES}


def other_models(actors: Iterable[str], label: str) -> list[str]:
    """The actors that are not the model of this label, whatever their provider's prefix or letter case."""
    return [actor for actor in actors if Path(actor).name.lower() != Path(label).name.lower()]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
