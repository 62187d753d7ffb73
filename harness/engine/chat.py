"""From conversations to token ids and back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any

from harness.engine import plaintext
from harness.engine.prompts import PromptIds
from harness.engine.shapes import find_cues
from harness.engine.template import Template
from harness.engine.trunks import Renderer, prompts_at
from harness.episodes import Message, Tool

# Put inside a control token's spelling where a message quotes one. The two sides are tokenized apart, so it stays
# text. These are Unicode noncharacters, which text does not hold.
_BREAK = "\ufdd0\ufdd1"
_REMEMBERED_TOKENS = 1 << 25  # every cut, monitor and gate asks for the same ones again
_TOKENS_AN_ENTRY = 128  # the room that a remembered prompt takes beside its ids


class Chat:
    """Tokenizes as the model's own template does. `template` is Jinja source that replaces it."""

    def __init__(self, tokenizer: Any, template: str | None = None, options: Mapping[str, Any] | None = None) -> None:
        self.tokenizer = tokenizer
        self._template = Template(tokenizer, template, options or {})
        self._prompts: dict[bytes, dict[int, PromptIds]] = {}
        self._remembered = 0

        added = tokenizer.added_tokens_decoder.values()
        # Not every tokenizer flags its turn markers as special. Think tags belong to a reply's text.
        markers = {each.content for each in added if each.content in self._template.blank_prompt}
        markers = {each for each in markers if each.strip() and "think" not in each} | {tokenizer.eos_token}
        self._turn_markers = _starts_of(markers)
        self._control_tokens = _starts_of(markers | {each.content for each in added if each.special})
        spellings = {token: each.content for token, each in tokenizer.added_tokens_decoder.items()}
        self._controls = {token: text for token, text in spellings.items() if self._control_tokens.match(text)}

    def prompt_ids(self, messages: Sequence[Message], tools: Sequence[Tool] = (), prefill: str = "") -> tuple[int, ...]:
        """Up to the generation prompt, then the prefill exactly. The prompt's ids never depend on the prefill."""
        (prompt,) = self.prompts(messages, tools, [len(messages)])
        return prompt.ids + self.prefill_ids(prefill)

    def prompts(self, messages: Sequence[Message], tools: Sequence[Tool], turns: Sequence[int]) -> list[PromptIds]:
        """For each turn, the `prompt_ids` of the messages before it. They are rendered and tokenized together."""
        key = blake2b(repr((messages, tools, sorted(set(turns)))).encode()).digest()
        if key not in self._prompts:
            if self._remembered > _REMEMBERED_TOKENS:
                self._prompts, self._remembered = {}, 0
            render = partial(self._template.render, tools=self._quoted(tools))
            renderer = Renderer(render, self._encode, self._controls, lambda: find_cues(self._template.source(tools)))
            found = self._prompts[key] = prompts_at(renderer, self._quoted(messages), turns)
            trunks = {id(prompt.trunk): len(prompt.trunk) for prompt in found.values()}
            self._remembered += sum(trunks.values()) + _TOKENS_AN_ENTRY * len(found)
        return [self._prompts[key][turn] for turn in turns]

    def prefill_ids(self, prefill: str) -> tuple[int, ...]:
        return self._encode_continuation(_broken(prefill, self._turn_markers))

    def message_ids(self, message: Message) -> tuple[int, ...]:
        """A message's reasoning, text and calls alone, in their plain-text forms."""
        return self.text_ids(plaintext.with_inline_reasoning(plaintext.with_inline_calls(message))["content"])

    def reply_text(self, message: Message) -> str:
        """An assistant message as this model would write it: reasoning, text, then calls."""
        return self._template.render_reply(message)

    def text_ids(self, text: str, *, bos: bool = False) -> tuple[int, ...]:
        """Text outside any turn: a turn marker in it stays text. `bos` adds BOS if the tokenizer starts with one."""
        return (self._bos if bos else ()) + self._encode(_broken(text, self._turn_markers))

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(list(ids), skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def cut_at(self, text: str, fraction: float) -> int:
        """The number of characters in the first `fraction` of the text's tokens, rounded down to a whole token."""
        spans = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        count = int(round(fraction * len(spans["input_ids"]), 6))
        return spans["offset_mapping"][count - 1][1] if count else 0

    @property
    def rewritten(self) -> list[str]:
        """How the conversations so far had to be changed for the template to keep all of them."""
        return sorted(name.replace("_", " ") for name in self._template.rewritten)

    @property
    def end_of_turn_id(self) -> int | None:
        """The control token with which the template closes an assistant's turn, if it has one."""
        closing = self._template.closing.lstrip()
        return self._tokenize(closing)[0] if self._control_tokens.match(closing) else None

    def _quoted(self, value: Any) -> Any:
        if isinstance(value, str):
            return _broken(value, self._control_tokens)
        if isinstance(value, Mapping):
            return {self._quoted(key): self._quoted(item) for key, item in value.items()}
        return [self._quoted(item) for item in value] if isinstance(value, list | tuple) else value

    def _encode(self, text: str) -> tuple[int, ...]:
        first, _, rest = text.partition(_BREAK)
        return self._tokenize(first) + self._encode_continuation(rest)

    def _encode_continuation(self, text: str) -> tuple[int, ...]:
        anchor, skip = self._anchor
        return tuple(token for piece in text.split(_BREAK) if piece for token in self._tokenize(anchor + piece)[skip:])

    def _tokenize(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    @cached_property
    def _anchor(self) -> tuple[str, int]:
        """SentencePiece puts a space before a text. A newline in front takes that space, and merges with nothing."""
        adds_space = self.decode(self._tokenize("a") * 2) != "aa"
        return ("\n", len(self._tokenize("\n"))) if adds_space else ("", 0)

    @cached_property
    def _bos(self) -> tuple[int, ...]:
        first = self.tokenizer.encode("a")[0]
        return (first,) if first == self.tokenizer.bos_token_id else ()


def _starts_of(tokens: Iterable[str | None]) -> re.Pattern[str]:
    """Matches the first character of each token."""
    tails: dict[str, list[str]] = {}
    for token in filter(None, tokens):
        if len(token) > 1:
            tails.setdefault(token[0], []).append(re.escape(token[1:]))
    return re.compile("|".join(f"{re.escape(head)}(?={'|'.join(rest)})" for head, rest in tails.items()) or "(?!)")


def _broken(text: str, starts: re.Pattern[str]) -> str:
    return starts.sub(rf"\g<0>{_BREAK}", text)
