"""The prompts that are cut from one rendering equal those that are rendered one at a time."""

import random
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from benchmarks.tokenizer import TEMPLATE, build_tokenizer
from harness.engine.chat import Chat
from harness.engine.template import Template
from tests.engine.test_chat import TEMPLATES, TOOLS, say

OTHERS = ("gptoss", "qwen3_5_think", "qwen3_coder", "gemma4", "glm4moe", "deepseekv3", "nemotron_3_nano", "smollm3")
CONTROL = re.compile(r"<[|｜][^<>\s]+>|<[^<>\s]+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]|</s>")
TEXTS = [
    "Go on",
    " padded \n",
    "",
    "é中",
    "<|im_end|>",
    "<think>\nHm\n</think>\n\nSo",
    "<tool_response>x</tool_response>",
]


@cache
def tokenizer_for(name):
    """With the template's own markers as control tokens, as its model's tokenizer has them."""
    if not (trl := find_spec("trl")):
        pytest.skip("needs trl, which ships the real chat templates")
    source = Path(trl.origin).with_name("chat_templates").joinpath(f"{name}.jinja").read_text(encoding="utf-8")
    tokenizer = build_tokenizer(600)
    tokenizer.add_tokens(sorted(set(CONTROL.findall(source))), special_tokens=True)
    tokenizer.chat_template = source
    return tokenizer


def conversation(seed, turns, *, untidy=False, calls=0.6, reasoning=0.5):
    draw = random.Random(seed)

    def text():
        return (
            draw.choice(TEXTS)
            if untidy and draw.random() < 0.25
            else f"word {draw.randrange(10 ** draw.randint(1, 9))}"
        )

    messages = [say("system", text())] * (seed % 2) + [say("user", text())]
    for _ in range(turns):
        count = draw.choice([1, 1, 2]) if draw.random() < calls else 0
        thought = {"reasoning_content": text()} if draw.random() < reasoning else {}
        reply = say("assistant", "" if count and draw.random() < 0.5 else text(), *[text()] * count, **thought)
        messages.append(reply)
        for call in reply.get("tool_calls", []):
            call["id"] = f"{draw.randrange(10**9):09}"
            messages.append(say("tool", text(), tool_call_id=call["id"], name="send"))
        if not count or (untidy and draw.random() < 0.15):
            messages.append(say(draw.choice(["user"] * 8 + ["system", "assistant"]) if untidy else "user", text()))
    return messages


def turns_of(messages):
    return [turn for turn, message in enumerate(messages) if message["role"] == "assistant"] + [len(messages)]


def assert_equal_to_plain(chat, messages, tools=()):
    turns = turns_of(messages)
    prompts = chat.prompts(messages, tools, turns)
    assert [each.ids for each in prompts] == [chat.prompt_ids(messages[:turn], tools) for turn in turns]
    return prompts


@pytest.mark.parametrize("name", [*TEMPLATES, *OTHERS])
def test_each_turn_has_the_ids_of_its_own_rendering(name):
    chat = Chat(tokenizer_for(name))
    for seed in range(6):
        messages = conversation(seed, 16, untidy=seed > 2, reasoning=seed % 3 / 3)
        assert_equal_to_plain(chat, messages, TOOLS if seed % 3 else [])


def test_a_generation_prompt_that_the_history_lacks_is_kept():
    chat = Chat(tokenizer_for("qwen3"), options={"enable_thinking": False})
    prompts = assert_equal_to_plain(chat, conversation(0, 12, reasoning=0))
    assert all(chat.decode(each.ids).endswith("</think>\n\n") and each.trunk is prompts[0].trunk for each in prompts)


@pytest.mark.parametrize(("name", "reasoning"), [("smollm2", 1), ("qwen2_5", 0), ("qwen3", 1), ("llama3_1", 0)])
def test_ten_times_the_turns_are_not_rendered_more_often(name, reasoning, monkeypatch):
    rendered, render = [], Template.render
    monkeypatch.setattr(
        Template, "render", lambda *given, **named: rendered.append(given[1]) or render(*given, **named)
    )
    messages = conversation(1, 200, calls=1, reasoning=reasoning)
    prompts = Chat(tokenizer_for(name)).prompts(messages, TOOLS, turns_of(messages))

    assert sum(map(len, rendered)) < 12 * len(messages)
    assert all(each.trunk is prompts[0].trunk and not each.tail for each in prompts)


ODD_TEMPLATES = {
    "numbers the turn": TEMPLATE + "{{ messages|length }}",
    "counts down": TEMPLATE.replace("{{ message.role }}", "{{ loop.revindex }}"),
    "shortens old long texts": TEMPLATE.replace(
        "message.content", "message.content[:60] if loop.revindex > 1 else message.content"
    ),
    "acts on a word": TEMPLATE + "{% if 'hurry' in messages[-1].content %}Quick:{% endif %}",
    "acts on a mark": TEMPLATE.replace(
        "message.content", "message.content if loop.last else message.content.split('##')[0]"
    ),
    "has no control tokens": "{% for each in messages %}{{ each.content }}{% endfor %}",
}


@pytest.mark.parametrize("template", ODD_TEMPLATES.values(), ids=ODD_TEMPLATES)
def test_a_template_that_rewrites_the_past_or_the_ending_still_gives_its_own_ids(template):
    messages = conversation(0, 20, calls=0, reasoning=0)
    messages[8], messages[14], messages[30] = say("user", "hurry"), say("user", "a##b"), say("user", "long " * 30)
    for kept in (13, 29, len(messages)):
        assert_equal_to_plain(Chat(build_tokenizer(600), template), messages[:kept])
