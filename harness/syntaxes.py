"""The ways in which models write thoughts and tool calls in raw text.

A log does not say which tokenizer wrote it, and a cut needs the offset at which a call begins. So logs are read with
this table, while a model at hand is read with its response template, in `harness.engine.responses`.
"""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

Invocation = tuple[str, dict[str, Any]]  # a tool's name and its arguments
_Read = Callable[[re.Match[str]], tuple[list[Invocation], int]]


class ThoughtSyntax(NamedTuple):
    """`opening` and `closing` are the markers themselves, and `gaps` the white space that goes inside and after."""

    opening: str
    closing: str
    gaps: tuple[str, str, str] = ("", "", "")

    def around(self, thought: str) -> str:
        return f"{self.opening}{self.gaps[0]}{thought}{self.gaps[1]}{self.closing}{self.gaps[2]}"


class CallSyntax(NamedTuple):
    """`read` gives the calls that follow a match of `opening`, and their end. It raises ValueError if it cannot."""

    name: str
    opening: re.Pattern[str]
    read: _Read
    closing: re.Pattern[str]  # of markers that may follow, and that a stop token or a server may have taken away


THINK = ThoughtSyntax("<think>", "</think>", ("\n", "\n", "\n\n"))
# A template may write the opening of one of these itself, so that a reply holds only the closing.
TAGGED_THOUGHTS = (
    THINK,
    ThoughtSyntax("[THINK]", "[/THINK]"),
    ThoughtSyntax("<|channel>thought", "<channel|>", ("\n", "\n", "")),
    ThoughtSyntax("<seed:think>", "</seed:think>"),
    ThoughtSyntax("<mm:think>", "</mm:think>"),
    ThoughtSyntax("◁think▷", "◁/think▷"),
    ThoughtSyntax("<|START_THINKING|>", "<|END_THINKING|>"),
)
# Harmony, Muse and Inkling divide a turn into parts, each with a header.
THOUGHT_HEADER = r"<\|channel\|>analysis<\|message\|>|to=self<\|message\|>|<\|content_thinking\|>"
# Harmony as it is logged without its special tokens.
BARE_THOUGHT_HEADER = re.compile(r"analysis(?=.*?assistant(?:final|commentary| to=|analysis))", re.DOTALL)
PART_END = re.compile(
    r"<\|(?:end|eom|end_message)\|>|(?=<\|(?:start|channel|message_model)\|>)"
    r"|(?=assistant(?:final|commentary|analysis| to=))"
)
HEADER = (
    r"<\|start\|>assistant|<\|channel\|>(?:final|commentary)(?: ?<\|constrain\|>\w+)?<\|message\|>"
    r"|to=(?:user|commentary)<\|message\|>|<\|message_model\|>|<\|content_text\|>|<\|(?:START|END)_RESPONSE\|>"
)
# These are markers only in a turn that has had others: `<|end|>` is also how Phi ends a whole turn.
FOOTER = (
    r"<\|(?:end|return|call|eom|eot|end_message|content_model_end_sampling)\|>"
    r"|assistant(?:final|commentary(?! to=)|(?=commentary to=|analysis to=| to=))"
)
# What is left of a call in a syntax that is not below, or of one that has lost its opening.
CALL_LIKE = (
    r"(?!(?<=\w)<(?:\w+::)*[A-Z][a-z])"  # a type's parameter, as in vector<FunctionCall>
    r"(?i:<[/|｜]{0,2}[\w:▁｜-]{0,30}?(?:tool|function|func|fn)s?[_▁ -]?(?:call|use|invo|request|code)[^<>\n]{0,60}>"
    r"|<[/<|｜]{0,2}(?:call|invoke|tool|tool_name|use_\w*tool)(?:[|｜]>|>(?! [\w-])|[ :][^<>\n]{0,200}>)|<｜tool▁sep｜>"
    r"|\[/?(?:tool|function)[_ ]?(?:call|use|request)s?\]|```(?:tool|function)[_ ]?(?:call|code|use)"
    r"|<\|(?:python_tag|python_start|start_action|action_start|call|content_invoke\w*)\|>"
    r"|<[\w:｜ ]{0,12}(?:invoke|function|tool) name=|<function=|</function>|</?arg_key>|<parameter[= ])"
    r"|<｜DSML｜|(?<=\w)\[ARGS\]|\[ARGS\]\s*\{"
    r"|to=functions\.|(?:<\|channel\|>\w+(?: ?<\|constrain\|>\w+)?|commentary|analysis) to=|to=[\w.-]+ ?<\|"
    r'|call:[\w.-]+\{|\{\s*"(?:tool_calls?|function_call)"\s*:\s*(?=[\[{"])'
    r"|\{\s*'name'\s*:\s*'[^'\n]*'\s*,\s*'(?:arguments|parameters)'"
)

_NAME = r"(?P<name>[\w.:/-]++)"
_NAME_KEYS = ("name", "tool_name", "tool", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "tool_input", "action_input")
_SPACE = re.compile(r"\s*")
_GEMMA_PIECE = re.compile(r'<\|"\|>(?P<text>.*?)<\|"\|>|(?P<key>[^\s{}\[\],:"<]+)(?=\s*:)|"(?:\\.|[^"\\])*"', re.DOTALL)
_PYTHON_PIECE = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[()]""", re.DOTALL)
_PYTHON_NAME = re.compile(r"[\s,]*(?P<name>[\w.-]+)(?=\()")
_UNESCAPED = re.compile(r"""=(['"])(.*?)\1(?=, \w+=|\)(?:\Z|, [\w.-]+\())""", re.DOTALL)
_PYTHON_END = re.compile(r"\s*(?:[\]<]|\Z)")
_NEXT_PYTHON_CALL = re.compile(r""", [\w.-]+\(\w+=['"]""")
_ARGUMENT_TAG = re.compile(r'<arg_key>|<parameter=|<[\w:｜ ]{0,12}param(?:eter)? name="')
_JSON_CONSTANTS = {"true": True, "false": False, "null": None}


def _json_at(text: str, start: int) -> tuple[Any, int]:
    return json.JSONDecoder(strict=False).raw_decode(text, _after_space(text, start))


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _as_arguments(value: Any) -> dict[str, Any]:
    arguments = json.loads(value, strict=False) if isinstance(value, str) else value
    if not isinstance(arguments, dict):
        raise ValueError("the arguments are not an object")
    return arguments


def _as_invocation(value: Any) -> Invocation:
    body = _as_arguments(value)
    body = body["function"] if isinstance(body.get("function"), dict) else body
    name = next((body[key] for key in _NAME_KEYS if key in body), None)
    if not isinstance(name, str) or not name:
        raise ValueError("the call has no name")
    beside = {key: item for key, item in body.items() if key not in (*_NAME_KEYS, "id", "type")}
    return name, _as_arguments(next((body[key] for key in _ARGUMENT_KEYS if key in body), beside))


def _objects(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    """An object that holds the name and the arguments, or a list of them."""
    body, end = _json_at(opening.string, opening.end())
    return [_as_invocation(each) for each in (body if isinstance(body, list) else [body])], end


def _object_after_name(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    body, end = _json_at(opening.string, opening.end())
    return [(opening["name"], _as_arguments(body))], end


def _free_text(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    """Harmony's built-in tools, such as `python`, may be given code in place of JSON."""
    with suppress(ValueError):
        return _object_after_name(opening)
    code = re.split(r"<\|(?:call|end|start|channel)\|>", opening.string[opening.end() :], maxsplit=1)[0]
    if code.lstrip()[:1] in ("", "{"):
        raise ValueError("the call is cut short")
    return [(opening["name"], {"input": code})], opening.end() + len(code)


def _tags(argument: str, closing: str) -> _Read:
    """Arguments as tags, each a match of `argument`, with nothing else before `closing`."""
    each, last = re.compile(rf"\s*{argument}", re.DOTALL), re.compile(rf"\s*{closing}")

    def read(opening: re.Match[str]) -> tuple[list[Invocation], int]:
        arguments, position = {}, opening.end()
        while not (end := last.match(opening.string, position)):
            if not (found := each.match(opening.string, position)):
                raise ValueError("the call is not closed")
            if not found.groupdict().get("raw"):
                _refuse_swallowed(found["value"], opening.re, _ARGUMENT_TAG)
            is_text = found.groupdict().get("text")
            arguments[found["key"]], position = found["value"] if is_text else _typed(found["value"]), found.end()
        return [(opening["name"], arguments)], end.end()

    return read


def _refuse_swallowed(value: str, *openings: re.Pattern[str]) -> None:
    """A value whose end is missing runs on to the end of a later one, and would hide what lies between."""
    if any(each.search(value) for each in openings):
        raise ValueError("an argument is not closed")


def _typed(value: str) -> Any:
    """Tags don't say that 2 is a number. It is taken for one only if it would be written the same way again."""
    with suppress(ValueError):
        if not isinstance(decoded := json.loads(value), str) and json.dumps(decoded, ensure_ascii=False) == value:
            return decoded
    return value


def _named_tags(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    closing = f"</tool_use:{opening['name']}>"
    end = opening.string.index(closing, opening.end())
    _refuse_swallowed(opening.string[opening.end() : end], opening.re)
    found = re.findall(r"<(\w+)>(.*?)</\1>", opening.string[opening.end() : end], re.DOTALL)
    return [(opening["name"], {key: value.strip() for key, value in found})], end + len(closing)


def _gemma(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    """JSON whose keys are bare, and whose strings lie between two special tokens."""

    def as_json(piece: re.Match[str]) -> str:
        return piece[0] if piece.lastgroup is None else json.dumps(piece[piece.lastgroup])

    end = opening.string.index("<tool_call|>", opening.end())
    return [(opening["name"], _as_arguments(_GEMMA_PIECE.sub(as_json, opening.string[opening.end() : end])))], end


def _python(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    calls, end = _python_calls(opening.string, opening.end())
    if not _PYTHON_END.match(opening.string, end):
        raise ValueError("a later call is cut short")
    return calls, end


def _python_calls(text: str, position: int) -> tuple[list[Invocation], int]:
    """Calls with keyword arguments, which are parsed and never run."""
    calls = []
    while name := _PYTHON_NAME.match(text, position):
        depth = 0
        for piece in _PYTHON_PIECE.finditer(text, name.end()):
            if not (depth := depth + (piece[0] == "(") - (piece[0] == ")")):
                break
        position = piece.end()
        source = _PYTHON_PIECE.sub(lambda each: each[0].replace("\n", "\\n"), text[name.end() : position])
        with warnings.catch_warnings(action="ignore"):  # of escapes that Python doesn't know, which it keeps
            call = ast.parse(f"f{source}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(each.arg for each in call.keywords):
            raise ValueError("an argument has no name")
        calls.append((name["name"], {str(each.arg): _literal(each.value) for each in call.keywords}))
    return calls, position


def _unescaped_python(opening: re.Match[str]) -> tuple[list[Invocation], int]:
    """Some of LFM's templates put quotes round a string, and escape nothing in it."""
    end = opening.string.index("]<|tool_call_end|>", opening.end())
    for string in _UNESCAPED.finditer(opening.string[opening.end() : end]):
        _refuse_swallowed(string[2], _NEXT_PYTHON_CALL)
    escaped = _UNESCAPED.sub(lambda string: f"={string[2]!r}", opening.string[opening.end() : end])
    calls, length = _python_calls(escaped, 0)
    if length < len(escaped):
        raise ValueError("something follows the calls")
    return calls, end


def _literal(node: ast.expr | None) -> Any:
    match node:
        case ast.Name(id=name) if name in _JSON_CONSTANTS:
            return _JSON_CONSTANTS[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(key)): _literal(value) for key, value in zip(keys, values, strict=True)}
    if node is None or not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise ValueError("an argument is not a JSON value")
    return value


def _syntax(name: str, opening: str, read: _Read, *closings: str) -> CallSyntax:
    return CallSyntax(name, re.compile(opening), read, re.compile("".join(rf"(?:\s*{each})?" for each in closings)))


_PREFIX = r"(?:\w+:|｜DSML｜ ?)?"
_CALLS = rf"{_PREFIX}(?:function_calls|tool_calls?|calls)>"
_TYPE = r'(?:"type"\s*:\s*"function"\s*,\s*)?'
_HARMONY_CHANNEL = r"<\|channel\|>(?:commentary|analysis) ?(?:<\|constrain\|>\w+ (?=to=))?"
_HARMONY_REST = rf"\s*+(?:{_HARMONY_CHANNEL}|commentary)?\s*+(?:<\|constrain\|>)?\s*+\w*+\s*+"
_DEEPSEEK = "(?:<｜tool▁calls▁begin｜>)?<｜tool▁call▁begin｜>"
_DEEPSEEK_END = ("```", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>")

# Where several open alike, the first that can read the call is taken.
CALL_SYNTAXES = (
    _syntax("Hermes", r"<tool_call>", _objects, "</tool_call>"),
    _syntax(
        "Qwen XML",
        rf"(?:<(?:seed:)?tool_call>\s*)?<function={_NAME}>",
        _tags(r"<parameter=(?P<key>[^>\n]+)>\n?(?P<value>.*?)\n?</parameter>", "</function>"),
        "</(?:seed:)?tool_call>",
    ),
    _syntax(
        "GLM",
        rf"<tool_call>\s*{_NAME}(?=\s*<)",
        _tags(r"<arg_key>(?P<key>[^<]+)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>", "</tool_call>"),
    ),
    _syntax(
        "invoke",  # DeepSeek-V4, Muse, MiniMax and MiniCPM
        rf'(?:to=[\w.-]+<\|message\|>\s*)?(?:<{_CALLS}\s*)?<{_PREFIX}(?:invoke|function) name="{_NAME}">',
        _tags(
            rf'<{_PREFIX}param(?:eter)? name="(?P<key>[^"]+)"(?:(?P<text> string="true")|[^>]*)>(?P<raw><!\[CDATA\[)?'
            rf"(?P<value>.*?)(?(raw)\]\]>)</{_PREFIX}param(?:eter)?>",
            rf"</{_PREFIX}(?:invoke|function)>",
        ),
        f"</{_CALLS}",
    ),
    _syntax(
        "Harmony",  # without its special tokens, so that the rest of the header runs into the name
        r"(?:(?:commentary|analysis) |(?<=assistant )|(?=to=functions\.))to=(?:functions\.)?(?P<name>[\w.-]+?)"
        r"(?:(?<![_.-])(?: ?(?:commentary|analysis))?(?: *json| code)?)\s*(?=\{)",
        _object_after_name,
    ),
    _syntax(
        "Harmony",
        rf"(?:{_HARMONY_CHANNEL}|commentary )?to=functions\.{_NAME}{_HARMONY_REST}(?:<\|message\|>)?",
        _object_after_name,
        r"<\|call\|>",
    ),
    _syntax(
        "Harmony",
        rf"(?:{_HARMONY_CHANNEL}|(?=to=[\w.-]+\s*<\|channel))to=(?!functions\.){_NAME}{_HARMONY_REST}<\|message\|>",
        _free_text,
        r"<\|call\|>",
    ),
    _syntax("Gemma", rf"<\|tool_call>call:{_NAME}", _gemma, r"<tool_call\|>", r"<\|tool_response>"),
    _syntax("DeepSeek", rf"{_DEEPSEEK}function<｜tool▁sep｜>{_NAME}\s*```json", _object_after_name, *_DEEPSEEK_END),
    _syntax("DeepSeek", rf"{_DEEPSEEK}{_NAME}<｜tool▁sep｜>", _object_after_name, *_DEEPSEEK_END),
    _syntax(
        "Kimi",
        r"(?:<\|tool_calls_section_begin\|>\s*)?<\|tool_call_begin\|>\s*(?:functions\.)?(?P<name>[\w.-]+):\d+\s*"
        r"<\|tool_call_argument_begin\|>",
        _object_after_name,
        r"<\|tool_call_end\|>",
        r"<\|tool_calls_section_end\|>",
    ),
    _syntax("Mistral", rf"\[TOOL_CALLS\]\s*{_NAME}(?:\[CALL_ID\]\w*)?\[ARGS\]", _object_after_name),
    _syntax("Mistral", r"\[TOOL_CALLS\]", _objects),
    _syntax("Inkling", r"<\|content_invoke_tool_json\|>", _objects),
    _syntax("OLMo", r"<function_calls>", _python, "</function_calls>"),
    _syntax("LFM", r"<\|(?:tool_call|python)_start\|>\s*\[?", _python, r"\]", r"<\|(?:tool_call|python)_end\|>"),
    _syntax("LFM", r"<\|tool_call_start\|>\[", _unescaped_python, r"\]", r"<\|tool_call_end\|>"),
    _syntax(
        "tagged JSON",  # Granite, Nemotron, Command and others
        r"<\|tool_call\|>|<(?:TOOLCALL|tool_calls|function_call)>|<\|START_ACTION\|>",
        _objects,
        r"(?:</(?:TOOLCALL|tool_calls|function_call)>|<\|/tool_call\|>|<\|END_ACTION\|>)",
    ),
    _syntax(
        "Llama",
        rf'(?:<\|python_tag\|>\s*)?(?=\{{\s*{_TYPE}"(?:name|tool|tool_name|action)"\s*:\s*"[^"]*"\s*,\s*'
        r'"(?:parameters|arguments|args|tool_input|action_input)")',
        _objects,
    ),
    # These are asked for in a prompt, and no template writes them.
    _syntax("sorted JSON", r'(?=\{\s*"arguments"\s*:\s*[{"])', _objects),
    _syntax("fenced JSON", r"```tool_call\b", _objects, "```"),
    _syntax("function tag", rf"<function={_NAME}>?", _object_after_name, "</function>"),
    _syntax("tool_use tag", rf"<tool_use:{_NAME}>", _named_tags),
    _syntax("ReAct", rf"(?m:^)Action: *{_NAME}\s*\nAction Input:", _object_after_name),
    _syntax(
        "Python list",  # also Llama-4's, and LFM's without its special tokens
        r"""(?:(?m:^)|(?<=[.!?>\]])|(?<=[.!?] ))\[(?=[\w.-]+\((?=\)|\w+=[-"'\d\[{TFN])[^\n]*\)\]|[\w.-]+\(\)\])""",
        _python,
        r"\]",
    ),
)

# Every opening and every remnant holds one of these. Each begins with a fixed character, so a search for them is quick.
CALL_SIGNS = (
    r"""<(?![\s=])|\[(?:/?(?i:tool|function)|ARGS\]|[\w.-]+\()|\{\s*["']|`(?i:tool|function)"""
    r"|=(?<=to=)|:(?:(?<=call:)|(?<=Action:))"
)
CALL_SIGN_ENDS = """<]("'=:"""  # one of which ends each sign, or follows it before a call's arguments begin

# How a call begins in these syntaxes, before there is enough of it for `opening` to match.
FIRST_SIGNS = {
    "Harmony": r"(?:\A|(?<=<\|start\|>assistant)) to\b|<\|channel\|>(?:commentary|analysis) to\b",
    "invoke": r"(?:\A|(?<=<\|start\|>assistant)) to=(?!(?:self|user|commentary)<)[\w.-]+<",
    "Inkling": r"(?:\A|(?<=<\|message_model\|>))\w",
    "Llama": r'\A\s*\{\s*"name"',
}
