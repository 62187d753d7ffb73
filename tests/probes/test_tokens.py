import weakref
from collections.abc import Sequence

import numpy as np
import pytest
import torch
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torch.nn.utils.rnn import pad_sequence

from harness import gates
from harness.errors import InputError
from harness.probes import TokenProbe, pool, training
from harness.probes.heads import HEADS, apply_head
from tests.probes.studies import DEVICES

TRAIN, TEST = np.arange(120), np.arange(120, 200)


def haystacks(needle=3, shift=5.0, count=200, tokens=(6, 16)):
    """Positive rows have `needle` shifted tokens in a row. The first token of every row is huge."""
    rng = np.random.default_rng(0)
    labels, rows = rng.random(count) < 0.35, []
    for label in labels:
        row = rng.normal(size=(rng.integers(*tokens), 8)).astype(np.float32)
        start = rng.integers(1, len(row) - needle + 1)
        row[start : start + needle, 2] += shift * label
        row[0] *= 200
        rows.append(row)
    return rows, labels


@pytest.mark.parametrize(
    ("how", "options", "expected"),
    [
        ("last", {}, -1),
        ("mean", {}, 1),
        ("max", {}, 3),
        ("ema", {"alpha": 0.5}, 2.125),
        ("rolling", {"window": 2}, 2.5),
        ("rolling", {"window": 9}, 1),
        ("softmax", {"temperature": 1e-3}, 3),
        ("softmax", {"temperature": 1e8}, 1),
    ],
)
def test_fixed_poolings_match_worked_examples(how, options, expected):
    assert pool([0, 2, 3, -1], how, **options) == pytest.approx(expected)


@pytest.mark.parametrize("head", ["max", "ema", "rolling", "softmax"])
def test_trained_heads_pool_a_padded_batch_as_the_fixed_poolings_do(head):
    rows = [torch.randn(length, generator=torch.Generator().manual_seed(length)) - 4 for length in (1, 3, 8, 9, 150)]
    padded = pad_sequence(rows, batch_first=True, padding_value=9.0)[..., None, None]
    pooled = apply_head(head, padded, torch.tensor([len(row) for row in rows]), HEADS[head])
    np.testing.assert_allclose(pooled[:, 0], [pool(row.numpy(), head) for row in rows], atol=1e-4)


def test_multimax_sums_maxima_and_attention_averages_values():
    projected = torch.tensor([[[[0.0, 5.0]], [[np.log(3), 1.0]], [[99.0, 99.0]]]])
    assert apply_head("multimax", projected, torch.tensor([2]), {}).item() == pytest.approx(np.log(3) + 5)
    assert apply_head("attention", projected, torch.tensor([2]), {}).item() == pytest.approx(5 / 4 + 3 / 4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", [head for head in HEADS if head != "last"])
def test_every_head_finds_a_cue_anywhere_in_the_row(head, device):
    rows, labels = haystacks()
    scores = TokenProbe(rows, head, device=device).fit(TRAIN, labels)(rows[120:])
    assert roc_auc_score(labels[TEST], scores) > 0.95
    assert balanced_accuracy_score(labels[TEST], scores > 0) > 0.85


def test_multimax_finds_one_token_that_the_mean_dilutes():
    rows, labels = haystacks(needle=1, shift=7, tokens=(150, 200))
    mean, multimax = (TokenProbe(rows, head).fit_score(TRAIN, TEST, labels[None])[0] for head in ("mean", "multimax"))
    assert roc_auc_score(labels[TEST], mean) < 0.8
    assert roc_auc_score(labels[TEST], multimax) > 0.97


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("head", "options"), [("attention", {}), ("k_sparse", {"k": 2})])
def test_label_sets_trained_together_in_chunks_equal_each_alone(head, options, device, monkeypatch):
    rows, labels = haystacks()
    probe, label_sets = TokenProbe(rows, head, device=device, **options), np.stack([np.roll(labels, 1), labels])
    alone = probe.fit(TRAIN, labels)(rows[120:])
    monkeypatch.setitem(training._CHUNK_ELEMENTS, device, 1500)
    np.testing.assert_allclose(probe.fit_score(TRAIN, TEST, label_sets)[1], alone, atol=1e-2)


def test_a_k_sparse_probe_ignores_all_other_features():
    rows, labels = haystacks()
    score = TokenProbe(rows, "k_sparse", k=1).fit(TRAIN, labels)
    changes = [score([np.eye(8)[[feature]]])[0] != score([np.zeros((1, 8))])[0] for feature in range(8)]
    assert np.flatnonzero(changes).tolist() == [2]


def test_only_a_batch_of_rows_is_ever_held():
    stored, labels = haystacks(count=400)

    class Lazy(Sequence):
        alive, most = weakref.WeakValueDictionary(), 0

        def __len__(self):
            return len(stored)

        def __getitem__(self, index):
            row = self.alive[object()] = stored[index][1:].copy()
            self.most = max(self.most, len(self.alive))
            return row

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(training._CHUNK_ELEMENTS, "cpu", 4000)
        TokenProbe(rows := Lazy(), "max", device="cpu").fit_score(np.arange(300), np.arange(300, 400), labels[None])
    assert 1 < rows.most < 100


def test_a_token_probe_faces_the_whole_prediction_gate():
    rows, labels = haystacks()
    result = gates.prediction(TokenProbe(rows, "max"), labels, range(200), ["one"] * 200)
    assert (result.verdict, result.details["null"]["permutations"]) == ("PASS", 24)
    assert result.details["null"]["mean"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("last_row", "head", "options", "message"),
    [
        (np.ones((2, 3)), "median", {}, "unknown pooling"),
        (np.ones((2, 3)), "max", {"window": 3}, "no option 'window'"),
        (np.ones((2, 3)), "ema", {"alpha": 2}, "cannot take alpha"),
        (np.ones((2, 3)), "k_sparse", {"pooling": "ema"}, "pools by"),
        (np.ones((2, 4)), "max", {}, "row 1 has states of width 4"),
        (np.ones((0, 3)), "max", {}, "no token states of row 1"),
        (np.full((2, 3), np.nan), "mean", {}, "NaN or infinity in token states of row 1"),
    ],
)
def test_bad_rows_and_options_are_named(last_row, head, options, message):
    with pytest.raises(InputError, match=message):
        TokenProbe([np.ones((2, 3)), last_row], head, **options)
