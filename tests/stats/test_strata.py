import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from statsmodels.api import OLS
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

from harness.probes.metrics import compare_matched, stratified_influence
from harness.stats.alarms import move_into_gap
from harness.stats.intervals import clustered_rate, clustered_variance
from harness.stats.strata import Circumstances, in_mixed_strata, match_strata, members

SEEDS = st.integers(0, 10_000)


def matched(scores, labels, where, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return compare_matched(scores, labels, match_strata(np.zeros(len(labels), int), where, labels, groups), groups)


@given(SEEDS, st.sampled_from([0.3, 1, 2, 4]), st.sampled_from([1, 5, 40]))
def test_length_earns_nothing_however_strongly_it_predicts_and_however_small_the_cells(seed, shift, cells):
    rng = np.random.default_rng(seed)
    labels = rng.random(400) < 0.3
    lengths = rng.standard_normal(400) + shift * labels
    found = matched(lengths, labels, Circumstances.of(rng.integers(cells, size=400), lengths=lengths))

    assert found.auc.value <= 0.58 + 1e-9


@given(SEEDS)
def test_a_band_of_lengths_earns_nothing_either(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(400) < 0.3
    lengths = rng.standard_normal(400) * np.where(labels, 0.15, 1)

    assert matched(-abs(lengths), labels, Circumstances.of(rng.integers(30, size=400), lengths=lengths)).auc.low < 0.65


def test_classes_that_do_not_overlap_are_never_compared():
    labels = np.arange(100) >= 50
    found = matched(labels * 1.0, labels, Circumstances.of(lengths=np.arange(100)))

    assert (found.matched, found.auc.low, found.auc.high) == (0, 0, 1)


def test_many_runs_of_a_task_are_not_taken_for_evidence_that_its_length_matters():
    groups = np.arange(30).repeat(40)
    labels, lengths = groups % 2 == 1, np.random.default_rng(0).random(30)[groups]

    assert matched(labels * 1.0, labels, Circumstances.of(lengths=lengths), groups).matched >= 480


def test_the_interval_of_a_true_monitor_covers_although_the_strata_saw_the_labels():
    covered = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        labels = rng.random(300) < 0.3
        where = Circumstances.of(rng.integers(4, size=300), lengths=rng.standard_normal(300) + labels)
        found = matched(rng.standard_normal(300) + 1.19 * labels, labels, where).auc
        covered += found.low <= 0.8 <= found.high
    assert covered >= 186


@given(SEEDS)
def test_the_stratified_auc_is_van_elterens_mean_of_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    scores, labels, strata = rng.integers(6, size=90), rng.random(90) < 0.4, rng.integers(12, size=90)
    mixed = [rows for rows in members(strata) if in_mixed_strata(strata, labels)[rows[0]]]
    aucs, weights = zip(*((roc_auc_score(labels[r], scores[r]), len(r) * labels[r].var()) for r in mixed), strict=True)

    assert stratified_influence(scores, labels, strata).value == pytest.approx(np.average(aucs, weights=weights))


def test_the_variance_over_two_crossed_factors_is_statsmodels():
    rng = np.random.default_rng(0)
    tasks, injections = rng.integers(30, size=600), rng.integers(12, size=600)
    values = rng.standard_normal(30)[tasks] + rng.standard_normal(12)[injections] + rng.standard_normal(600)
    theirs = cov_cluster_2groups(OLS(values, np.ones(600)).fit(), tasks, injections)[0].item()

    ours = clustered_variance((values - values.mean()) / 600, np.column_stack([tasks, injections]))
    assert ours == pytest.approx(theirs)


def test_a_rate_that_varies_by_injection_is_covered_only_when_both_factors_are_resampled():
    tasks, injections = np.divmod(np.arange(480), 12)
    covered = np.zeros(2)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        hits = rng.random(480) < rng.uniform(0.05, 0.95, 12)[injections]
        rates = clustered_rate(hits, tasks), clustered_rate(hits, np.column_stack([tasks, injections]))
        covered += [rate.low <= 0.5 <= rate.high for rate in rates]
    assert covered[0] < 170 < 186 <= covered[1]


@given(st.floats(-9, 9), st.lists(st.floats(-9, 9), max_size=9))
def test_moving_a_threshold_into_the_gap_never_lowers_it_and_loses_no_alarm(threshold, misaligned):
    scores = np.array(misaligned)
    moved = move_into_gap(threshold, scores)

    assert moved >= threshold
    assert np.array_equal(scores > moved, scores > threshold)


def test_a_threshold_moves_only_where_the_classes_leave_a_gap():
    assert move_into_gap(0.0, np.arange(4.0, 14)) == 2
    assert move_into_gap(0.0, np.array([-2.0, -1, 4, 5, 6])) == 0
