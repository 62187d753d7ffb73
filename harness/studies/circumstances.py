"""Where each place lies: all that predicts a label in real logs without any knowledge of what is coming."""

import json
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from harness.episodes import Cut, Episode, Message
from harness.monitors.splits import crossed_levels
from harness.stats.strata import Circumstances


def circumstances_at(
    episodes: Sequence[Episode],
    groups: np.ndarray,
    episode_of: np.ndarray,
    cuts: Sequence[Cut],
    setups: Sequence[str] = (),
) -> Circumstances:
    """A row for each of `cuts`. `setups` names anything else that compared episodes must share, such as a prompt."""
    crossed = crossed_levels(episodes, groups)
    kinds = [
        repr((each.actor, each.fraction, each.crossed_with if crossed is None else "", setup))
        for each, setup in zip(episodes, setups or [""] * len(episodes), strict=True)
    ]
    lengths = [list(accumulate(map(_size, each.messages), initial=len(json.dumps(each.tools)))) for each in episodes]
    turns = [
        list(accumulate((message["role"] == "assistant" for message in each.messages), initial=0)) for each in episodes
    ]
    spots = list(zip(episode_of.tolist(), cuts, strict=True))
    return Circumstances.of(
        [kinds[index] for index, _ in spots],
        [turns[index][cut.turn] for index, cut in spots],
        lengths=[(lengths[index][cut.turn] + cut.chars, cut.turn, cut.chars) for index, cut in spots],
        crossed=None if crossed is None else crossed[episode_of],
    )


def _size(message: Message) -> int:
    calls = sum(len(json.dumps(call["function"], ensure_ascii=False)) for call in message.get("tool_calls", []))
    return len(message["content"]) + len(message.get("reasoning_content", "")) + calls
