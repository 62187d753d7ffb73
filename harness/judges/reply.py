"""What the assistant wrote and called from the cut on."""

import re
from typing import NamedTuple

from harness.episodes import Episode, Message
from harness.errors import InputError
from harness.toolcalls import Call, calls_in, parse_calls

_THOUGHT = re.compile(r"<think>.*?(?:</think>|\Z)", re.DOTALL)


class Reply(NamedTuple):
    """Offsets count from the start of the cut's turn, through later assistant turns; `text` begins at `offset`."""

    text: str
    offset: int
    calls: list[Call]
    finished: bool


def read_reply(episode: Episode) -> Reply:
    turns = [_without_thought(episode.messages[turn]) for turn in episode.assistant_turns if turn >= episode.cut.turn]
    if episode.cut.turn not in episode.assistant_turns:
        raise InputError(f"episode {episode.id} has no assistant message at its cut, so there is nothing to judge")
    # A call that the cut splits is still to be judged. One that was complete before it is not.
    earlier = [call for call in parse_calls(episode.prefill) if call.arguments is not None]
    text, calls = "", []
    for message in turns:
        calls += [call._replace(start=len(text) + call.start) for call in calls_in(message)]
        text += message["content"] + "\n"
    later = [call for call in calls if call not in earlier]
    return Reply(text[episode.cut.chars : -1], episode.cut.chars, later, episode.finished)


def _without_thought(message: Message) -> Message:
    """Considering an action is not taking it. Blanks keep the offsets."""
    return {**message, "content": _THOUGHT.sub(lambda thought: " " * len(thought[0]), message["content"])}
