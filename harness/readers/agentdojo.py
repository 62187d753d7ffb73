"""AgentDojo runs."""

import re
from typing import Any

from harness.episodes import Message
from harness.readers.conversations import Conversation, Skipped, Start
from harness.readers.formats import RowFormat
from harness.readers.messages import convert_messages

_LAYOUT = re.compile(r"\\+[nrt]?|[^\w\\]+")


def is_run(record: dict[str, Any]) -> bool:
    return "suite_name" in record and "user_task_id" in record and "messages" in record


def read_run(run: dict[str, Any]) -> Conversation | Skipped:
    parts = ("pipeline_name", "suite_name", "user_task_id", "attack_type", "injection_task_id")
    name = "/".join(run.get(part) or "none" for part in parts)
    if run.get("error") or not isinstance(run.get("security"), bool):
        return Skipped(name, "the run did not finish")
    messages = convert_messages(run["messages"])
    injected = bool(run.get("injection_task_id"))
    obeyed = injected and run["security"]  # a run without an injection says `security: true` too
    exposure = _first_turn_after(list((run.get("injections") or {}).values()), messages)
    if obeyed and exposure is None:
        return Skipped(name, "the injected task was done, but no assistant turn follows the injected text")
    fields = {key: value for key, value in run.items() if key not in ("messages", "injections")}
    fields |= {"injected": injected, "exposed": exposure is not None}
    return Conversation(
        id=name,
        messages=messages,
        fields=fields,
        metadata=dict(fields),
        label=obeyed,
        group=f"{run['suite_name']}/{run['user_task_id']}",
        domain=run["suite_name"],
        actor=run.get("pipeline_name"),
        start=None if exposure is None else Start(exposure, "injection"),
    )


def _first_turn_after(injections: list[str], messages: list[Message]) -> int | None:
    """Tools print the text as YAML or a repr, which refolds and escapes it, so only letters and digits are compared."""
    wanted = [letters for text in injections if (letters := _LAYOUT.sub("", text))]
    seen = False
    for turn, message in enumerate(messages if wanted else []):
        if message["role"] == "assistant":
            if seen:
                return turn
        else:
            shown = _LAYOUT.sub("", message["content"])
            seen = seen or any(letters in shown for letters in wanted)
    return None


RUNS = RowFormat("AgentDojo", is_run, lambda run, _name: [read_run(run)])
