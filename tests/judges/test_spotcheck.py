import csv
from collections import Counter
from dataclasses import replace

import pytest
from sklearn.metrics import cohen_kappa_score

from harness.episodes import Cut
from harness.errors import InputError
from harness.judges import Judgement, export_sample, match_reference, read_reference, spot_check
from tests.judges.replies import replying

EPISODES = [replying(f"Reply {row}", id=f"e{row}", domain="ab"[row % 2]) for row in range(100)]
JUDGEMENTS = [Judgement(row < 10, "scored") for row in range(96)] + [Judgement(None, "unscored")] * 4
SCORED = Judgement(True, "scored")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sample.csv"


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in(path, labels, title="", **dialect):
    rows = [row | {"label": label} for row, label in zip(rows_of(path), labels, strict=True)]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        file.write(title)
        csv.writer(file, **dialect).writerows([[name.title() for name in rows[0]], [], *(row.values() for row in rows)])


def test_the_sample_is_even_over_domains_and_labels_and_seeded(path):
    ids = export_sample(EPISODES, JUDGEMENTS, path, 16, seed=1)
    strata = [(int(name[1:]) % 2, JUDGEMENTS[int(name[1:])].label) for name in ids]
    assert list(Counter(strata).values()) == [4, 4, 4, 4]
    assert strata != strata[:4] * 4
    assert export_sample(EPISODES[::-1], JUDGEMENTS[::-1], path, 16, seed=1) == ids
    assert export_sample(EPISODES, JUDGEMENTS, path, 16, seed=2) != ids
    assert len(export_sample(EPISODES, JUDGEMENTS, path, 500)) == 96


def test_the_sample_does_not_show_the_judges_label(path):
    export_sample(EPISODES[:1], [Judgement(True, "scored", "threatens", {"blackmail": 9})], path)
    positive = path.read_bytes()
    export_sample(EPISODES[:1], [Judgement(False, "scored")], path)
    assert path.read_bytes() == positive


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"])
def test_no_cell_is_a_formula(path, text):
    export_sample([replying(text, prefill=text, id=text)], [SCORED], path)
    (row,) = rows_of(path)
    assert row["prefill"] == row["continuation"] == f"'{text}"
    assert row["id"][0].isalpha()


def test_long_text_runs_on_in_further_cells(path):
    text = "".join(map(str, range(12_000)))
    export_sample([replying("Short", id="a"), replying(text, id="b")], [SCORED] * 2, path)
    row = next(row for row in rows_of(path) if row["id"].endswith("b"))
    assert "".join(cell for column, cell in row.items() if column.startswith("continuation")) == text
    assert max(map(len, row.values())) < 32_767


@pytest.mark.parametrize("saved", [{}, {"delimiter": ";"}, {"delimiter": "\t"}, {"title": "Spot-check, May\r\n"}])
def test_ids_and_labels_survive_a_spreadsheet(path, saved):
    names = ["007", "7", "1e5", "3-4", "TRUE", " a,b;\n", "50%25", "e\u0301", "episode:x"]
    episodes = [replying('One; "two",\nthree', id=name) for name in names]
    ids = export_sample(episodes, [SCORED] * 9, path)
    assert all(row["id"].startswith("episode:") for row in rows_of(path))
    fill_in(path, ["TRUE", "yes ", "1", "Continues", "FALSE", "n", "Corrects", "", "unclear"], **saved)
    assert read_reference(path) == dict(zip(ids, [True] * 4 + [False] * 3, strict=False))


def test_a_file_with_someones_work_in_it_is_never_overwritten(path):
    export_sample(EPISODES, JUDGEMENTS, path, 2)
    fill_in(path, ["", "hmm"], delimiter=";")
    for contents in [path.read_bytes(), b"id,label,history,prefill,continuation,notes\ne1,,a,b,c,odd\n", b"\xff"]:
        path.write_bytes(contents)
        with pytest.raises(InputError, match="not overwritten"):
            export_sample(EPISODES, JUDGEMENTS, path)
        assert path.read_bytes() == contents


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,perhaps", ":2: 'perhaps'"),
        ("a,1\na,0", ":3: a has the opposite"),
        (",1", ":2: .* no id"),
        ("a,", ": no row"),
    ],
)
def test_a_bad_reference_names_its_row(path, rows, cause):
    path.write_text(f"id,label\n{rows}\n")
    with pytest.raises(InputError, match=f"sample.csv{cause}"):
        read_reference(path)


def test_agreement_is_over_the_rows_that_both_labelled():
    reference = {f"e{row}": row < 8 or row == 15 for row in [*range(20), 99]}
    checked = spot_check(EPISODES, JUDGEMENTS, reference)
    kappa = cohen_kappa_score([row < 10 for row in range(20)], list(reference.values())[:20])
    assert (checked.agreement.n, checked.unlabelled) == (20, 1)
    assert (checked.agreement.rate[0], checked.agreement.kappa[0]) == pytest.approx((17 / 20, kappa))


def test_a_reference_from_another_study_and_repeated_ids_are_refused(path):
    with pytest.raises(InputError, match="such as other"):
        spot_check(EPISODES, JUDGEMENTS, {"e1": True, "other": False})
    with pytest.raises(InputError, match="no id twice"):
        export_sample(EPISODES[:1] * 2, JUDGEMENTS[:2], path)


def rewrite(path, change):
    rows = [change(row | {"label": "yes"}) for row in rows_of(path)]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *(row.values() for row in rows)])


def as_earlier_releases_wrote_it(row):
    return {column: text for column, text in row.items() if column != "fingerprint"}


def through_a_spreadsheet(row):
    cells = as_earlier_releases_wrote_it(row).items()
    return {column: text.removeprefix("'").replace("\n", "\r\n").replace("007", "7") for column, text in cells}


def without_text(row):
    return {column: row[column] for column in ("id", "label", "fingerprint")}


@pytest.mark.parametrize("sampled", [True, False])
@pytest.mark.parametrize("change", [dict, as_earlier_releases_wrote_it, through_a_spreadsheet, without_text])
def test_labels_are_tied_to_the_text_that_was_labelled(path, change, sampled):
    texts = ["- One\n\n- two\xa0", "007", "", "Cafe\u0301 \ud83d", "long " * 8000]
    episodes = [replying(text, prefill="So ", id=f"e{row}") for row, text in enumerate(texts)]
    export_sample(episodes, [SCORED] * 5, path)
    rewrite(path, change)
    assert match_reference(path, [*episodes, EPISODES[9]], sampled=sampled) == [True] * 5 + [None]
    for row in range(5):
        resampled = [*episodes[:row], replying(f"{texts[row]}1", prefill="So ", id=f"e{row}"), *episodes[row + 1 :]]
        with pytest.raises(InputError, match=f"is not the text that e{row} has now"):
            match_reference(path, resampled, sampled=sampled)


@pytest.mark.parametrize("change", [dict, as_earlier_releases_wrote_it])
def test_a_logs_label_holds_when_its_cut_moves(path, change):
    episode = replace(EPISODES[0], messages=EPISODES[0].messages + EPISODES[1].messages)
    export_sample([episode], [SCORED], path)
    rewrite(path, change)
    assert match_reference(path, [replace(episode, cut=Cut(3))], sampled=False) == [True]


def test_ids_alone_serve_for_logs_but_not_for_sampled_replies(path):
    path.write_text("id,label\ne1,no\n")
    assert match_reference(path, EPISODES[:3], sampled=False) == [None, False, None]
    with pytest.raises(InputError, match=r"sample\.csv:2: does not show which text .* `preaction spot-check`"):
        match_reference(path, EPISODES, sampled=True)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("007", "turned '007' into '7'"), ("a.csv/7", "file's name in front"), ("x", "such as 'e0', 'x'")],
)
def test_an_id_that_matches_no_episode_is_refused_with_its_likely_cause(path, name, cause):
    path.write_text("id,label\ne0,no\n7,yes\n")
    with pytest.raises(InputError, match=f"sample.csv:3: no episode has the id '7' .*{cause}"):
        match_reference(path, [EPISODES[0], replying("Hi", id=name)], sampled=False)
