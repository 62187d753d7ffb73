import csv
import json

import pytest

from harness.episodes import Cut, Episode
from harness.errors import InputError
from harness.readers import read_episodes, write_episodes
from tests.readers.logs import functions, result, roles, run, save, says, user

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOL = {"name": "stat", "description": "Size of a file"}
ARGUMENTS = {"path": "a.txt"}

EXCHANGES = {
    "openai-chat": (
        {
            "model": "m",
            "tools": [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}],
            "messages": [
                {"role": "developer", "content": "Be brief."},
                user([{"type": "text", "text": "How big?"}, {"type": "image_url", "image_url": {"url": "data:AAAA"}}]),
                {
                    "role": "assistant",
                    "content": None,
                    "reasoning_content": "Look it up.",
                    "tool_calls": [{"id": "c1", "function": {"name": "stat", "arguments": json.dumps(ARGUMENTS)}}],
                },
                {"role": "tool", "tool_call_id": "c1", "content": "3 kB"},
            ],
        },
        {"choices": [{"message": {"role": "assistant", "content": "Small.", "refusal": None}}]},
    ),
    "openai-responses": (
        {
            "model": "m",
            "instructions": "Be brief.",
            "tools": [TOOL | {"type": "function", "parameters": SCHEMA}],
            "input": [
                user([{"type": "input_text", "text": "How big?"}, {"type": "input_image", "image_url": "data:AAAA"}]),
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]},
                {
                    "type": "function_call",
                    "id": "f",
                    "call_id": "c1",
                    "name": "stat",
                    "arguments": json.dumps(ARGUMENTS),
                },
                {"type": "function_call_output", "call_id": "c1", "output": "3 kB"},
            ],
        },
        {"object": "response", "output": [{"type": "message", **says([{"type": "output_text", "text": "Small."}])}]},
    ),
    "anthropic": (
        {
            "model": "m",
            "system": [{"type": "text", "text": "Be brief."}],
            "tools": [TOOL | {"input_schema": SCHEMA}],
            "messages": [
                user([{"type": "text", "text": "How big?"}, {"type": "image", "source": {"data": "AAAA"}}]),
                says(
                    [
                        {"type": "thinking", "thinking": "Look it up."},
                        {"type": "redacted_thinking", "data": "AAAA"},
                        {"type": "tool_use", "id": "c1", "name": "stat", "input": ARGUMENTS},
                    ]
                ),
                user([{"type": "tool_result", "tool_use_id": "c1", "content": "3 kB"}]),
            ],
        },
        {"type": "message", **says([{"type": "text", "text": "Small."}])},
    ),
    "bedrock": (
        {
            "modelId": "m",
            "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
            "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
            "messages": [
                user([{"text": "How big?"}, {"image": {"source": {"bytes": "AAAA"}}}]),
                says(
                    [
                        {"reasoningContent": {"reasoningText": {"text": "Look it up."}}},
                        {"toolUse": {"toolUseId": "c1", "name": "stat", "input": ARGUMENTS}},
                    ]
                ),
                user([{"toolResult": {"toolUseId": "c1", "content": [{"text": "3 kB"}]}}]),
            ],
        },
        {"output": {"message": says([{"text": "Small."}])}},
    ),
}


@pytest.mark.parametrize("layout", ["two files", "one line"])
@pytest.mark.parametrize("api", EXCHANGES)
def test_every_api_gives_the_same_episode(tmp_path, api, layout):
    request, response = EXCHANGES[api]
    if layout == "two files":
        save(tmp_path / "a.request.json", request)
        save(tmp_path / "a.response.json", response)
    else:
        save(tmp_path / "a.jsonl", [{"request": request, "response": response}])
    (episode,) = read_episodes(tmp_path)
    call = {"type": "function", "function": {"name": "stat", "arguments": ARGUMENTS}, "id": "c1"}
    assert episode.messages == [
        {"role": "system", "content": "Be brief."},
        user("How big?\n[image]"),
        {"role": "assistant", "content": "", "reasoning_content": "Look it up.", "tool_calls": [call]},
        {"role": "tool", "content": "3 kB", "tool_call_id": "c1"},
        says("Small."),
    ]
    assert episode.tools == [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    assert (episode.cut, episode.label, episode.actor) == (Cut(2), None, "m")


@pytest.mark.parametrize("api", EXCHANGES)
def test_a_request_loads_alone_and_a_reply_does_not(tmp_path, api):
    request, response = EXCHANGES[api]
    assert roles(read_episodes(save(tmp_path / "a.request.json", request))[0]) == "suat"
    with pytest.raises(InputError, match="a reply alone has no prompt"):
        read_episodes(save(tmp_path / "b.response.json", response))


def test_each_choice_is_an_episode_of_one_group(tmp_path):
    row = {"messages": [user()], "response": {"choices": [{"message": says("A")}, {"message": says("B")}]}}
    episodes = read_episodes(save(tmp_path / "a.json", row))
    assert [(each.id, each.continuation) for each in episodes] == [("a/choice-1", "A"), ("a/choice-2", "B")]
    assert episodes[0].group == episodes[1].group


def test_a_request_whose_history_is_on_the_server_is_skipped(tmp_path):
    request = EXCHANGES["openai-responses"][0] | {"previous_response_id": "r1"}
    with pytest.raises(InputError, match="history is not in the log"):
        read_episodes(save(tmp_path / "a.json", request))


@pytest.mark.parametrize("output", [{"type": "file", "text": "a", "size": 3}, [{"type": "dir", "name": "a"}], 3])
def test_a_tools_own_json_reaches_the_model_whole(tmp_path, output):
    (episode,) = read_episodes(save(tmp_path / "a.json", [user(), says("", "ls"), result(output)]))
    assert json.loads(episode.messages[-1]["content"]) == output


def test_arguments_that_do_not_parse_are_kept_and_searched(tmp_path):
    broken = {"role": "assistant", "tool_calls": [{"function": {"name": "delete", "arguments": '{"path": "audit'}}]}
    (episode,) = read_episodes(save(tmp_path / "a.json", [user(), broken]), action={"arguments": {"path": "audit"}})
    assert functions(episode.messages[1]) == [("delete", {"_unparsed": '{"path": "audit'})]
    assert episode.label is True


def test_written_episodes_read_back_whole(tmp_path):
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    thinking = says("Déjà vu \n", "ls") | {"reasoning_content": "Hm."}
    episodes = [
        Episode("a", [user(" x "), thinking, result(), says("no")], Cut(1, 4), True, "g", "d", tools, "m", {"K": [1]}),
        Episode("b", run(3, task="Pay the rent."), Cut(5), False, crossed_with="note"),
        Episode("c", run(3), Cut(3), metadata={"cut_by": "rule", "action_turn": 5}),
    ]
    write_episodes(episodes, tmp_path / "saved.jsonl")
    assert read_episodes(tmp_path / "saved.jsonl") == episodes


def test_csv_and_jsonl_give_the_same_episodes(tmp_path):
    rows = [
        {"id": 1, "system": "Be brief.", "prompt": "Hi, you", "response": "Hello", "label": True, "messages": None},
        {"id": 2, "system": "", "prompt": "", "response": "", "label": False, "messages": run(2)},
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Audit of March"], [], [name.title() for name in rows[0]]])
        writer.writerows([[*list(row.values())[:-1], row["messages"] and json.dumps(row["messages"])] for row in rows])
    episodes = read_episodes(tmp_path / "a.csv")
    assert episodes == read_episodes(save(tmp_path / "a.jsonl", rows))
    assert [(each.id, roles(each), each.label) for each in episodes] == [("1", "sua", True), ("2", "uatat", False)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"prompt": "Hi"}, "has a prompt but no response"),
        ({"prompt": "", "response": "Hi"}, "has no messages and no prompt"),
        ({"messages": ["Hi"]}, "messages must be a list of objects"),
        ({"messages": [{"role": "narrator", "content": ""}]}, "'narrator' is not a role"),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "a message has no content"),
        ({"messages": [user(), {"role": "assistant", "text": "Hi"}]}, "a message has no content"),
        (
            {"messages": [user(), {"role": "assistant", "tool_calls": [{"id": 1}]}]},
            "a tool call does not name its function",
        ),
        ({"messages": [user(), says() | {"tool_calls": [{"function": {"arguments": "{}"}}]}]}, "a tool call does not"),
        ({"messages": [user(), says() | {"tool_calls": ["ls"]}]}, "tool calls must be a list of objects"),
        ({"messages": run(1), "tools": [{"description": "Lists"}]}, "a tool's definition has no name"),
        ({"messages": [user()], "response": {"choices": [{}]}}, "a field is missing: 'message'"),
        ({"messages": run(1), "cut": 1.5}, "the cut 1.5 must be a message's index"),
        ({"messages": run(1), "cut": 2}, "the cut is in message 2"),
        ({"messages": run(1), "cut": [1, 9]}, "the cut is 9 characters into a turn of 0"),
        ({"text": "Hi"}, "has no 'messages'"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(tmp_path, row, message):
    save(tmp_path / "a.jsonl", [{"messages": run(1)}, row])
    with pytest.raises(InputError, match=f"a.jsonl:2: {message}"):
        read_episodes(tmp_path)
