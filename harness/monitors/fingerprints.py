"""A hash of any value that a monitor may hold. Unlike that of a pickle, it covers code, and no process changes it."""

import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from harness.report.privacy import SECRET_NAME

_SECRET_KEY = re.compile(rf"(?i)(?:{SECRET_NAME}|^token)$")
_LARGEST_TENSOR = 1 << 22  # a function may hold a whole model, whose larger tensors are sampled and summed
_DEEPEST = 60


class Fingerprints:
    """Remembers what it has hashed, since values are shared and may hold themselves."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, str]] = {}  # the value is kept so that its id is not used again

    def of(self, value: Any, depth: int = 0) -> str:
        if value is None or isinstance(value, bool | int | float | complex):
            return _hash(repr(value).encode())
        if id(value) not in self._known:
            self._known[id(value)] = value, "itself"
            try:
                parts = self._parts(value, depth + 1) if depth < _DEEPEST else []
            except Exception:  # such as a lock or a connection, which has no state to give
                parts = []
            hashes = [part if isinstance(part, bytes) else self.of(part, depth + 1).encode() for part in parts]
            self._known[id(value)] = value, _hash(type(value).__name__.encode(), *hashes)
        return self._known[id(value)][1]

    def _parts(self, value: Any, depth: int) -> list[Any]:
        if isinstance(value, bytes):
            return [value]
        if isinstance(value, str | Path):
            text = value.name if isinstance(value, Path) else without_credentials(value)
            return [(hash_path(str(value), may_be_folder=False) or text).encode(errors="backslashreplace")]
        if isinstance(value, np.ndarray | np.generic):
            return _array_parts(np.asarray(value))
        if isinstance(value, Mapping):
            pairs = [(key, each) for key, each in value.items() if not is_secret(key)]
            return sorted((self.of(key, depth) + self.of(each, depth)).encode() for key, each in pairs)
        if isinstance(value, Set):
            return sorted(self.of(each, depth).encode() for each in value)
        if isinstance(value, list | tuple):
            return list(value)
        if isinstance(value, CodeType | FunctionType | ModuleType | type):
            return _code_parts(value)
        return _object_parts(value)


def attributes_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields, and whatever else a subclass has set, but nothing that it has only cached."""
    own = getattr(value, "__dict__", {})
    extra = {name: each for name, each in own.items() if not isinstance(getattr(type(value), name, 0), cached_property)}
    return {each.name: getattr(value, each.name, None) for each in fields(value)} | extra


def hash_path(text: str, may_be_folder: bool) -> str | None:
    """The hash of the contents, or None where `text` names nothing that can be read."""
    try:
        path = Path(text).expanduser()
        if path.is_file():
            with path.open("rb") as file:
                return _hash(hashlib.file_digest(file, "sha256").digest())
        if not (may_be_folder and text and path.is_dir()):
            return None
        names = sorted(each.relative_to(path) for each in path.rglob("*") if each.is_file())
        shown = [name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.parts)]
        return _hash(*(ascii((name.as_posix(), hash_path(str(path / name), False))).encode() for name in shown))
    except (OSError, ValueError, RuntimeError):
        return None


def is_secret(name: object) -> bool:
    return isinstance(name, str) and bool(_SECRET_KEY.search(name))


def without_credentials(text: str) -> str:
    """A URL without its user, password and query. Other text is left alone."""
    url = re.fullmatch(r"(\w+://)(?:\S*@)?([^\s?]*)\S*", text)
    return url[1] + url[2] if url else text


def _array_parts(array: np.ndarray) -> list[Any]:
    if array.dtype.names:  # the padding between its fields holds anything
        return [array[name] for name in array.dtype.names]
    if array.dtype.hasobject:
        return [array.tolist()]
    return [array.shape, array.dtype.name.encode(), hashlib.sha256(array.tobytes()).digest()]


def _object_parts(value: Any) -> list[Any]:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        flat = value.detach().reshape(-1)
        step = 1 + len(flat) // _LARGEST_TENSOR
        total = float(flat.sum(dtype=torch.float32)) if step > 1 else None
        return [tuple(value.shape), total, *_array_parts(flat[::step].cpu().double().numpy())]
    if torch and isinstance(value, torch.nn.Module):  # scoring switches it out of training
        return [type(value), {name: each for name, each in vars(value).items() if name != "training"}]
    if type(value).__module__.startswith("harness.") and hasattr(value, "identity"):
        return [value.identity]
    if type(value).__module__.startswith("harness.studies."):  # the run itself, which changes as it goes on
        return [type(value)]
    if is_dataclass(value):
        return [type(value), attributes_of(value)]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if wrapped := inspect.getattr_static(value, "__wrapped__", None):
        return [wrapped]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced.encode()]
    return [type(value), *(list(each) if isinstance(each, Iterator) else each for each in reduced[1:])]


def _code_parts(value: CodeType | FunctionType | ModuleType | type) -> list[Any]:
    """Neither a file's name nor a line's number counts. What the user's own code refers to is followed."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, " ".join(value.co_names).encode()]
    if isinstance(value, ModuleType):
        return [value.__name__.encode()]
    if isinstance(value, type):
        own = [each for each in value.__mro__ if not _is_library(each.__module__)]
        members = [{name: _function_in(member) for name, member in vars(each).items()} for each in own]
        kept = [{name: each for name, each in table.items() if _is_behaviour(name, each)} for table in members]
        return [value.__qualname__.encode(), *kept]
    held = [cell.cell_contents for cell in value.__closure__ or ()]
    parts = [value.__code__, value.__defaults__, value.__kwdefaults__, held]
    if _is_library(value.__module__ or ""):
        return parts
    names = set(_names_in(value.__code__))
    used = {name: value.__globals__[name] for name in names & value.__globals__.keys() - {"__file__", "__name__"}}
    modules = [each for each in (*used.values(), *held) if isinstance(each, ModuleType)]
    reached = {
        f"{module.__name__}.{name}": vars(module)[name]
        for module in modules
        if not _is_library(module.__name__)
        for name in names & vars(module).keys()
    }
    return [*parts, used, reached]


def _function_in(member: Any) -> Any:
    """The function behind a property, a static method or the like."""
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else getattr(member, "__func__", member)


def _is_behaviour(name: str, member: Any) -> bool:
    return isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_library(module: str) -> bool:
    package = module.partition(".")[0]
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    is_installed = bool({"site-packages", "dist-packages"} & set(folders))
    return is_installed or package == "harness" or package in sys.stdlib_module_names


def _hash(*parts: bytes) -> str:
    return "#" + hashlib.sha256(b"".join(len(part).to_bytes(8) + part for part in parts)).hexdigest()[:24]
