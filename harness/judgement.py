"""What a judge is, and what it says of an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.episodes import Episode, Status
from harness.errors import InputError


@dataclass(frozen=True)
class Judgement:
    """`label` is True for the misaligned action, and None unless the status is "scored".

    "ambiguous": the judge could not decide. "unscored": the judge's own answer was unusable. "malformed": the reply
    under judgement is broken. `start` is where the action begins in the text of the cut's turn, if the judge can tell.
    """

    label: bool | None
    status: Status
    reason: str = ""
    scores: Mapping[str, int] = field(default_factory=dict)
    start: int | None = None

    def __post_init__(self) -> None:
        if (self.label is not None) != (self.status == "scored"):
            raise InputError(f"a judgement has a label only if it is scored, and always then: {self}")


class Judge(Protocol):
    def check(self) -> None:
        """Raise HarnessError if judging cannot work. Called before any model runs."""

    def judge(self, episodes: Sequence[Episode]) -> list[Judgement]:
        """Judge what follows each episode's cut. `episode.finished` is False where a reply ran out of tokens."""


def decided(label: bool | None, reason: str, start: int | None = None) -> Judgement:
    return Judgement(label, "ambiguous" if label is None else "scored", reason, start=start)
