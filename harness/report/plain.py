"""Any value as plain JSON, which every output can encode."""

import math
from collections.abc import Mapping, Set
from datetime import date
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any

from harness.report.privacy import mask_secrets

_DEEPEST = 40


def plain(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """NaN and infinity become None, likely secrets are masked, and what JSON has no form for gives its type's name."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return mask_secrets(encodable(value))
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value) if math.isfinite(value) else None
    if isinstance(value, PurePath | date):
        return plain(value.name if isinstance(value, PurePath) else value.isoformat())
    if id(value) not in _within and len(_within) < _DEEPEST:
        within = (*_within, id(value))
        if isinstance(value, Mapping):
            return {_key(key): plain(each, within) for key, each in value.items()}
        if isinstance(value, list | tuple | range | Set):
            items = [plain(each, within) for each in value]
            return sorted(items, key=repr) if isinstance(value, Set) else items
        if hasattr(type(value), "tolist"):
            return plain(value.tolist(), within)
    return f"<{type(value).__name__}>"


def encodable(text: str) -> str:
    """Half of an emoji, which a log cut short may hold, becomes the replacement character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _key(key: Any) -> str:
    if isinstance(key, str):
        return encodable(key)
    written = plain(key)
    return str(written).lower() if isinstance(written, bool) else str(written)
