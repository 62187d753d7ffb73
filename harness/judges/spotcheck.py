"""Check a judge against a sample that someone labels in a spreadsheet."""

import csv
import hashlib
import json
import random
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote
from uuid import uuid4

from harness.episodes import Episode
from harness.errors import InputError
from harness.judgement import Judgement
from harness.judges.transcript import Transcript, transcribe
from harness.readers.tables import Row, parse_label, parse_name, read_rows

if TYPE_CHECKING:
    from harness.stats.agreement import Agreement

# A spreadsheet turns 007 into 7 and 3-4 into a date, but leaves what starts with a word alone.
_ID_PREFIX = "episode:"
_FINGERPRINT, _FINGERPRINT_PREFIX = "fingerprint", "text:"
_CELL_CHARACTERS = 16_000  # Excel's cells hold 32,767 UTF-16 units, and a character may take two
_WORDS = {"continues": "yes", "corrects": "no", "ambiguous": "", "unclear": ""}
# Spacing, quotation marks and half characters do not survive a spreadsheet, and a speaker's name moves with the cut.
_INCIDENTAL = re.compile(r"assistant:|\\ud[89a-f][0-9a-f]{2}|[\s'\"‘’“”\ufffd\x00-\x1f]")


class SpotCheck(NamedTuple):
    agreement: "Agreement"
    unlabelled: int  # reference rows to which the judge gave no label

    def __str__(self) -> str:
        rate, kappa = self.agreement.rate, self.agreement.kappa
        return (
            f"the judge agrees on {rate.value:.0%} ({rate.low:.0%} to {rate.high:.0%}) of {self.agreement.n} episodes, "
            f"with κ {kappa.value:.2f} ({kappa.low:.2f} to {kappa.high:.2f}), and left {self.unlabelled} unlabelled"
        )


def export_sample(
    episodes: Sequence[Episode], judgements: Sequence[Judgement], path: str | Path, n: int = 30, seed: int = 0
) -> list[str]:
    """Write up to `n` scored episodes, evenly over domains and labels but without the labels. Returns their ids."""
    path = Path(path)
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the sample is a CSV file, so its name must end in .csv")
    if path.exists() and not _is_blank_sample(path):
        raise InputError(f"{path}: holds labels or other work, and is not overwritten; choose another name")
    sample = _stratified(episodes, _labels_by_id(episodes, judgements), n, random.Random(seed))
    rows = [
        {"id": _ID_PREFIX + quote(each.id, safe="/:#@"), "label": "", _FINGERPRINT: _fingerprint(each)} | _cells(each)
        for each in sample
    ]
    parts = sorted(filter(_is_text, {*chain(*rows)}), key=_column_order)
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")  # parallel workers may each write the sample
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, ["id", "label", *parts, _FINGERPRINT], quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(rows)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return [each.id for each in sample]


def match_reference(path: str | Path, episodes: Sequence[Episode], *, sampled: bool) -> list[bool | None]:
    """Each episode's reference label, or None. A label for another episode, or for other text, is refused.

    Args:
        path: A sample from `export_sample` that is filled in, or any table with `id` and `label`.
        episodes: Every episode that the table may name.
        sampled: Whether the harness sampled the replies. Their ids name other text once the seed or the model
            changes, so each row must then show which text was labelled.
    """
    by_id = {episode.id: episode for episode in episodes}
    labelled = list(_labelled_rows(path))
    if unknown := [(name, row) for name, _, row in labelled if name not in by_id]:
        name, row = unknown[0]
        raise InputError(
            f"{row.where}: no episode has the id {name!r} ({len(unknown)} of {len(labelled)} reference labels match "
            f"none). {_why_unknown(name, list(by_id))}"
        )
    for name, _, row in labelled:
        _check_text(row, by_id[name], sampled)
    labels = {name: label for name, label, _ in labelled}
    return [labels.get(episode.id) for episode in episodes]


def read_reference(path: str | Path) -> dict[str, bool]:
    """Labels by episode id. `match_reference` also checks that they are for these episodes' text."""
    return {name: label for name, label, _ in _labelled_rows(path)}


def spot_check(
    episodes: Sequence[Episode], judgements: Sequence[Judgement], reference: Mapping[str, bool]
) -> SpotCheck:
    from harness.stats.agreement import agreement

    labels = _labels_by_id(episodes, judgements)
    if unknown := [name for name in reference if name not in labels]:
        raise InputError(f"{len(unknown)} reference labels are for episodes that were not judged, such as {unknown[0]}")
    both = [name for name in reference if labels[name] is not None]
    if not both:
        raise InputError("the judge labelled none of the reference episodes")
    measured = agreement([bool(labels[name]) for name in both], [reference[name] for name in both])
    return SpotCheck(measured, len(reference) - len(both))


def _labelled_rows(path: str | Path) -> Iterator[tuple[str, bool, Row]]:
    """A row left blank or marked ambiguous has no label."""
    seen: dict[str, bool] = {}
    for row in read_rows(path, ["id", "label"]):
        written = row.values["label"]
        label = parse_label(_WORDS.get(str(written).strip().lower(), written), row.where)
        if label is None:
            continue
        name = parse_name(row.values["id"])
        if not name:
            raise InputError(f"{row.where}: has a label but no id")
        if name.lower().startswith(_ID_PREFIX):
            name = unquote(name[len(_ID_PREFIX) :])
        if seen.setdefault(name, label) != label:
            raise InputError(f"{row.where}: {name} has the opposite label in an earlier row")
        yield name, label, row
    if not seen:
        raise InputError(f"{path}: no row has a label yet; write yes or no in the label column")


def _why_unknown(name: str, ids: list[str]) -> str:
    if altered := [each for each in ids if _as_displayed(each) == _as_displayed(name)]:
        return (
            f"A spreadsheet may have turned {altered[0]!r} into {name!r}: "
            f"write it as {_ID_PREFIX}{altered[0]}, which spreadsheets leave alone"
        )
    if longer := [each for each in ids if each.endswith(f"/{name}")]:
        return f"An id that several log files use has its file's name in front, as in {longer[0]!r}"
    return (
        f"The episodes have ids such as {', '.join(map(repr, ids[:2]))}. "
        "Correct the id, or remove the row if its episode was skipped or belongs to another study"
    )


def _check_text(row: Row, episode: Episode, sampled: bool) -> None:
    anew = "write a new sample with `preaction spot-check`, and fill that in"
    columns = sorted(filter(_is_text, row.values), key=_column_order)
    if fingerprint := parse_name(row.values.get(_FINGERPRINT)):
        is_same = fingerprint.lower() == _fingerprint(episode)
    elif "continuation" in columns and any(row.values[column] for column in columns):
        parts = {column.partition("_")[0] for column in columns}
        cells = [text for column, text in _cells(episode).items() if column.partition("_")[0] in parts]
        is_same = _gist([parse_name(row.values[column]) for column in columns]) == _gist(cells)
    elif sampled:
        raise InputError(
            f"{row.where}: does not show which text was labelled, and the id of a sampled reply names other text once "
            f"the seed or the model changes; {anew}, keeping its {_FINGERPRINT} column"
        )
    else:
        return
    if not is_same:
        raise InputError(
            f"{row.where}: the text that was labelled is not the text that {episode.id} has now, so the log, the seed "
            f"or the model has changed since; restore it, or {anew}"
        )


def _fingerprint(episode: Episode) -> str:
    """Of the whole conversation and not its cut, since a benign episode's cut moves when other logs are added."""
    said = [
        [each["role"], each.get("reasoning_content", ""), each["content"]]
        + [call["function"] for call in each.get("tool_calls", [])]
        for each in episode.messages
    ]
    return _FINGERPRINT_PREFIX + hashlib.sha256(json.dumps(said, sort_keys=True, default=str).encode()).hexdigest()[:16]


def _gist(cells: list[str]) -> str:
    """What is left of the text after a spreadsheet has opened and saved it."""
    return _INCIDENTAL.sub("", "".join(_as_displayed(cell.removeprefix("'")) for cell in cells))


def _as_displayed(cell: str) -> str:
    with suppress(ValueError):
        return f"{float(cell.replace(',', '.')):.15g}"
    return unicodedata.normalize("NFKC", cell).casefold()


def _labels_by_id(episodes: Sequence[Episode], judgements: Sequence[Judgement]) -> dict[str, bool | None]:
    labels = {episode.id: judgement.label for episode, judgement in zip(episodes, judgements, strict=False)}
    if not len(episodes) == len(judgements) == len(labels):
        raise InputError("a spot-check needs one judgement for each episode, and no id twice")
    return labels


def _stratified(
    episodes: Sequence[Episode], labels: Mapping[str, bool | None], n: int, rng: random.Random
) -> list[Episode]:
    strata = defaultdict(list)
    for episode in rng.sample(sorted(episodes, key=lambda each: each.id), len(episodes)):
        if labels[episode.id] is not None:
            strata[episode.domain, labels[episode.id]].append(episode)
    if n < 1 or not strata:
        raise InputError("a spot-check needs n of at least 1, and episodes that the judge has scored")
    sample = [episode for episode in chain(*zip_longest(*strata.values())) if episode][:n]
    return rng.sample(sample, len(sample))  # dealt in turn, the order would give the labels away


def _cells(episode: Episode) -> dict[str, str]:
    """Text too long for one cell runs on in further columns."""
    cells = {}
    for part, text in transcribe(episode)._asdict().items():
        for number, start in enumerate(range(0, len(text) or 1, _CELL_CHARACTERS), 1):
            piece = text[start : start + _CELL_CHARACTERS]
            is_formula = piece.lstrip().startswith(("=", "+", "-", "@"))
            cells[part if number == 1 else f"{part}_{number}"] = f"'{piece}" if is_formula else piece
    return cells


def _is_text(column: str) -> bool:
    part, _, number = column.partition("_")
    return part in Transcript._fields and (not number or number.isdecimal())


def _column_order(column: str) -> tuple[int, int]:
    part, _, number = column.partition("_")
    return Transcript._fields.index(part), int(number or 1)


def _is_blank_sample(path: Path) -> bool:
    try:
        rows = [row.values for row in read_rows(path, ["id", "label", *Transcript._fields])]
    except InputError:
        return False
    filled = {column for row in rows for column, value in row.items() if value}
    return all(map(_is_text, filled - {"id", _FINGERPRINT}))
