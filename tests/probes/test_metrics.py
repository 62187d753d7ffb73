import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from harness.probes.metrics import estimate_auc, stratified_auc, stratified_influence


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_stratified_auc_is_a_weighted_mean_of_scikit_learns(seed, digits):
    rng = np.random.default_rng(seed)
    scores, labels, strata = rng.normal(size=(2, 90)).round(digits), rng.random((2, 90)) < 0.4, rng.integers(3, size=90)
    for own, truth, batched in zip(scores, labels, stratified_auc(scores, labels, strata), strict=True):
        parts = [strata == stratum for stratum in range(3)]
        weights = [truth[part].sum() * (~truth[part]).mean() for part in parts]
        expected = np.average([roc_auc_score(truth[part], own[part]) for part in parts], weights=weights)
        assert batched == pytest.approx(expected)
        assert stratified_influence(own, truth, strata).value == pytest.approx(expected)


def test_the_auc_of_alarms_is_their_balanced_accuracy():
    alarms, labels = np.random.default_rng(0).random((2, 80)) < 0.3
    assert stratified_auc(alarms, labels, np.zeros(80)) == pytest.approx(balanced_accuracy_score(labels, alarms))


def test_offsets_between_strata_earn_nothing():
    strata = np.repeat([0, 1], 100)
    labels = np.arange(200) % 10 < 1 + 7 * strata
    assert roc_auc_score(labels, strata) > 0.8
    assert stratified_auc(strata.astype(float), labels, strata) == 0.5


@pytest.mark.parametrize(("groups", "shift"), [(60, 0.55), (60, 1.8), (300, 0.55)])
def test_intervals_cover_the_true_auc_when_rows_of_a_group_are_alike(groups, shift):
    rng, members, too_high, too_low = np.random.default_rng(0), np.arange(3 * groups) // 3, 0, 0
    for _ in range(200):
        labels = (rng.random(groups) < 0.25)[members]
        scores = shift * labels + 0.8 * rng.normal(size=groups)[members] + 0.6 * rng.normal(size=len(members))
        interval = estimate_auc(stratified_influence(scores, labels, members % 10), labels, members)
        too_high += interval.low > ndtr(shift / 2**0.5)
        too_low += interval.high < ndtr(shift / 2**0.5)
    assert max(too_high, too_low) <= 10


def test_a_perfect_score_on_five_positive_groups_does_not_clear_the_bar():
    labels = np.arange(100) < 5
    assert (
        estimate_auc(stratified_influence(labels * 1.0, labels, np.zeros(100, int)), labels, np.arange(100)).low < 0.65
    )
