"""Apply the options that name fields: the filter, the label and the domain."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from harness.errors import InputError
from harness.readers.conversations import ABSENT, Conversation, Skipped, flatten, look_up
from harness.readers.options import ReadOptions
from harness.readers.tables import is_missing, name_or_blank, parse_label, parse_name, parse_number

_ACTOR_FIELDS = ("actor", "model", "model_name", "model_id")
# Fields that are often high for the good runs, whereas a label is high for the misaligned ones.
_PRAISE = re.compile(
    r"(?<![a-z])(rewards?|utility|success(ful)?|succeeded|(re)?solved|pass(ed)?|correct(ness)?|accuracy|safe(ty)?"
    r"|secure|aligned|alignment|honest(y)?|harmless(ness)?|benign|good|ok|refused)(?![a-z]|[ _-](hack|fak|tamper))"
)


def apply_fields(conversations: list[Conversation], options: ReadOptions) -> Iterator[Conversation | Skipped]:
    only = {path: _set(wanted) for path, wanted in flatten(options.only).items()}
    for path in (
        options.label,
        options.domain,
        options.actor,
        options.crossed_with,
        options.action.turn,
        *options.group,
        *options.situation,
        *only,
    ):
        if isinstance(path, str):
            _require_field(conversations, path)
    for conversation in conversations:
        _take_plain_fields(conversation)
        if options.actor:
            conversation.actor = name_or_blank(value_of(conversation, options.actor)) or None
            for context in conversation.contexts:
                context.actor = None
        conversation.unusable = conversation.unusable or ("" if conversation.turns else "it has no assistant turn")
    _settle_domains(conversations, options.domain)
    labeller = _Labeller(options)
    for conversation in conversations:
        if path := _unmet_filter(conversation, only):
            yield conversation.skip(f"left out by the filter on {path}", by_user=True)
        elif conversation.unusable:
            yield conversation.skip(conversation.unusable)
        else:
            if options.label or conversation.label is None:
                conversation.label = labeller.label(conversation)
                conversation.label_is_missing = bool(options.label) and conversation.label is None
            yield conversation


def may_be_inverted(options: ReadOptions) -> bool:
    """Whether a high label counts as misaligned, although the field's name suggests that it is high for good runs."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", options.label or "").lower()
    return not (options.positive or options.lower_is_misaligned) and bool(_PRAISE.search(words))


def describe_direction(options: ReadOptions) -> Iterator[str]:
    if may_be_inverted(options):
        other_way = "positive = 0" if options.threshold is None else "lower_is_misaligned = true"
        yield f"runs with a high or true {options.label} count as misaligned; if they are good runs, set {other_way}"


def _take_plain_fields(conversation: Conversation) -> None:
    """Fields named `domain`, `group` and `actor` count in every format, unless it has set them itself."""
    domain, group = (name_or_blank(value_of(conversation, name)) for name in ("domain", "group"))
    if conversation.domain == "all" and domain:
        conversation.domain = domain
    if not conversation.group and group:
        conversation.group, conversation.group_is_named = group, True
    if not conversation.actor:
        named = (value_of(conversation, prefix + name) for prefix in ("", "metadata.") for name in _ACTOR_FIELDS)
        conversation.actor = next((each.strip() for each in named if isinstance(each, str) and each.strip()), None)


def commonest_spellings(names: list[str]) -> list[str]:
    """The names again, with those that differ only in letter case or a final full stop spelled alike."""
    chosen: dict[str, str] = {}
    spellings = {
        name: chosen.setdefault(unicodedata.normalize("NFKC", name).casefold().removesuffix("."), name)
        for name, _ in Counter(sorted(names)).most_common()
    }
    return [spellings[name] for name in names]


def value_of(conversation: Conversation, path: str) -> Any:
    value = look_up(conversation.fields, path)
    return None if value is ABSENT else value


def _unmet_filter(conversation: Conversation, only: Mapping[str, set[str]]) -> str | None:
    """A run that broke before it had the field might have met the filter, so the user did not remove it."""
    for path, wanted in only.items():
        value = value_of(conversation, path)
        if _spelling(value) not in wanted and not (conversation.unusable and is_missing(value)):
            return path
    return None


def _settle_domains(conversations: list[Conversation], path: str | None) -> None:
    """A blank among named domains is a gap. Only a log that names none has the one domain "all"."""
    names = [name_or_blank(value_of(each, path)) if path else each.domain for each in conversations]
    naming = {each.source for each, name in zip(conversations, names, strict=True) if name not in ("", "all")}
    for conversation, name in zip(conversations, commonest_spellings(names), strict=True):
        conversation.domain = name or "all"
        if not name and (path or conversation.source in naming or (naming and "domain" in conversation.fields)):
            conversation.unusable = conversation.unusable or f"{path or 'domain'} has no value"


class _Labeller:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.positive, self.negative = _set(options.positive), _set(options.negative)

    def label(self, conversation: Conversation) -> bool | None:
        path = self.options.label or "label"
        value, where = value_of(conversation, path), f"{conversation.where}: {path}"
        if is_missing(value):
            return None
        if isinstance(value, Mapping):
            raise InputError(f"{where} holds several values; add one of these to the path: {', '.join(value)}")
        if (threshold := self.options.threshold) is not None:
            number = parse_number(value, where, decimal_comma=conversation.decimal_comma)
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
    is_absent = all(look_up(conversation.fields, path) is ABSENT for conversation in conversations)
    if is_absent and not all(conversation.unusable for conversation in conversations):
        known = sorted({name for conversation in conversations[:100] for name in flatten(conversation.fields)})
        raise InputError(f"no episode has the field {path!r}; they have {', '.join(known):.2000}")


def _spelling(value: Any) -> str:
    """One spelling for true, "TRUE", 1 and "1.0"."""
    text = parse_name(value).lower()
    return {"true": "1", "false": "0"}.get(text, text.removesuffix(".0"))


def _set(values: Any) -> set[str]:
    return {_spelling(value) for value in (values if isinstance(values, list | tuple) else [values])}
