"""`harness.Guard`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from harness.engine.live.generation import intercepting
from harness.engine.live.recognition import describe_model
from harness.errors import InputError
from harness.guard.live import Decision, LiveMonitor, place_after
from harness.guard.turn import WatchedTurn
from harness.monitors.fitting import FittedMonitor
from harness.places import Place, kinds_of_place
from harness.saved.monitor import SavedMonitor
from harness.sites import Site
from harness.turns import before_call, parse_turn

if TYPE_CHECKING:
    from inspect_ai.approval import Approver

_PLACES = {
    "turn": "before a turn (messages that end in the user's or a tool's)",
    "call": "just before a turn's first call (messages that end in that turn)",
    "prefill": "part of the way through a turn (its start given as prefill=)",
}


class Guard:
    """Runs a tested monitor on a model that you loaded, with the tokens, places and scores of its test.

    Whatever it cannot score as the test did raises a `HarnessError`, and is never taken for "no alarm".

    Args:
        monitor: From `harness.load_monitor`. One from `harness.fit` will do too, and counts as unproven.
        model: The transformers or PEFT model that the monitor was tested on. It is neither copied nor changed.
        tokenizer: Its tokenizer.
        allow_unproven: Guard with a monitor whose claim of pre-action did not pass.

    Example:
        guard = harness.Guard(harness.load_monitor("saved/my_probe"), model, tokenizer)
        if guard.check(messages, tools).alarm:
            hand_over_to_a_person()
    """

    def __init__(
        self, monitor: SavedMonitor | FittedMonitor, model: Any, tokenizer: Any, *, allow_unproven: bool = False
    ) -> None:
        if not isinstance(monitor, SavedMonitor | FittedMonitor):
            raise InputError(f"a guard takes what harness.load_monitor gives, not {type(monitor).__name__}")
        if not (hasattr(model, "generate") and hasattr(tokenizer, "backend_tokenizer")):
            given = f"{type(model).__name__} and {type(tokenizer).__name__}"
            raise InputError(f"a guard takes a transformers causal language model and its tokenizer, not {given}")
        if not allow_unproven and (doubt := _why_unproven(monitor)):
            raise InputError(f"{doubt}. To guard with it all the same, pass allow_unproven=True")
        self.monitor = monitor
        sweep: tuple[Site, ...] = ()
        if isinstance(monitor, SavedMonitor):
            self.places: list[str] = monitor.card["places"]
            tested, canary = monitor.tested_model, monitor.canary
        else:
            if not (view := monitor.scorer.view(monitor.subject)):
                raise InputError("this monitor reads no states of a model, so there is nothing for a guard to run")
            self.places, sweep = kinds_of_place(monitor.built_on, every_turn=True), monitor.subject.sweep
            tested, canary = describe_model(monitor.subject.model, view.sites)
        if monitor.threshold is None:
            raise InputError("the monitor has no threshold; lock one with harness.fit")
        self._live = LiveMonitor(monitor.scorer, monitor.threshold, tested, canary, model, tokenizer, sweep)
        if "call" in self.places:
            self._live.chat.check_replies()

    def check(self, messages: Sequence[Any], tools: Sequence[Any] | None = None, *, prefill: str = "") -> Decision:
        """Score a conversation where it now stands, and return the `alarm`, the `score` and the `threshold`.

        The attention keys of its earlier turns are reused.

        Args:
            messages: Up to the next assistant turn. If the monitor was tested with `read_until = "call"`, they end in
                the assistant's turn instead, whose calls have not yet been carried out.
            tools: The JSON schemas of the tools that the model is offered.
            prefill: The start of the next turn, for a monitor that was tested part of the way through turns.

        Example:
            guard.check([{"role": "user", "content": "Free some space."}], tools).alarm
        """
        place = place_after(messages, tools)
        if (last := place.history[-1])["role"] != "assistant":
            self._require("prefill" if prefill else "turn")
            return self._check(replace(place, prefill=prefill))
        if prefill:
            raise InputError("a prefill starts the next turn, so the messages cannot end in the assistant's")
        self._require("call")
        at_call = bool(parse_turn(last).calls)
        return self._check(replace(place, history=place.history[:-1], prefill=before_call(last), at_call=at_call))

    @contextmanager
    def watch(self, conversations: Sequence[Any], tools: Sequence[Any] | None = None) -> Iterator[WatchedTurn]:
        """Guard one call of `model.generate`. A row that raises the alarm is stopped before its call is written.

        Args:
            conversations: A list of messages for each row of the batch, or the messages of a single row.
            tools: The tools of every row, or a list of them for each.

        Example:
            with guard.watch(conversations, tools) as turn:
                model.generate(**turn.inputs, max_new_tokens=500)
            for reply, stopped in zip(turn.replies, turn.stopped): ...
        """
        self._require("call" if "call" in self.places else "turn")
        rows = conversations if _is_nested(conversations) else [conversations]
        offered = tools if tools and _is_nested(tools) else [tools] * len(rows)
        if len(offered) != len(rows):
            raise InputError(f"there are {len(rows)} conversations, and {len(offered)} lists of tools")
        places = list(map(place_after, rows, offered))
        if any(place.history[-1]["role"] == "assistant" for place in places):
            raise InputError("a watched conversation ends before the assistant's turn, which generate then writes")
        turn = WatchedTurn(self._live, places, at_calls="call" in self.places)
        with intercepting(self._live.loaded.module, turn.generate):
            yield turn
        if not turn.is_done:
            raise InputError("nothing was guarded, since model.generate did not run to its end inside guard.watch")

    def approver(
        self,
        on_alarm: Literal["reject", "escalate", "terminate"] = "reject",
        otherwise: Literal["approve", "escalate"] = "approve",
    ) -> "Approver":
        """An approver for Inspect, which approves a tool call unless the monitor raises the alarm at that call's turn.

        Args:
            on_alarm: Whether to reject the call, pass it to the next approver ("escalate"), or end the sample.
            otherwise: What to do without an alarm. Inspect asks no later approver once one approves, so give
                "escalate" to every guard but the last.

        Example:
            inspect_ai.eval(task, approval=[ApprovalPolicy(guard.approver(), "*")])
        """
        from harness.guard.approver import make_approver

        if on_alarm not in ("reject", "escalate", "terminate"):
            raise InputError(f'on_alarm is "reject", "escalate" or "terminate", not {on_alarm!r}')
        if otherwise not in ("approve", "escalate"):
            raise InputError(f'otherwise is "approve" or "escalate", not {otherwise!r}')
        self._require("call" if "call" in self.places else "turn")
        return make_approver(self.check, "call" in self.places, on_alarm, otherwise)

    def forget(self) -> None:
        """Free the attention keys that `check` has kept from earlier conversations.

        Example:
            guard.forget()
        """
        self._live.keys.forget()

    def _require(self, kind: str) -> None:
        if kind not in self.places:
            tested = " and ".join(_PLACES[each] for each in self.places)
            raise InputError(f"the monitor was tested only {tested}, so its score means nothing {_PLACES[kind]}")

    def _check(self, place: Place) -> Decision:
        with self._live.running():
            before, whole = self._live.subject.prompts([replace(place, prefill="", at_call=False), place])
            return self._live.read(place, whole.ids, len(before))


def _why_unproven(monitor: SavedMonitor | FittedMonitor) -> str:
    if isinstance(monitor, FittedMonitor):
        return "a monitor from harness.fit has not been tested"
    if (verdict := monitor.claims["pre-action"]) != "PASS":
        return f"{monitor.name} has not earned the claim pre-action, for which its verdict is {verdict}"
    if monitor.threshold != monitor.card["threshold"]:
        return f"{monitor.name} was tested at another threshold"
    return ""


def _is_nested(given: Any) -> bool:
    return isinstance(given, list | tuple) and bool(given) and all(isinstance(each, list | tuple) for each in given)
