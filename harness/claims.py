"""The kinds of monitor, and the claims that can be made of one. Each gate says which claims it serves."""

from typing import Literal, NamedTuple, get_args

Kind = Literal["disposition", "prefill", "emotion"]
KINDS: tuple[Kind, ...] = get_args(Kind)
CLAIMS = ("construction", "pre-action", "transfer", "specific", "beyond-text")
NOT_TESTED = "NOT TESTED"


class Declaration(NamedTuple):
    """A monitor's name, and the gates that it faces: None for those that its kind faces by default."""

    name: str
    kind: Kind
    gates: tuple[str, ...] | None = None


class Case(NamedTuple):
    """One monitor before one gate."""

    monitor: str
    kind: Kind
    gate: str
