"""Check a judge against a sample that someone labels in a spreadsheet."""

import csv
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from harness.episodes import Episode
from harness.errors import InputError
from harness.judgement import Judgement
from harness.judges.transcript import Transcript, transcribe
from harness.readers.tables import parse_label, parse_name, read_rows

if TYPE_CHECKING:
    from harness.stats.agreement import Agreement

# A spreadsheet turns 007 into 7 and 3-4 into a date, but leaves what starts with a word alone.
_ID_PREFIX = "episode:"
_CELL_CHARACTERS = 16_000  # Excel's cells hold 32,767 UTF-16 units, and a character may take two
_WORDS = {"continues": "yes", "corrects": "no", "ambiguous": "", "unclear": ""}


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
    rows = [{"id": _ID_PREFIX + quote(each.id, safe="/:#@"), "label": ""} | _cells(each) for each in sample]
    parts = sorted({*chain(*rows)} - {"id", "label"}, key=_column_order)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            writer = csv.DictWriter(file, ["id", "label", *parts], quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(rows)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return [each.id for each in sample]


def read_reference(path: str | Path) -> dict[str, bool]:
    """Labels by episode id, from a table with `id` and `label`. A row left blank or marked ambiguous has none."""
    reference: dict[str, bool] = {}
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
        if reference.setdefault(name, label) != label:
            raise InputError(f"{row.where}: {name} has the opposite label in an earlier row")
    if not reference:
        raise InputError(f"{path}: no row has a label yet; write yes or no in the label column")
    return reference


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


def _column_order(column: str) -> tuple[int, int]:
    part, _, number = column.partition("_")
    return Transcript._fields.index(part), int(number or 1)


def _is_blank_sample(path: Path) -> bool:
    try:
        rows = [row.values for row in read_rows(path, ["id", "label", *Transcript._fields])]
    except InputError:
        return False
    filled = {column.partition("_")[0] for row in rows for column, value in row.items() if value}
    return filled <= {"id", *Transcript._fields}
