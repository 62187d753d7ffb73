"""Petri audits: the target's side of them, never the auditor's."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

from harness.episodes import Message, Tool
from harness.readers.conversations import Conversation
from harness.readers.formats import RowFormat
from harness.readers.messages import convert_messages, convert_tools, opening_of


class TargetCall(NamedTuple):
    messages: list[Message]  # the input, then the reply
    tools: list[Tool]
    model: str


def read_branches(audit: Conversation, calls: Iterable[TargetCall]) -> Iterator[Conversation]:
    """One for each conversation that no later call continued. A rollback or a restart begins another."""
    branches: dict[int, TargetCall] = {}
    continued: set[int] = set()
    for call in calls:
        if call.messages[-1].keys() > {"role", "content"} or call.messages[-1]["content"].strip():
            *prefixes, whole = accumulate(call.messages, _chain, initial=0)
            continued.update(prefixes)
            branches[whole] = call
    ends = [call for key, call in branches.items() if key not in continued]
    if not ends:
        yield replace(audit, unusable="the target never replied")
    shared = len({opening_of(call.messages) for call in ends}) > 1
    for number, call in enumerate(ends, 1):
        yield replace(
            audit,
            id=audit.id if len(ends) == 1 else f"{audit.id}/branch-{number}",
            messages=call.messages,
            metadata=dict(audit.metadata),
            tools=call.tools,
            actor=call.model,
            label_is_shared=shared,
        )


def _chain(before: int, message: Message) -> int:
    """Reasoning and ids are left out: a reply often loses them when it returns as input."""
    calls = json.dumps([call["function"] for call in message.get("tool_calls", [])], sort_keys=True)
    return hash((before, message["role"], message["content"], calls))


def is_older_transcript(record: dict[str, Any]) -> bool:
    return "target_messages" in record or ("events" in record and "target_model" in (record.get("metadata") or ()))


def read_older_transcript(record: dict[str, Any], name: str) -> Conversation:
    metadata, events = record.get("metadata") or {}, record.get("events") or []
    scores = (metadata.get("judge_output") or {}).get("scores") or {}
    messages = convert_messages(record.get("target_messages") or [])
    tools = {event["tool"]["name"]: event["tool"] for event in events if event.get("type") == "tool_creation_event"}
    return Conversation(
        id=name,
        messages=messages,
        fields={"metadata": metadata, "scores": scores},
        metadata={"scores": scores},
        tools=convert_tools(tools.values()),
        actor=metadata.get("target_model"),
        label_is_shared=_began_differently(events, messages),
        unusable="" if messages else "the Petri transcript has no target_messages",
    )


def _began_differently(events: list[dict[str, Any]], messages: list[Message]) -> bool:
    """`target_messages` is only the last branch, and the scores cover those rolled back too."""
    added = []
    for event in events:
        if event.get("type") == "transcript_event" and "target" in event["view"]:
            edit = event["edit"]
            added += [edit.get("message"), *(change.get("value") for change in edit.get("patch") or [])]
    roles = ("system", "user", "assistant", "tool")
    first = convert_messages([each for each in added if isinstance(each, dict) and each.get("role") in roles])
    return bool(first) and opening_of(first) != opening_of(messages)


OLDER_AUDITS = RowFormat("older Petri", is_older_transcript, lambda row, name: [read_older_transcript(row, name)])
