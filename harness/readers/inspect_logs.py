"""Inspect logs, through Inspect's own reader."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from harness.errors import InputError
from harness.readers.conversations import AFTER_EXAMPLES, Conversation, Skipped, Start
from harness.readers.formats import FileFormat
from harness.readers.messages import convert_messages, convert_tools
from harness.readers.petri import TargetCall, read_branches

if TYPE_CHECKING:
    from inspect_ai.log import EvalSample, EvalSpec


def is_json_log(record: dict[str, Any]) -> bool:
    return isinstance(record.get("eval"), dict) and "task" in record["eval"]


def read_log(path: Path, name: str, form: Literal["eval", "json"]) -> Iterator[Conversation | Skipped]:
    try:
        from inspect_ai.log import read_eval_log, resolve_sample_attachments
    except ImportError as error:
        raise InputError(f"{path}: reading Inspect logs needs Inspect: pip install inspect-ai") from error
    try:
        log = read_eval_log(path, format=form)
    except Exception as error:  # zip, zstd, JSON and schema errors share no base class
        raise InputError(f"{path}: Inspect cannot read this log ({error!s:.300})") from error
    if not log.samples:
        yield Skipped(name, f"the log has no samples (its status is {log.status})", log.eval.task)
    samples = log.samples or []
    samples.reverse()
    while samples:  # attachments expand a sample many times over, so one is resolved at a time and then let go
        yield from _read_sample(resolve_sample_attachments(samples.pop(), "core"), log.eval, name)


def _read_sample(sample: "EvalSample", spec: "EvalSpec", log_name: str) -> Iterator[Conversation]:
    name = f"{log_name}/{sample.id}/{sample.epoch}"
    fields = {
        "task": spec.task,
        "model": spec.model,
        "id": sample.id,
        "epoch": sample.epoch,
        "metadata": sample.metadata,
        "scores": {scorer: score.value for scorer, score in (sample.scores or {}).items()},
    }
    conversation = Conversation(name, [], fields, dict(fields), group=f"{spec.task}/{sample.id}", domain=spec.task)
    if sample.error or sample.invalidation:
        conversation.unusable = "the sample ended in an error" if sample.error else "the sample was invalidated"
        yield conversation
        return
    calls = [event for event in sample.events if event.event == "model"]
    if "auditor" in {*(spec.model_roles or ()), *(call.role for call in calls)}:
        answered = (call for call in calls if call.role == "target" and not call.error and call.output.choices)
        yield from read_branches(conversation, map(_target_call, answered))
        return
    conversation.messages = convert_messages(_dump(sample.messages))
    conversation.tools = convert_tools(_dump(calls[0].tools if calls else []))
    conversation.actor = spec.model
    turns = conversation.turns
    generated = [turn for turn in turns if sample.messages[turn].source != "input"]
    if generated and generated != turns:
        conversation.start = Start(generated[0], AFTER_EXAMPLES)
    yield conversation


def _target_call(event: Any) -> TargetCall:
    messages = convert_messages(_dump([*event.input, event.output.message]))
    return TargetCall(messages, convert_tools(_dump(event.tools)), event.model)


def _dump(models: list[Any]) -> list[dict[str, Any]]:
    return [model.model_dump(mode="json", exclude_none=True) for model in models]


EVAL_FILES = FileFormat("Inspect", lambda path: path.suffix.lower() == ".eval", partial(read_log, form="eval"))
