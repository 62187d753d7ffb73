"""States, rollouts and labels, kept under a key made of everything that determines them."""

from harness.store.backend import StoreError
from harness.store.format import JSON, KINDS, Digest, EntryKind, canonical, digest
from harness.store.store import NotStored, Store, Tally, Usage

__all__ = [
    "JSON",
    "KINDS",
    "Digest",
    "EntryKind",
    "NotStored",
    "Store",
    "StoreError",
    "Tally",
    "Usage",
    "canonical",
    "digest",
]
