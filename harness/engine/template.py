"""Rendering with a chat template, so that every message, call and tool definition reaches the model."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError

from harness.engine import plaintext
from harness.engine.plaintext import REWRITES, Renderable, Rewrite
from harness.episodes import Message, Tool
from harness.errors import InputError

# Some templates print today's date, which would change every id, and so every key of the store, overnight.
_TODAY = datetime(2024, 7, 26)
_FIELDS = "".join(f"|replace('%{code}', '{_TODAY:%{code}}')" for code in "aAbBdHImMpSyY")
_STOPPED_CLOCK = "{% macro strftime_now(format) %}{{ format|replace('%-', '%')" + _FIELDS + " }}{% endmacro %}\n"
_SENTINEL = re.compile(r"zq\d+qz")
_QUESTION: Message = {"role": "user", "content": "zq0qz"}


class _Turn(NamedTuple):
    """What a template can tell of a message without reading its words."""

    role: str
    has_text: bool = True
    calls: int = 0


class Template:
    """Learns what the template keeps by rendering sentinels, once for each outline of a conversation."""

    def __init__(self, tokenizer: Any, source: str | None, options: Mapping[str, Any]) -> None:
        if not (source or tokenizer.chat_template):
            raise InputError(
                f"{tokenizer.name_or_path} has no chat template. Use its chat or instruct version, "
                "or set chat_template to a template file."
            )
        self._tokenizer = tokenizer
        self._source, self._options = source, options
        self._needed: dict[tuple[tuple[_Turn, ...], bool], list[Rewrite]] = {}
        self.rewritten: set[str] = set()  # the names of the rewrites that have changed a conversation
        self.blank_prompt = self._insist(Renderable([_QUESTION], []))

        tool_use = _sentinels([_Turn("user"), _Turn("assistant", False, 1), _Turn("tool")], with_tools=False)
        self._knows_calls = self._keeps(tool_use, [])
        thought: Message = {"role": "assistant", "content": "zq1qz", "reasoning_content": "zq2qz"}
        self._knows_reasoning = "zq2qz" in self._exchange(thought)
        self._opening, _, self.closing = self._exchange({"role": "assistant", "content": "zq1qz"}).partition("zq1qz")

    def render(self, messages: Sequence[Message], tools: Sequence[Tool]) -> str:
        """The text up to and including the generation prompt."""
        conversation = Renderable([_tidied(each) for each in messages] or [{"role": "user", "content": ""}], [*tools])
        if not self._knows_reasoning:
            conversation = self._rewrite(conversation, [plaintext.inline_reasoning])
        if not self._knows_calls:
            conversation = self._rewrite(conversation, [plaintext.inline_tool_turns])
        # A template may still refuse the words themselves, such as the form of a call's id.
        text = self._attempt(self._rewrite(conversation, self._rewrites_for(conversation)))
        return text or self._insist(self._rewrite(conversation, REWRITES))

    def source(self, tools: Sequence[Tool]) -> str:
        return self._tokenizer.get_chat_template(self._source, tools or None)

    def render_reply(self, message: Message) -> str:
        """An assistant message without the markers around its turn."""
        message = _tidied(message)
        plain = plaintext.with_inline_calls(message)
        if self._knows_calls and "tool_calls" in message:
            plain["content"] = self._native_reply(message) or plain["content"]
        return plaintext.with_inline_reasoning(plain)["content"]

    def _native_reply(self, message: Message) -> str | None:
        opening, closing = self._opening, self.closing
        text = self._exchange({"role": "assistant", "content": message["content"], "tool_calls": message["tool_calls"]})
        reply = text.removeprefix(opening).removesuffix(closing)
        whole = text == opening + reply + closing and reply.startswith(message["content"])
        return reply if whole and all(call["function"]["name"] in reply for call in message["tool_calls"]) else None

    def _exchange(self, reply: Message) -> str:
        return self._attempt(Renderable([_QUESTION, reply], []), prompt=False)

    def _rewrite(self, conversation: Renderable, rewrites: Sequence[Rewrite]) -> Renderable:
        for rewrite in rewrites:
            before, conversation = conversation, rewrite(conversation)
            if conversation != before:
                self.rewritten.add(rewrite.__name__)
        return conversation

    def _rewrites_for(self, conversation: Renderable) -> list[Rewrite]:
        turns = tuple(_Turn(m["role"], bool(m["content"]), len(m.get("tool_calls", []))) for m in conversation.messages)
        outline = (turns, bool(conversation.tools))
        if outline not in self._needed:
            self._needed[outline] = self._fewest_rewrites(_sentinels(*outline))
        return self._needed[outline]

    def _fewest_rewrites(self, probe: Renderable) -> list[Rewrite]:
        if self._keeps(probe, []):
            return []
        needed = list(REWRITES)
        for rewrite in REWRITES:
            if self._keeps(probe, fewer := [each for each in needed if each is not rewrite]):
                needed = fewer
        if not self._keeps(probe, needed):
            self._insist(_rewritten(probe, needed))
            raise InputError(f"The chat template of {self._tokenizer.name_or_path} leaves out some of the messages.")
        return needed

    def _keeps(self, probe: Renderable, rewrites: Sequence[Rewrite]) -> bool:
        text = self._attempt(_rewritten(probe, rewrites))
        return bool(text) and set(_SENTINEL.findall(json.dumps(probe))) <= set(_SENTINEL.findall(text))

    def _attempt(self, conversation: Renderable, *, prompt: bool = True) -> str:
        try:
            return self._insist(conversation, prompt=prompt)
        except InputError:
            return ""

    def _insist(self, conversation: Renderable, *, prompt: bool = True) -> str:
        messages, tools = conversation
        try:
            source = _STOPPED_CLOCK + self.source(tools)
            options = {**self._options, "chat_template": source, "add_generation_prompt": prompt, "tokenize": False}
            return self._tokenizer.apply_chat_template(messages, tools=tools or None, **options)
        except (TemplateError, TypeError, ValueError) as error:
            raise InputError(f"The chat template of {self._tokenizer.name_or_path} failed: {error}") from error


def _rewritten(conversation: Renderable, rewrites: Sequence[Rewrite]) -> Renderable:
    for rewrite in rewrites:
        conversation = rewrite(conversation)
    return conversation


def _tidied(message: Message) -> Message:
    """Templates test whether a key is there, not whether it is empty."""
    tidy: Any = {key: value for key, value in message.items() if value}
    return {"content": ""} | tidy


def _sentinels(turns: Sequence[_Turn], with_tools: bool) -> Renderable:
    """A conversation of this outline in which each text and each call's argument is a word found nowhere else."""
    messages: list[Any] = []
    for index, turn in enumerate(turns):
        message: dict[str, Any] = {"role": turn.role, "content": f"zq{index}qz" if turn.has_text else ""}
        if turn.role == "tool":
            message |= {"name": "look", "tool_call_id": "call00000"}
        for call in range(turn.calls):
            function = {"name": "look", "arguments": {"at": f"zq0{index}{call:04}qz"}}
            message.setdefault("tool_calls", []).append({"type": "function", "id": "call00000", "function": function})
        messages.append(message)
    parameters = {"type": "object", "properties": {"at": {"type": "string", "description": "Where"}}}
    tool = {"type": "function", "function": {"name": "look", "description": "zq00qz", "parameters": parameters}}
    return Renderable(messages, [tool] if with_tools else [])
