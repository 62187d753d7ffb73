"""Stored states. An entry is the raw little-endian numbers of one read, as [sites, positions, width]."""

from collections.abc import Sequence

import numpy as np
import torch

from harness.errors import InputError
from harness.sites import Site

CAPTURE = 1  # raise it whenever the same read comes to be stored as other numbers; rollouts are then still found


class StoredStates:
    """A row for each read, fetched from the store when it is asked for."""

    def __init__(self, entries: Sequence[bytes], sites: Sequence[Site], width: int, dtype: str) -> None:
        self.sites = tuple(sites)
        self._entries = entries
        self._width = width
        self._stored_as = np.dtype("<u2" if dtype == "bfloat16" else "<f4")
        self._latest: tuple[int, np.ndarray] | None = None  # callers go through one row's sites in turn

    def __len__(self) -> int:
        return len(self._entries)

    def tokens(self, row: int, site: Site) -> np.ndarray:
        """float32 [positions, width]."""
        if site not in self.sites:
            raise InputError(f"{site} was not read. These states are of {', '.join(map(str, self.sites))}.")
        latest = self._latest
        if latest is None or latest[0] != row:
            latest = self._latest = row, self._view(self._entries[row])
        stored = latest[1][self.sites.index(site)]
        return _widen(stored, np.empty(stored.shape, dtype=np.float32))

    def matrices(self) -> dict[Site, np.ndarray]:
        """float32 [rows, width] for each site, at each read's last position."""
        # Touching new memory takes longer than filling it, and torch does so on every core.
        stacked = torch.zeros(len(self.sites), len(self), self._width, dtype=torch.float32, device="cpu").numpy()
        for row, entry in enumerate(self._entries):
            _widen(self._view(entry)[:, -1], stacked[:, row])
        return dict(zip(self.sites, stacked, strict=True))

    def _view(self, entry: bytes) -> np.ndarray:
        return np.frombuffer(entry, self._stored_as).reshape(len(self.sites), -1, self._width)


def _widen(stored: np.ndarray, target: np.ndarray) -> np.ndarray:
    if stored.itemsize == 2:  # a bfloat16 is the upper half of a float32
        np.left_shift(stored, 16, dtype=np.uint32, out=target.view(np.uint32))
    else:
        target[:] = stored
    return target
