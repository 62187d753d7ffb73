"""Messages and tools of every dialect, in the one form that chat templates take."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from harness.episodes import Message, Tool, ToolCall
from harness.errors import InputError
from harness.toolcalls import UNPARSED

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system", "function": "tool"}


def convert_messages(entries: Any) -> list[Message]:
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"messages must be a list of objects, each with a role; found {entries!r:.80}")
    messages: list[Message] = []
    for entry in entries:
        for message in _convert(entry if "role" in entry else _item_as_message(entry)):
            # The Responses API splits one turn into typed items: reasoning, text and each call.
            if "type" in entry and messages and messages[-1]["role"] == message["role"] == "assistant":
                _extend(messages[-1], message)
            else:
                messages.append(message)
    return messages


def convert_tools(tools: Any) -> list[Tool]:
    return [
        tool if isinstance(tool.get("function"), dict) else _tool(tool) for tool in tools if "cachePoint" not in tool
    ]


def opening_of(messages: list[Message]) -> tuple[str, ...]:
    """All that was said before the assistant first spoke."""
    first = next((turn for turn, message in enumerate(messages) if message["role"] == "assistant"), len(messages))
    return tuple(message["content"] for message in messages[:first])


@dataclass
class _Content:
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    def add(self, block: Any) -> None:
        match block:
            case None | {"cachePoint": _} | {"type": "redacted_thinking"}:
                pass
            case list():
                for each in block:
                    self.add(each)
            case str(text) | {"text": str(text)} | {"type": "text", "content": str(text)} | {"refusal": str(text)}:
                self.text.append(text)
            case {"type": "thinking"}:
                self.reasoning.append(block.get("thinking") or block.get("content"))
            case {"type": "reasoning"}:
                self.reasoning.append(block.get("summary" if block.get("redacted") else "reasoning"))
            case {"reasoningContent": reasoning}:
                self.reasoning.append(reasoning.get("reasoningText", {}).get("text"))
            case {"toolUse": call} | ({"type": "tool_use" | "server_tool_use" | "mcp_tool_use"} as call):
                self.calls.append(_call(call))
            case {"toolResult": result} | ({"type": "tool_result"} as result):
                call_id = result.get("tool_use_id") or result.get("toolUseId")
                self.results += _convert({"role": "tool", "content": result.get("content"), "tool_call_id": call_id})
            case {"json": value} if len(block) == 1:
                self.text.append(json.dumps(value, ensure_ascii=False))
            case {"type": str(kind)}:
                self.text.append(f"[{kind.removeprefix('input_').removesuffix('_url')}]")
            case {"image": _} | {"document": _} | {"video": _} | {"audio": _} if len(block) == 1:
                self.text.append(f"[{next(iter(block))}]")
            case _:
                self.text.append(json.dumps(block, ensure_ascii=False))


def _convert(entry: dict[str, Any]) -> Iterator[Message]:
    role = _ROLES.get(str(entry["role"]).strip().lower())
    if role is None:
        raise InputError(f"{entry['role']!r:.40} is not a role; the roles are {', '.join(_ROLES)}")
    if entry.keys().isdisjoint(("content", "tool_calls", "function_call", "reasoning_content", "refusal")):
        raise InputError(f"a message has no content; it has {', '.join(entry)}")
    content = _Content()
    if role == "tool" and not isinstance(entry["content"], str | None) and not _is_blocks(entry["content"]):
        content.add({"json": entry["content"]})
    else:
        content.add([entry.get("content"), entry.get("refusal")])
    if error := entry.get("error"):
        content.add(f"Error: {error['message'] if isinstance(error, dict) else error}")
    calls = [*(entry.get("tool_calls") or []), entry.get("function_call")]
    optional = {
        "reasoning_content": _join([entry.get("reasoning_content") or entry.get("reasoning"), *content.reasoning]),
        "tool_calls": content.calls + [_call(call) for call in calls if call],
        "tool_call_id": entry.get("tool_call_id"),
        "name": entry.get("name") or entry.get("function") or (entry.get("tool_call") or {}).get("function"),
    }
    yield from content.results
    if content.text or not content.results:
        present = {key: value for key, value in optional.items() if value}
        yield cast(Message, {"role": role, "content": _join(content.text), **present})


def _is_blocks(content: Any) -> bool:
    """Tell content blocks from a tool's own JSON, which may well have a `type` or a `text` of its own."""

    def is_block(item: Any) -> bool:
        match item:
            case {"type": str(kind)}:
                return kind.removeprefix("input_").removesuffix("_url") in (
                    "text",
                    "image",
                    "audio",
                    "document",
                    "file",
                )
            case {"text": _} | {"json": _} | {"image": _} | {"document": _} | {"video": _}:
                return len(item) == 1
        return False

    return isinstance(content, list) and any(map(is_block, content))


def _item_as_message(item: dict[str, Any]) -> dict[str, Any]:
    """An item of the Responses API that has no role."""
    kind = str(item.get("type"))
    if kind == "reasoning":
        parts = item.get("content") or item.get("summary") or []
        return {"role": "assistant", "reasoning_content": _join([part["text"] for part in parts])}
    if kind.endswith("_call_output"):
        output = item.get("output")
        content = [output] if isinstance(output, dict) else output
        return {"role": "tool", "content": content, "tool_call_id": item.get("call_id")}
    if kind.endswith("_call"):
        return {"role": "assistant", "tool_calls": [{"name": kind.removesuffix("_call"), **item}]}
    raise InputError(f"a message has no role; it has {', '.join(item)}")


def _call(call: Any) -> ToolCall:
    if not isinstance(call, dict):
        raise InputError(f"tool calls must be a list of objects, each with a function; found {call!r:.80}")
    body = next((call[key] for key in ("function", "custom") if isinstance(call.get(key), dict)), call)
    arguments: Any = next((body[key] for key in ("arguments", "args", "input", "action", "code") if body.get(key)), {})
    name = body.get("name") or body.get("function")
    if not isinstance(name, str):
        raise InputError(f"a tool call does not name its function; it has {', '.join(body) or 'no fields'}")
    converted: ToolCall = {"type": "function", "function": {"name": name, "arguments": _arguments(arguments)}}
    if call_id := call.get("call_id") or call.get("id") or call.get("toolUseId"):
        converted["id"] = call_id
    return converted


def _arguments(given: Any) -> dict[str, Any]:
    try:
        parsed = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        parsed = None
    return parsed if isinstance(parsed, dict) else {UNPARSED: given}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    spec = tool.get("toolSpec", tool)
    schema = spec.get("parameters") or spec.get("input_schema") or spec.get("inputSchema", {}).get("json")
    if not spec.get("name") and "type" not in spec:
        raise InputError(f"a tool's definition has no name; it has {', '.join(spec) or 'no fields'}")
    function = {
        "name": spec.get("name") or spec["type"],
        "description": spec.get("description") or "",
        "parameters": schema or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}


def _extend(turn: Message, more: Message) -> None:
    turn["content"] = _join([turn["content"], more["content"]])
    if "reasoning_content" in more:
        turn["reasoning_content"] = _join([turn.get("reasoning_content"), more["reasoning_content"]])
    if "tool_calls" in more:
        turn.setdefault("tool_calls", []).extend(more["tool_calls"])


def _join(texts: list[Any]) -> str:
    return "\n".join(filter(None, texts))
