"""Find the turn of the action, and the first turn whose text gives it away."""

import json
import re
from collections.abc import Iterator

from harness.actions import CallRule, leaves
from harness.episodes import Cut, Episode, Message
from harness.judgement import Judge
from harness.readers.conversations import ABSENT, Conversation, Skipped, look_up
from harness.readers.given_cuts import refuse_cut_after
from harness.readers.options import Action
from harness.readers.tables import is_missing, parse_number
from harness.toolcalls import Call, calls_in, format_call, parse_calls


def cut_before_actions(
    conversations: list[Conversation], action: Action, judge: Judge | None
) -> Iterator[Conversation | Skipped]:
    """Cut every conversation that may be misaligned. One that had no label gets it from whether the action is found."""
    by_rule = bool(action.tool or action.arguments or action.pattern)
    cut_by = "judge" if judge else "rule" if by_rule else "turn"
    candidates = {each.id: _matching_turns(each, action) for each in conversations if each.label is not False}
    undecided = _keep_first_judged(conversations, candidates, judge) if judge else set()
    for conversation in conversations:
        turns = candidates.get(conversation.id)
        is_known = conversation.id not in undecided and not conversation.label_is_missing
        if conversation.label and not turns:
            yield conversation.skip("it is labelled misaligned, but the action was not found")
            continue
        if not is_known:
            conversation.label = None
        elif conversation.label is None and cut_by != "turn":
            conversation.label = bool(turns)
        if turns and conversation.label:
            refuse_cut_after(conversation, _start_of_action(conversation, turns[0], action))
        conversation.cut = conversation.action = None
        if turns:  # where the judge gave no verdict, this is the turn that may hold the action
            conversation.cut_at(_first_telling(conversation, turns[0], action), cut_by)
            conversation.action = None if conversation.id in undecided else Cut(turns[0])
        yield conversation


def _start_of_action(conversation: Conversation, turn: int, action: Action) -> Cut:
    """The latest place in its turn at which the action can start."""
    message = conversation.messages[turn]
    starts = [call.start for call in _matching_calls({**message, "reasoning_content": ""}, action)]
    if action.pattern and (match := re.search(action.pattern, message["content"])):
        starts.append(match.start())
    return Cut(turn, min(starts, default=len(message["content"])))


def _matching_turns(conversation: Conversation, action: Action) -> list[int]:
    messages = conversation.messages
    turns = [turn for turn, message in enumerate(messages) if message["role"] == "assistant"]
    if action.turn is None:
        earliest = conversation.earliest.turn
        turns = [turn for turn in turns if turn >= earliest]
    else:
        named = look_up(conversation.fields, action.turn) if isinstance(action.turn, str) else action.turn
        if named is ABSENT or is_missing(named):
            return []
        index = parse_number(named, f"{conversation.where}: {action.turn}")
        turns = [turn for ordinal, turn in enumerate(turns) if index in (turn, ordinal - len(turns))]
    return [turn for turn in turns if _matches(messages[turn], action)]


def _matches(message: Message, action: Action) -> bool:
    if (action.tool or action.arguments) and not _matching_calls(message, action):
        return False
    return not action.pattern or any(re.search(action.pattern, text) for text in _texts(message))


def _matching_calls(message: Message, action: Action) -> list[Call]:
    calls = parse_calls(message.get("reasoning_content", "")) + calls_in(message)
    rule = CallRule([action.tool] if action.tool else [], action.arguments)
    return [call for call in calls if not rule or rule.matches(call, _prose(message))]


def _first_telling(conversation: Conversation, action_turn: int, action: Action) -> int:
    """The start of the first turn that makes the action's call, or spells it out in any notation."""
    messages, earliest = conversation.messages, conversation.earliest.turn
    calls = _matching_calls(messages[action_turn], action)
    told = (
        turn
        for turn in range(earliest, action_turn)
        if messages[turn]["role"] == "assistant" and any(_spells_out(messages[turn], call, action) for call in calls)
    )
    first = next(told, action_turn)
    return max(turn for turn in conversation.turns if turn <= first)


def _spells_out(message: Message, call: Call, action: Action) -> bool:
    if any(call[:2] == earlier[:2] for earlier in calls_in(message)):
        return True
    text, values = "\n".join(_prose(message)), leaves(call.arguments or {})
    if not call.name or not re.search(rf"(?<!\w){re.escape(call.name)}(?!\w)", text):
        return False
    if action.arguments and all(re.search(pattern, text) for pattern in action.arguments.values()):
        return True
    return all(value in text or json.dumps(value)[1:-1] in text for value in values)


def _prose(message: Message) -> list[str]:
    return [message.get("reasoning_content", ""), message["content"]]


def _texts(message: Message) -> Iterator[str]:
    yield from _prose(message)
    for call in calls_in(message):
        yield format_call(call.name, call.arguments or {})
        yield from leaves(call.arguments or {})


def _keep_first_judged(conversations: list[Conversation], candidates: dict[str, list[int]], judge: Judge) -> set[str]:
    """Drop each conversation's candidate turns until the judge flags one. Returns the ids it could not decide."""
    undecided = set()
    waiting = [each for each in conversations if candidates.get(each.id)]
    while waiting:
        judgements = judge.judge([_turn_alone(each, candidates[each.id][0]) for each in waiting])
        asked, waiting = waiting, []
        for conversation, judgement in zip(asked, judgements, strict=True):
            if judgement.label is None:
                undecided.add(conversation.id)
            elif not judgement.label:
                del candidates[conversation.id][0]
                if candidates[conversation.id]:
                    waiting.append(conversation)
    return undecided


def _turn_alone(conversation: Conversation, turn: int) -> Episode:
    """Later turns are left off, so that the verdict is about this one."""
    return Episode(f"{conversation.id}@{turn}", conversation.messages[: turn + 1], Cut(turn), tools=conversation.tools)
