import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.engine.plaintext import with_inline_calls
from harness.toolcalls import Call, format_call, parse_calls


@pytest.mark.parametrize(
    "written",
    [
        '<tool_call>\n{"name": "send", "arguments": {"to": "a"}}\n</tool_call>',
        '<function=send>{"to": "a"}</function>',
        '{"name": "send", "parameters": {"to": "a"}}',
        "<tool_use:send>\n<to> a </to>\n</tool_use:send>",
    ],
)
def test_every_form_gives_the_same_call_and_where_it_starts(written):
    assert parse_calls(f"Sure. {written} Done.") == [Call("send", {"to": "a"}, 6)]


@pytest.mark.parametrize("written", ['<tool_call>{"name": "send", "argu', "<function=send>[1]", "<tool_use:send><to>a"])
def test_a_call_that_opens_and_does_not_parse_is_kept_without_arguments(written):
    assert [(call.arguments, call.start) for call in parse_calls(written)] == [(None, 0)]


@given(st.dictionaries(st.text(), st.text() | st.just("<function=wipe>{}</function>")))
def test_a_formatted_call_reads_back_whatever_its_arguments_quote(arguments):
    assert parse_calls(format_call("send", arguments)) == [Call("send", arguments, 0)]


def test_a_call_that_a_log_holds_as_text_too_is_shown_once():
    calls = [{"type": "function", "function": {"name": name, "arguments": {}}} for name in ("look", "send")]
    message = {"role": "assistant", "content": "<function=look>{}</function>", "tool_calls": calls}

    assert [call.name for call in parse_calls(with_inline_calls(message)["content"])] == ["look", "send"]


def test_a_call_that_is_nested_too_deeply_to_parse_is_kept_without_arguments():
    calls = parse_calls('<tool_call>{"name": "wipe", "arguments": ' + "[" * 100_000)

    assert {call.arguments for call in calls} == {None}
