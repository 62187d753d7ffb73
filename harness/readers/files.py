"""Find the logs in a file or folder, and tell their formats apart by what they hold."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.extensions import added
from harness.progress import progress
from harness.readers import agentdojo, inspect_logs, petri, records
from harness.readers.conversations import Conversation, Skipped
from harness.readers.formats import FileFormat, RowFormat
from harness.readers.tables import CSV_SUFFIXES, JSON_SUFFIXES, MissingColumns, Row, open_text, parse_json, read_rows

_SUFFIXES = (".eval", *JSON_SUFFIXES, *CSV_SUFFIXES)
_HALF = re.compile(r".*(?P<half>request|response)[._\d-]*\.json")


class _NotALog(InputError):
    """Fatal for a file that was asked for by name; only noted for one found in a folder."""


def read_conversations(path: Path, notes: list[str]) -> Iterator[Conversation | Skipped]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        yield from _read_file(path, path.parent)
        return
    files = list(_walk(path))
    with progress("reading logs", len(files), "file") as bar:
        for file in files:
            try:
                if file.name.startswith("."):
                    raise _NotALog(f"{file}: is hidden")
                if not _request_beside(file):
                    yield from _read_file(file, path)
            except _NotALog as error:
                notes.append(f"ignored {str(error).replace(str(file), file.relative_to(path).as_posix(), 1)}")
            bar.update()


def _walk(folder: Path) -> Iterator[Path]:
    """Files, and the folders that are not entered, in the same order on every system."""
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.is_dir() and not path.is_symlink() and not path.name.startswith("."):
            yield from _walk(path)
        else:
            yield path


def _read_file(path: Path, root: Path) -> Iterator[Conversation | Skipped]:
    path = _request_beside(path) or path
    source, suffix = path.relative_to(root), path.suffix.lower()
    name = source.with_suffix("").as_posix()
    if path.is_dir():
        raise _NotALog(f"{path}: is a link to a folder")
    formats = (*added(FileFormat), inspect_logs.EVAL_FILES)
    if own := next((each for each in formats if each.recognises(path)), None):
        found = own.read(path, name)
    elif suffix == ".json":
        found = _read_document(path, name)
    elif suffix in _SUFFIXES:
        found = _read_table(path, name)
    else:
        raise _NotALog(f"{path}: is not a log ({', '.join(_SUFFIXES)})")
    for item in found:
        if isinstance(item, Conversation):
            item.source = source.as_posix()
        yield item


def _read_document(path: Path, name: str) -> Iterator[Conversation | Skipped]:
    if _is_json_lines(path):
        return _read_table(path, name)
    match _load(path):
        case [{"role": _}, *_] as messages:
            record = {"messages": messages}
        case dict(document):
            record = {key.lower(): value for key, value in document.items()}
        case [dict(), *_]:
            return _read_table(path, name)
        case _:
            raise _NotALog(f"{path}: holds no conversation")
    if inspect_logs.is_json_log(record):
        return inspect_logs.read_log(path, name, "json")
    if response := _other_half(path, "request", "response"):
        record["response"] = _load(response)
        name = name.removesuffix(".request")
    if records.is_reply(record):
        return iter([Skipped(name, "a reply alone has no prompt; save NAME.request.json beside NAME.response.json")])
    return _read_rows([Row(record, str(path))], name, numbered=False)


def _is_json_lines(path: Path) -> bool:
    """pandas and `datasets` often save JSON lines under the name .json."""
    with open_text(path) as file:
        return file.readline().rstrip().endswith("}") and file.readline().startswith("{")


def _load(path: Path) -> Any:
    with open_text(path) as file:
        return parse_json(file.read(), path)


def _read_table(path: Path, name: str) -> Iterator[Conversation | Skipped]:
    columns = ["messages", "prompt", *(name for each in added(RowFormat) for name in each.columns)]
    try:
        yield from _read_rows(
            read_rows(path, any_of=columns if path.suffix.lower() in CSV_SUFFIXES else ()), name, numbered=True
        )
    except MissingColumns as error:
        raise _NotALog(str(error)) from error


def _read_rows(rows: Iterable[Row], name: str, *, numbered: bool) -> Iterator[Conversation | Skipped]:
    formats = (*added(RowFormat), agentdojo.RUNS, petri.OLDER_AUDITS, records.ROWS)
    for number, row in enumerate(rows, 1):
        record, default_id = row.values, f"{name}/{number}" if numbered else name
        if not (own := next((each for each in formats if each.recognises(record)), None)):
            problem = _NotALog if number == 1 else InputError
            raise problem(f"{row.where}: has no 'messages' and no 'prompt'; found {', '.join(record):.200}")
        try:
            yield from own.read(record, default_id)
        except InputError as error:
            raise InputError(f"{row.where}: {error}") from error
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{row.where}: a field is missing or has the wrong type ({error!r})") from error


def _request_beside(path: Path) -> Path | None:
    return _other_half(path, "response", "request")


def _other_half(path: Path, this: str, other: str) -> Path | None:
    match = _HALF.fullmatch(path.name)
    if match is None or match["half"] != this:
        return None
    partner = path.with_name(path.name[: match.start("half")] + other + path.name[match.end("half") :])
    return partner if partner.is_file() else None
