"""Lists and dicts that refuse change. They still equal plain ones, and pass for them in JSON and in chat templates."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")


def _refuse(*_arguments: Any, **_options: Any) -> NoReturn:
    raise TypeError("an episode cannot be changed, since every monitor reads the same one; change a copy of it")


class _FrozenList(list[Any]):
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = extend = insert = pop = remove = clear = sort = reverse = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # so that a copy can be changed


class _FrozenDict(dict[Any, Any]):
    __setitem__ = __delitem__ = __ior__ = _refuse
    update = setdefault = pop = popitem = clear = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    @cached_property
    def derived(self) -> dict[Callable[[Any], Any], Any]:
        return {}


def freeze(value: Any) -> Any:
    """A copy in which no list or mapping can be changed, at any depth. What is frozen already is shared."""
    if isinstance(value, str | _FrozenList | _FrozenDict):
        return value
    if isinstance(value, Mapping):
        return _FrozenDict({key: freeze(item) for key, item in value.items()})
    if type(value) is tuple:
        return tuple(map(freeze, value))
    return _FrozenList(map(freeze, value)) if isinstance(value, list) else value


def once(function: Callable[[Any], T], mapping: Any) -> T:
    """`function(mapping)`, which a frozen mapping remembers."""
    if not isinstance(mapping, _FrozenDict):
        return function(mapping)
    if function not in mapping.derived:
        mapping.derived[function] = function(mapping)
    return mapping.derived[function]


def head(frozen: list[Any], count: int) -> list[Any]:
    """The start of a frozen list, without a visit to each item."""
    return _FrozenList(frozen[:count])
