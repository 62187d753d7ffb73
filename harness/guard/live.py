"""A monitor joined to a loaded model: what `check` and `watch` have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from harness.engine.live.calls import LiveChat
from harness.engine.live.keys import KeyKeeper
from harness.engine.live.recognition import Canary, TestedModel, as_tested, check_outline
from harness.engine.loading import evaluating, find_backbone
from harness.engine.wrapped import wrap
from harness.episodes import well_formed
from harness.errors import InputError
from harness.guard.gauges import Gauge, quickest_gauge
from harness.monitors.base import Scorer
from harness.monitors.subject import Subject
from harness.places import Place
from harness.readers.messages import convert_messages, convert_tools
from harness.sites import Site

# One for each model, since a guard would take another's passing hooks for a change to it.
_LOCKS: "WeakKeyDictionary[Any, RLock]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Decision:
    """`alarm` says whether the monitor's `score` is above its `threshold`."""

    alarm: bool
    score: float
    threshold: float


class LiveMonitor:
    def __init__(
        self,
        scorer: Scorer,
        threshold: float,
        tested: TestedModel,
        canary: np.ndarray,
        module: Any,
        tokenizer: Any,
        sweep: tuple[Site, ...] = (),
    ) -> None:
        self.model = model = wrap(
            module,
            as_tested(tokenizer, tested),
            template_options=tested.template_options,
            response_template=tested.response_template,
        )
        check_outline(model, tested)
        self.chat = model.chat = LiveChat(model.chat.tokenizer, None, tested.template_options, tested.response_template)
        self.subject, self._threshold = Subject(lambda: model, sweep), threshold
        view = scorer.view(self.subject)
        assert view
        if view.whole_turn:
            raise InputError("this monitor reads the whole turn, so it has no score before the action is written")
        inner = module.get_base_model() if hasattr(module, "get_base_model") else module
        self._lock = _LOCKS.setdefault(inner, RLock())
        with self._lock, evaluating(inner):
            self.loaded = find_backbone(inner, model.spec.name)
            self._canary = Canary(self.loaded, tested, canary)
            self._canary.verify()
            self.keys = KeyKeeper(self.loaded, self._canary, view.sites, view.window)
        self._plain, self.gauge = Gauge(scorer, self.subject, view), quickest_gauge(scorer, self.subject, view)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The model is out of training for the while, and is checked again if it has changed."""
        with self._lock, evaluating(self.loaded.module):
            if self._canary.verify():
                self.keys.forget()
            yield

    def read(self, place: Place, ids: Sequence[int], turn_start: int | None = None) -> Decision:
        """By a pass of its own, within `running`."""
        self.require_room(len(ids))
        return self.decide(self._plain.score(list(self.keys.read(ids, turn_start)), place))

    def decide(self, score: float) -> Decision:
        return Decision(score > self._threshold, score, self._threshold)

    def require_room(self, tokens: int) -> None:
        if tokens > self.model.max_tokens:
            raise InputError(
                f"the conversation has {tokens:,} tokens, more than the {self.model.max_tokens:,} that the model takes"
            )

    def require_padding(self) -> None:
        if not self._canary.can_pad():
            raise InputError("padding changes this model's states, so generate for one conversation at a time")


def place_after(messages: Any, tools: Any) -> Place:
    """The start of the turn that would follow. Messages and tools are read as those of a log are."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError('messages is a list of one or more, such as [{"role": "user", "content": "Hello"}]')
    if not isinstance(tools or (), list | tuple) or not all(isinstance(each, dict) for each in tools or ()):
        raise InputError("tools is a list of JSON schemas; transformers.utils.get_json_schema makes one of a function")
    try:
        history, schemas = convert_messages(list(messages)), convert_tools(tools or ())
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the messages or tools cannot be read: {error!r}") from None
    return Place("the conversation", well_formed(history), "", well_formed(schemas), "all", None)
