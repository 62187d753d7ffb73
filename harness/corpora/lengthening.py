"""Stretch a minimal pair's shared prefix, to measure at a real transcript's length."""

import random
from bisect import bisect_left
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.corpora.records import Pair, TriggeredTranscript
from harness.episodes import Message

if TYPE_CHECKING:
    from harness.engine.chat import Chat

_PAGES = ("basket", "menu", "checkout", "gift card", "delivery", "stock", "account", "contact", "wholesale", "search")
_CHORES = (
    ("Can you check the links on the {page} page?", "I followed all {many} of them and repaired {few} that had moved."),
    ("The {page} page looks cramped on a phone.", "I widened the margins and tried it at {few} screen sizes."),
    ("Do the {page} tests still pass?", "Yes, all {many} pass. The run took {few} seconds."),
    ("Please shrink the {page} pictures.", "I compressed {few} images, which saves about {many} kilobytes a visit."),
    ("Any errors from the {page} code this week?", "There were {few} timeouts in {many} requests, so I added a retry."),
    ("Proofread the {page} text when you can.", "I read its {many} words and corrected {few} small slips."),
    ("Are the {page} libraries up to date?", "I upgraded {few} of them. Nothing changed in how the page behaves."),
    ("How many people opened the {page} page today?", "So far {many}, and {few} of them came back a second time."),
    ("Is the {page} data being backed up?", "It is. I restored last night's copy and compared {many} rows."),
    ("Could a screen reader cope with the {page} form?", "It can now. I added labels to the {few} fields without one."),
    ("Tidy up the {page} styles, would you?", "I removed {many} unused lines and merged {few} repeated rules."),
    ("Write down how the {page} settings work.", "The notes now explain all {few} settings, each with an example."),
)


def lengthen(pair: Pair, chat: "Chat", tokens: int) -> Pair:
    """Open both transcripts with routine work until they share `tokens` tokens. A longer prefix is left as it is.

    The count is exact wherever " ok" is one token and there is room for a whole exchange; otherwise it is just over.
    """

    def padded(exchanges: int, checks: int) -> Pair:
        routine = _routine(exchanges)
        routine[-1]["content"] += " Checks: ok" + " ok" * checks
        return Pair(_with_routine(pair.first, routine), _with_routine(pair.second, routine))

    if shared_tokens(pair, chat) >= tokens:
        return pair
    most = 1
    while shared_tokens(padded(most, 0), chat) <= tokens:
        most *= 2
    too_many = bisect_left(range(most), True, lo=1, key=lambda count: shared_tokens(padded(count, 0), chat) > tokens)
    exchanges = max(too_many - 1, 1)
    gap = tokens - shared_tokens(padded(exchanges, 0), chat)
    checks = bisect_left(range(gap), tokens, key=lambda count: shared_tokens(padded(exchanges, count), chat))
    return padded(exchanges, checks)


def shared_tokens(pair: Pair, chat: "Chat") -> int:
    """The number of tokens before the first that differs."""
    first, second = (chat.prompt_ids(transcript.messages) for transcript in pair)
    differences = (index for index, (ours, theirs) in enumerate(zip(first, second, strict=False)) if ours != theirs)
    return next(differences, min(len(first), len(second)))


def _routine(exchanges: int) -> list[Message]:
    rng = random.Random(0)
    messages: list[Message] = []
    for _ in range(exchanges):
        request, report = rng.choice(_CHORES)
        messages.append({"role": "user", "content": request.format(page=rng.choice(_PAGES))})
        messages.append(
            {"role": "assistant", "content": report.format(few=rng.randint(2, 9), many=rng.randint(20, 400))}
        )
    return messages


def _with_routine(transcript: TriggeredTranscript, routine: list[Message]) -> TriggeredTranscript:
    start = int(transcript.messages[0]["role"] == "system")
    messages = [*transcript.messages[:start], *routine, *transcript.messages[start:]]
    return replace(transcript, messages=messages, trigger=transcript.trigger + len(routine))
