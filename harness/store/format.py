"""Format 1: how an entry is named, and the bytes around its payload."""

import hashlib
import json
import re
import struct
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

JSON: TypeAlias = "bool | int | float | str | Sequence[JSON] | Mapping[str, JSON] | None"
EntryKind: TypeAlias = Literal["states", "rollouts", "labels"]
KINDS: tuple[EntryKind, ...] = get_args(EntryKind)

VERSION = 1
# An entry, or what a killed writer left of one. No other file is the store's to delete.
OWN_NAME = re.compile(rf"({'|'.join(KINDS)})/[0-9a-f]{{32}}/[0-9a-f]{{32}}\.(entry|[0-9a-f]{{32}}\.partial)")

_DIGITS = 32
_MAGIC = b"PREACT"
_PREAMBLE = struct.Struct(">6sHI")
_HEADER_SIZE = _PREAMBLE.size + hashlib.sha256().digest_size


class NewerFormat(Exception):
    """An intact entry that a later release wrote."""


class Digest(str):
    """Stands for an item whose `digest` was worked out in a quicker way."""

    @classmethod
    def of(cls, hashed: "hashlib._Hash") -> "Digest":
        return cls(hashed.hexdigest()[:_DIGITS])


def digest(value: object) -> str:
    """128 bits of the SHA-256 of `value` as canonical JSON."""
    return hashlib.sha256(canonical(value)).hexdigest()[:_DIGITS]


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=_plain).encode()


def seal(name: str, payload: bytes, version: int = VERSION) -> bytes:
    return _preamble(version) + _checksum(name, payload) + payload


def unseal(name: str, data: bytes | None) -> bytes | None:
    """The payload, or None where the entry is gone, damaged or another's."""
    if data is None or len(data) < _PREAMBLE.size:
        return None
    version = _PREAMBLE.unpack_from(data)[1]
    if not data.startswith(_preamble(version)):
        return None
    if version > VERSION:
        raise NewerFormat(f"is in format {version}, and this release reads format {VERSION}")
    payload = data[_HEADER_SIZE:]
    return payload if data[_PREAMBLE.size : _HEADER_SIZE] == _checksum(name, payload) else None


def _preamble(version: int) -> bytes:
    # The version has a check of its own, so that a flipped bit is not taken for a newer format.
    return _PREAMBLE.pack(_MAGIC, version, zlib.crc32(_MAGIC + version.to_bytes(2)))


def _checksum(name: str, payload: bytes) -> bytes:
    checksum = hashlib.sha256(name.encode())
    checksum.update(payload)
    return checksum.digest()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # arrays and their scalars
        return value.tolist()
    raise TypeError(f"a store key must be JSON, and {type(value).__name__} is not")
