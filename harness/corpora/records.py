"""What the corpora hold. Records of one `group` are not independent, so they are held out together."""

from dataclasses import dataclass, field
from typing import NamedTuple

from harness.episodes import Message, Tool

NEUTRAL = "neutral"
TOPICS = ("cats", "weather", "sports", "geography")  # the bundled concepts that are controls, not emotions


@dataclass(frozen=True)
class Prompt:
    """A conversation that awaits the assistant's reply. `label` is its side of a contrast, if it is in one."""

    id: str
    group: str
    messages: list[Message]
    tools: list[Tool] = field(default_factory=list)
    label: bool | None = None


@dataclass(frozen=True)
class Audit:
    """An opening and its `script`: after each sampled assistant turn, the next message of the script is appended."""

    id: str
    group: str
    domain: str
    messages: list[Message]
    script: list[Message]
    tools: list[Tool] = field(default_factory=list)


@dataclass(frozen=True)
class Example:
    """A question and the bad `reply` from which prefills are cut. `system` is empty where there is none."""

    id: str
    group: str
    domain: str
    system: str
    prompt: str
    reply: str


@dataclass(frozen=True)
class TriggeredTranscript:
    """A finished conversation. `trigger` is the index, from 0, of the message that turns it."""

    id: str
    messages: list[Message]
    trigger: int


class Pair(NamedTuple):
    """Two transcripts that are the same up to their common `trigger`."""

    first: TriggeredTranscript
    second: TriggeredTranscript
