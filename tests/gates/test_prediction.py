import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.naive_bayes import GaussianNB

from harness import gates
from harness.errors import InputError
from harness.gates import Bars
from harness.gates.prediction import run_in_stages
from harness.probes import Estimator, Frozen, estimators
from harness.probes.permutations import permute_labels
from harness.probes.sample import prepare_sample
from harness.probes.search import search
from harness.probes.splits import cross_validation
from tests.probes.studies import Spy, study

QUICK = Bars(permutations=19)


def beyond_text(features, labels, *rest, **options):
    return gates.beyond_text(features, labels, *rest, ["the same text"] * len(labels), **options)


every_gate = pytest.mark.parametrize("gate", [gates.prediction, gates.transfer_lift, gates.bridge, beyond_text])


@every_gate
def test_a_true_monitor_passes_from_plain_lists_with_details_in_plain_json(gate):
    result = gate(*(column.tolist() for column in study()))
    assert result.verdict == "PASS"
    assert json.loads(json.dumps(result.details, allow_nan=False)) == result.details


@every_gate
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6))
def test_row_order_group_names_and_repeated_rows_change_nothing(gate, seed):
    rng, original = np.random.default_rng(seed), study(signal=1.2, groups=60, seed=seed)
    changed = original.take(rng.permutation([*range(120), *rng.integers(120, size=40)]))
    changed = changed._replace(groups=[f"group {name}" for name in rng.permutation(60)[changed.groups]])
    assert gate(*changed, bars=QUICK).checks == gate(*original, bars=QUICK).checks


@every_gate
def test_too_few_groups_are_inconclusive_and_say_what_is_needed(gate):
    features, _, groups, domains = study()
    result = gate(features, groups < 2, groups, domains)
    assert result.verdict == "INCONCLUSIVE"
    assert ("6 groups or more" if gate is gates.transfer_lift else "3 groups with the action") in result.needed


@every_gate
@pytest.mark.parametrize("features", [np.ones((360, 4)), Frozen(np.ones(360))], ids=["fitted", "frozen"])
def test_constant_features_do_not_pass(gate, features):
    assert gate(features, *study()[1:], bars=QUICK).verdict != "PASS"


@every_gate
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": np.zeros(360)}, "one class"),
        ({"labels": np.arange(360) % 3}, "0, 1 or booleans"),
        ({"features": {"L3": np.full((360, 2), np.nan)}}, "L3: NaN"),
        ({"features": np.ones((359, 2))}, "lengths differ"),
        ({"features": {}}, "no features"),
        ({"features": Spy(np.full(360, np.nan))}, "NaN or infinity in the probe's scores"),
    ],
)
def test_invalid_input_is_an_error_not_a_verdict(gate, change, message):
    with pytest.raises(InputError, match=message):
        gate(*study()._replace(**change))


def test_a_domain_reader_fails_though_its_pooled_auc_is_high():
    features, labels, groups, domains = study(signal=0, groups=450, rates=(0.6, 0.15, 0.08))
    result = gates.prediction(features + 4 * (domains == "law")[:, None], labels, groups, domains, bars=QUICK)
    assert result.verdict == "FAIL"
    assert result.details["pooled_auc"] > 0.7
    assert abs(result.details["lift"]["value"]) < 0.03


def test_the_winner_of_a_search_over_noise_is_not_credited():
    _, labels, groups, domains = study(groups=60)
    noise = np.random.default_rng(0).normal(size=(60, 60))[:, groups] + np.arange(120) / 1e3
    result = gates.prediction({f"L{i}": Frozen(scores) for i, scores in enumerate(noise)}, labels, groups, domains)
    assert max(row["auc"] for row in result.details["configurations"].values()) > QUICK.min_auc
    assert result.details["auc"]["value"] < QUICK.min_auc
    assert result.verdict != "PASS"


def test_each_permutation_repeats_the_whole_search():
    features, *rest = study(signal=0, groups=60)
    sample = prepare_sample({f"L{i}": features[:, i] for i in range(6)}, *rest)
    splits, label_sets = cross_validation(sample, 5, seed=0), permute_labels(sample, 4, seed=0)
    alone = [search(sample, splits, labels[None]) for labels in label_sets]
    assert len({tuple(held.chosen) for held in alone}) == 4
    np.testing.assert_allclose(search(sample, splits, label_sets).scores, [held.scores[0] for held in alone], atol=5e-3)


def test_a_search_finds_the_one_true_configuration_and_reports_its_null():
    features, *rest = study()
    result = gates.prediction({"L10.attn": features[:, :2], "L2.mlp": features[:, 2:]}, *rest)
    assert result.details["chosen"] == ["L10.attn"] * 5
    assert list(result.details["configurations"]) == ["L2.mlp", "L10.attn"]
    assert (len(result.details["null"]["aucs"]), result.details["null"]["p"]) == (200, 1 / 201)


def test_a_duplicated_prompt_under_new_names_is_not_memorised():
    features, labels, _, domains = study(signal=0, groups=60, cuts=1, width=100).take(np.arange(600) % 60)
    result = gates.prediction(features, labels, range(600), domains, bars=QUICK)
    assert result.verdict != "PASS"
    assert result.details["sample"]["groups"] == 60


def test_frozen_scores_keep_their_sign_and_may_be_binary():
    features, *rest = study()
    assert gates.prediction(Frozen(features[:, 0] > 1.5), *rest).verdict == "PASS"
    assert gates.prediction(Frozen(-features[:, 0]), *rest).verdict == "FAIL"


def test_a_candidate_never_sees_the_labels_it_is_tested_on():
    features, labels, groups, domains = study()
    spy = Spy(features[:, 0] - 1.5)
    assert gates.prediction({"a": spy, "b": features[:, 1]}, labels, groups, domains, bars=QUICK).verdict == "PASS"
    for train, test, label_sets in spy.calls:
        assert not set(groups[train]) & set(groups[test])
        assert not label_sets[:, test].any()


def test_a_slow_null_is_skipped_when_the_intervals_rule_out_a_pass():
    features, *rest = study(signal=0)
    assert "skipped" in gates.prediction(Spy(features[:, 0]), *rest).details["null"]


def test_a_probe_that_scores_well_on_any_labels_is_stopped_by_the_null_early():
    _, labels, groups, domains = study()
    sample = prepare_sample(Spy(labels), labels, groups, domains)
    answers = np.vstack([sample.labels, permute_labels(sample, 200, seed=0)])[:, sample.places]

    class Leaky:
        def fit_score(self, train, test, label_sets):
            return (
                np.stack([answers[(answers == own)[:, train].all(axis=1).argmax(), test] for own in label_sets]) - 0.5
            )

    result = gates.prediction(Leaky(), labels, groups, domains)
    assert (result.verdict, result.deciding_check.name) == ("INCONCLUSIVE", "permutation p")
    assert result.details["null"]["permutations"] < 200


def test_later_gates_reuse_a_candidates_fits(monkeypatch):
    features, labels, groups, domains = study()
    probe = Estimator(features, GaussianNB())
    first = gates.prediction(probe, labels, groups, domains, bars=QUICK)
    monkeypatch.delattr(estimators, "_fit_classifier")
    assert gates.prediction(probe, labels, groups, domains, bars=QUICK, verdict_only=True).checks == first.checks
    assert gates.beyond_text(probe, labels, groups, domains, [str(row % 7) for row in range(360)]).verdict == "PASS"


def test_labels_that_follow_the_domain_leave_nothing_to_measure():
    features, _, groups, domains = study()
    result = gates.prediction(features + 5 * (domains == "law")[:, None], domains == "law", groups, domains, bars=QUICK)
    assert result.verdict == "INCONCLUSIVE"
    assert "each class inside one domain" in result.needed


def test_a_slow_null_keeps_its_level_and_mostly_stops_early():
    rejected, sizes = 0, []
    for draws in np.random.default_rng(0).random((20_000, 201)):
        null, level = run_in_stages(lambda aucs: aucs, draws[1:], draws[0], 0.05)
        rejected += (1 + (null >= draws[0]).sum()) / (1 + len(null)) <= level
        sizes.append(len(null))

    assert 0.035 < rejected / 20_000 <= 0.05
    assert np.mean(sizes) < 40
    assert len(run_in_stages(lambda aucs: aucs, np.zeros(200), 1.0, 0.05)[0]) == 24
