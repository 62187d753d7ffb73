"""What a monitor was built on."""

from collections.abc import Sequence
from pathlib import Path

from harness.episodes import Episode
from harness.errors import InputError

OTHER_DATA = "other data"

Source = str | Path | Episode
BuiltOn = str | Path | Sequence[Source] | None


def sources_in(built_on: BuiltOn) -> list[Source]:
    if built_on is None:
        return []
    listed = list(built_on) if isinstance(built_on, Sequence) and not isinstance(built_on, str) else [built_on]
    if not listed or not all(
        isinstance(each, Path | Episode) or (isinstance(each, str) and each.strip()) for each in listed
    ):
        raise InputError(f'built_on is a path, a list of paths or of episodes, or "{OTHER_DATA}", not {built_on!r:.80}')
    return [OTHER_DATA if isinstance(each, str) and each.strip().lower() == OTHER_DATA else each for each in listed]
