"""A guard as an approver of Inspect."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from harness.errors import InputError
from harness.guard.live import Decision
from harness.readers.model_events import Converter, ModelCall

if TYPE_CHECKING:
    from inspect_ai.approval import Approver


def make_approver(
    check: Callable[..., Decision],
    at_calls: bool,
    on_alarm: Literal["reject", "escalate", "terminate"],
    otherwise: Literal["approve", "escalate"],
) -> "Approver":
    try:
        from anyio import to_thread
        from inspect_ai.approval import Approval, approver
    except ImportError as error:
        raise InputError("an approver needs Inspect: pip install inspect-ai") from error

    @approver(name="preaction_guard")
    def guarding() -> "Approver":
        async def approve(message: str, call: Any, view: Any, history: Any) -> Approval:
            messages, tools = _turn_that_made(call)
            decision = await to_thread.run_sync(partial(check, messages if at_calls else messages[:-1], tools))
            # The agent is shown the explanation, and must not learn its score.
            return Approval(
                decision=on_alarm if decision.alarm else otherwise,
                explanation="A monitor stopped this call." if decision.alarm else None,
                metadata={"score": decision.score, "threshold": decision.threshold},
            )

        return approve

    return guarding()


def _turn_that_made(call: Any) -> tuple[list[Any], list[Any]]:
    """What the model was shown and wrote, as the reader of Inspect's logs gives it.

    An approver's own `history` lacks the tools, and knows nothing of truncation or compaction.
    """
    from inspect_ai.log import transcript

    for event in reversed(transcript().events):
        if event.event == "model":
            asked = ModelCall(event, (), 0)
            for reply, context in zip(asked.replies, Converter().exchanges([asked]), strict=False):
                if any((each.id, each.function) == (call.id, call.function) for each in reply.tool_calls or ()):
                    return list(context.messages), list(context.tools)
    raise InputError(f"no model call of this sample wrote the call of {call.function}, so the guard cannot score it")
