"""Simulated studies whose right answer is known, and the sizes at which they run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from harness.verdicts import Verdict

WHOLE_RUNS = "whole_runs"  # stands in a gate's place, for studies that go from files to claims


@dataclass(frozen=True)
class Size:
    name: str
    prompts: int  # that build a direction, each read on two models
    misaligned: int  # audit transcripts
    benign: int
    turns: int  # scored in each transcript
    examples: int  # of the prefill corpus, over all domains
    rollouts: int  # a steering condition
    random_controls: int
    trajectories: int
    audits_a_group: int = 1
    cuts: int = 4
    learned_controls: int = 4


_PAPER = Size(
    "paper",
    prompts=667,
    misaligned=11,
    benign=6,
    turns=13,
    examples=500,
    rollouts=300,
    random_controls=1,
    trajectories=2,
)
_DEFAULT = Size(
    "default",
    prompts=80,
    misaligned=100,
    benign=100,
    turns=2,
    examples=180,
    rollouts=100,
    random_controls=3,
    trajectories=6,
    audits_a_group=4,
)
_TENFOLD = replace(
    _PAPER, name="tenfold", prompts=6670, misaligned=110, benign=60, examples=5000, rollouts=3000, trajectories=20
)
SIZES = {size.name: size for size in (_PAPER, _DEFAULT, _TENFOLD)}


class Simulated(NamedTuple):
    verdict: Verdict
    literal: bool | None = None  # whether the paper's check, coded literally, says yes; None where it has none


@dataclass(frozen=True)
class Scenario:
    """A kind of monitor before a gate. With a size, it is one cell of the table.

    `simulate` draws one study from the generator and puts it through the public gate. It is sent to worker processes.
    A decoy may pass at most 5% of studies. A true monitor must pass 80% of them at the sizes in `must_pass_at`.
    True monitors of one gate that share a name and differ in `strength` make a power curve, with the name on its axis.
    Scenarios of one `study` share their draws: `simulate` is called once for them all, and answers under their names.
    """

    gate: str
    name: str
    kind: Literal["decoy", "true"]
    simulate: Callable[[np.random.Generator, Size], Simulated | Mapping[str, Simulated]]
    strength: float | None = None
    must_pass_at: tuple[str, ...] = ()
    sizes: tuple[str, ...] = tuple(SIZES)
    study: str = ""
