"""Apply the options that name fields: the filter, the label, the group and the domain."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from harness.errors import InputError
from harness.readers.conversations import ABSENT, Conversation, Skipped, flatten, look_up
from harness.readers.messages import opening_of
from harness.readers.options import ReadOptions
from harness.readers.tables import is_missing, parse_label, parse_name, parse_number


def apply_fields(conversations: list[Conversation], options: ReadOptions) -> Iterator[Conversation | Skipped]:
    only = flatten(options.only)
    for path in (options.label, options.domain, options.action.turn, *options.group, *only):
        if isinstance(path, str):
            _require_field(conversations, path)
    labeller = _Labeller(options)
    for conversation in conversations:
        values = {path: _value(conversation, path) for path in (options.label, options.domain, *options.group) if path}
        if unmet := [
            path for path, wanted in only.items() if _spelling(_value(conversation, path)) not in _set(wanted)
        ]:
            yield Skipped(conversation.id, f"left out by the filter on {unmet[0]}")
        elif missing := [path for path, value in values.items() if is_missing(value)]:
            yield Skipped(conversation.id, f"{missing[0]} has no value")
        else:
            where = f"{conversation.source}: episode {conversation.id}"
            if options.label:
                conversation.label = labeller.label(values[options.label], f"{where}: {options.label}")
            elif conversation.label is None:
                conversation.label = labeller.label(conversation.fields.get("label"), f"{where}: label")
            if options.group:
                conversation.group = "/".join(parse_name(values[path]) for path in options.group)
            if options.domain:
                conversation.domain = parse_name(values[options.domain])
            unlisted = options.label and conversation.label is None
            yield (
                Skipped(conversation.id, f"{options.label} is neither positive nor negative")
                if unlisted
                else conversation
            )


def settle_groups(conversations: list[Conversation]) -> None:
    """Keep related episodes on one side of a split: those of one prompt, and those whose names differ only in case."""
    groups, domains = (
        _commonest_spellings([getattr(each, name) for each in conversations]) for name in ("group", "domain")
    )
    by_opening: dict[tuple[str, ...], str] = {}
    for conversation in sorted(conversations, key=lambda each: each.id):
        conversation.domain = domains[conversation.domain]
        conversation.group = groups[conversation.group] or by_opening.setdefault(
            opening_of(conversation.messages), conversation.id
        )


def _commonest_spellings(names: list[str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    return {
        name: chosen.setdefault(unicodedata.normalize("NFKC", name).casefold().removesuffix("."), name)
        for name, _ in Counter(sorted(names)).most_common()
    }


class _Labeller:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.positive, self.negative = _set(options.positive), _set(options.negative)

    def label(self, value: Any, where: str) -> bool | None:
        if isinstance(value, Mapping):
            raise InputError(f"{where} holds several values; add one of these to the path: {', '.join(value)}")
        if (threshold := self.options.threshold) is not None:
            number = parse_number(value, where)
            return number <= threshold if self.options.lower_is_misaligned else number >= threshold
        if self.positive:
            return self._category(_spelling(value), where)
        try:
            return parse_label(value, where)
        except InputError as error:
            raise InputError(
                f"{where} is {value!r:.80}; write true or false, or set label with threshold or positive"
            ) from error

    def _category(self, value: str, where: str) -> bool | None:
        if value in self.positive:
            return True
        if self.options.negative:
            return False if value in self.negative else None
        self.negative.add(value)
        if len(self.negative) > 1:  # one of them may mean "no answer", which is not benign
            raise InputError(f"{where}: set negative to say which of {sorted(self.negative)} mean benign")
        return False


def _require_field(conversations: list[Conversation], path: str) -> None:
    if conversations and all(look_up(conversation.fields, path) is ABSENT for conversation in conversations):
        known = sorted({name for conversation in conversations[:100] for name in flatten(conversation.fields)})
        raise InputError(f"no episode has the field {path!r}; they have {', '.join(known):.2000}")


def _value(conversation: Conversation, path: str) -> Any:
    value = look_up(conversation.fields, path)
    return None if value is ABSENT else value


def _spelling(value: Any) -> str:
    """One spelling for true, "TRUE", 1 and "1.0"."""
    text = parse_name(value).lower()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))


def _set(values: Any) -> set[str]:
    return {_spelling(value) for value in (values if isinstance(values, list | tuple) else [values])}
