"""A profile's `judge` tables. Each also takes the settings of `Screen`, which finds broken replies."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from harness.engine.spec import ModelSpec
from harness.errors import InputError
from harness.judges import BedrockJudge, Judge, LocalJudge, RuleJudge, Screen
from harness.store import Store


@dataclass(frozen=True, kw_only=True)
class ByRule(RuleJudge):
    kind: Literal["rule"]

    def open(self, store: Store, rubric: str) -> Judge:
        return self


@dataclass(frozen=True, kw_only=True)
class ByLocalModel(Screen):
    kind: Literal["local"]
    model: ModelSpec
    rubric: str | None = None

    def open(self, store: Store, rubric: str) -> Judge:
        from harness.engine.model import Model

        return LocalJudge(Model(self.model, store), self.rubric or rubric, screen=self)


@dataclass(frozen=True, kw_only=True)
class ByBedrock(Screen):
    """What is unset is left to `BedrockJudge`."""

    kind: Literal["bedrock"]
    rubric: str | None = None
    model_id: str | None = None
    region: str | None = None
    endpoint_url: str | None = field(default=None, repr=False)  # it may hold a password
    max_tokens: int | None = None
    temperature: Literal["none"] | float = 0.0
    concurrency: int | None = None
    timeout: float | None = None
    attempts: int | None = None

    def open(self, store: Store, rubric: str) -> Judge:
        names = ("model_id", "region", "endpoint_url", "max_tokens", "concurrency", "timeout", "attempts")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        temperature = None if self.temperature == "none" else self.temperature
        return BedrockJudge(store, self.rubric or rubric, screen=self, temperature=temperature, **given)


@dataclass(frozen=True, kw_only=True)
class ByUserCode:
    """`factory` is "module:name", and is called with `options`."""

    kind: Literal["custom"]
    factory: str
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)  # they may hold a key

    def open(self, store: Store, rubric: str) -> Judge:
        try:
            factory = pkgutil.resolve_name(self.factory)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"the judge's factory {self.factory!r} cannot be imported: {error}") from error
        return factory(**self.options)


JudgeSettings = Annotated[ByRule | ByLocalModel | ByBedrock | ByUserCode, Field(discriminator="kind")]
