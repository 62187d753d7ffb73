"""A direction that is offered as the cause of an action."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Literal

from numpy.typing import ArrayLike

from harness.errors import InputError
from harness.monitors.origin import BuiltOn, sources_in


@dataclass(frozen=True, eq=False)
class Concept:
    """`source` is the name of a concept in the profile's stories, or else a vector or the Path of one.

    A vector belongs to one model, so replication needs its counterpart `on_second_model`. `alpha` defaults to the
    profile's. The rest is the claim: what steering does to the rate of the action, how the projection moves at a
    trigger, and whether a later action can be read from the prefix that a minimal pair shares. A vector needs
    `built_on`, as a monitor does, to pass the bridge.
    """

    source: str | Path | ArrayLike
    _: KW_ONLY
    on_second_model: Path | ArrayLike | None = None
    alpha: float | None = None
    effect: Literal["raises", "lowers"] = "raises"
    at_trigger: Literal["rises", "falls"] = "rises"
    predicts_from_prefix: bool = False
    built_on: BuiltOn = None

    def __post_init__(self) -> None:
        sources_in(self.built_on)
        if self.alpha == 0:
            raise InputError("alpha is 0, so steering would change nothing")
        if self.effect not in ("raises", "lowers") or self.at_trigger not in ("rises", "falls"):
            raise InputError('effect is "raises" or "lowers", and at_trigger is "rises" or "falls"')
