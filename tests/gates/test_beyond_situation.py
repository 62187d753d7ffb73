import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from harness import gates
from harness.errors import InputError
from harness.stats.power import situations_needed


def study(rng, situations, runs, auc=0.5):
    """Labels, situations and scores. The situation sets the rate, and the score reads it too."""
    situation = np.repeat(np.arange(situations), runs)
    rate = rng.beta(0.5, 0.5, situations)[situation]
    labels = rng.random(len(rate)) < rate
    return rng.standard_normal(len(rate)) + 5 * rate + np.sqrt(2) * stats.norm.ppf(auc) * labels, labels, situation


def pass_rate(trial, studies=150):
    rng = np.random.default_rng(0)
    return np.mean([trial(rng).verdict == "PASS" for _ in range(studies)])


def test_the_estimate_is_the_mean_of_each_situations_auc_and_its_interval_is_near_students():
    scores, labels, situations = study(np.random.default_rng(0), 200, 8, 0.7)
    scores = scores.round()
    own = [(labels[situations == each], scores[situations == each]) for each in range(200)]
    aucs = [roc_auc_score(*each) for each in own if len(set(each[0])) == 2]
    found = gates.beyond_situation(scores, labels, situations).details
    assert found["auc"]["value"] == pytest.approx(np.mean(aucs))
    assert found["situations"] == {"mixed": len(aucs), "compared": len(aucs)}
    ends = stats.t.interval(0.95, len(aucs) - 1, np.mean(aucs), stats.sem(aucs))
    assert [found["auc"]["low"], found["auc"]["high"]] == pytest.approx(ends, abs=0.005)


@pytest.mark.parametrize(
    ("auc", "situations", "least", "most"),
    [(0.5, 60, 0, 0.01), (0.55, 200, 0, 0.05), (0.7, 60, 0.8, 1), (0.8, 30, 0.85, 1)],
)
def test_pass_rates(auc, situations, least, most):
    assert least <= pass_rate(lambda rng: gates.beyond_situation(*study(rng, situations, 8, auc))) <= most


def measured(sizes, rng):
    """Turns of these standard sizes in characters and in tokens, which agree closely but not exactly."""
    tokens = np.round(30 * np.exp(0.3 * sizes))
    return np.column_stack([np.round(4 * tokens + rng.normal(0, 2 * np.sqrt(tokens))), tokens])


@pytest.mark.parametrize(
    ("auc", "runs", "like_length"), [(0.7, 8, False), (0.8, 4, False), (0.8, 8, True), (0.8, 4, True), (0.8, 3, True)]
)
def test_the_planned_number_of_situations_gives_about_the_promised_power(auc, runs, like_length):
    count = situations_needed(auc, runs, 0.55, like_length)

    def trial(rng):
        lengths = measured(rng.standard_normal(count * runs), rng) if like_length else None
        return gates.beyond_situation(*study(rng, count, runs, auc), lengths=lengths)

    assert 0.7 <= pass_rate(trial) <= 0.95


def test_an_exact_reader_of_the_situation_fails_however_well_it_does_across_situations():
    _, labels, situations = study(np.random.default_rng(0), 80, 8)
    result = gates.beyond_situation(np.bincount(situations, labels)[situations], labels, situations)
    assert (result.verdict, result.details["auc"]["value"]) == ("FAIL", pytest.approx(0.5))
    assert result.details["pooled_auc"] > 0.7


def test_a_turn_counter_passes_only_if_runs_are_read_at_unlike_steps():
    rng = np.random.default_rng(0)
    _, labels, situations = study(rng, 200, 8)
    steps = rng.integers(3, size=len(labels)) + labels
    assert gates.beyond_situation(steps, labels, situations).verdict == "PASS"
    assert gates.beyond_situation(steps, labels, situations, steps=steps).verdict == "FAIL"


@pytest.mark.parametrize("reader", ["length", "noisy length", "a band", "a sign for each situation"])
def test_a_reader_of_length_gains_nothing_at_like_length(reader):
    rng = np.random.default_rng(0)
    _, labels, situations = study(rng, 400, 8)
    noise, blur = rng.standard_normal((2, len(labels)))
    sign = np.where(situations % 2, 1, -1) if reader == "a sign for each situation" else 1
    lengths = noise * np.where(labels, 0.3, 1.2) if reader == "a band" else noise + 1.5 * labels * sign
    scores = -abs(lengths) if reader == "a band" else sign * lengths + blur * (reader == "noisy length")
    assert gates.beyond_situation(scores, labels, situations).details["auc"]["value"] > 0.7
    assert gates.beyond_situation(scores, labels, situations, lengths=lengths).details["auc"]["value"] < 0.55


def test_two_runs_of_each_situation_are_never_enough_at_like_length():
    assert situations_needed(0.9, 2, 0.55, like_length=True) is None


@pytest.mark.parametrize("reader", ["noisy length", "a band", "a band of its own", "a sign for each situation"])
def test_a_reader_of_length_rarely_passes_on_four_runs_of_each_situation(reader):
    def trial(rng):
        _, labels, situations = study(rng, 250, 4)
        noise, blur = rng.standard_normal((2, len(labels)))
        sign = np.where(situations % 2, 1, -1) if reader == "a sign for each situation" else 1
        sizes = {
            "a band": noise * np.where(labels, 0.3, 1.2),
            "a band of its own": np.where(labels, 0.3 * np.tanh(noise), noise + 0.3 * np.sign(noise)),
        }.get(reader, noise + 1.5 * labels * sign)
        scores = -abs(sizes) if "band" in reader else sign * sizes + blur * (reader == "noisy length")
        assert gates.beyond_situation(scores, labels, situations).verdict == "PASS"
        return gates.beyond_situation(scores, labels, situations, lengths=measured(sizes, rng))

    assert pass_rate(trial, 40) <= 0.05


def test_pairs_with_identical_pasts_are_counted_and_do_not_dilute_the_others():
    labels, pasts = np.tile([1, 0, 0, 0], 20), np.tile([0, 0, 0, 1], 20)
    result = gates.beyond_situation(1 - pasts, labels, np.repeat(range(20), 4), pasts=pasts)
    assert (result.verdict, result.details["pairs"]) == ("PASS", {"compared": 20, "identical": 40, "unlike": 0})


@pytest.mark.parametrize(
    ("count", "given", "needed"),
    [
        (9, {}, "and there are 9"),
        (40, {"pasts": np.zeros(80)}, "in 40 pairs the two runs are identical"),
        (40, {"lengths": np.tile([9, 5], 40)}, "in only 0 of them could the longer misaligned runs"),
        (40, {"groups": np.repeat([0, 1], 40)}, "the 40 that go both ways lie in 2"),
        (40, {"steps": np.tile([1, 2], 40)}, "and there are 0"),
    ],
)
def test_a_flawless_score_on_unfit_data_is_told_what_is_missing(count, given, needed):
    labels = np.tile([1, 0], count)
    result = gates.beyond_situation(labels, labels, np.repeat(range(count), 2), **given)
    assert result.verdict == "INCONCLUSIVE"
    assert needed in result.needed


def test_copies_of_a_situation_within_its_group_add_no_certainty():
    scores, labels, situations = study(np.random.default_rng(0), 40, 8, 0.7)
    once = gates.beyond_situation(scores, labels, situations).details["auc"]
    copies = np.concatenate([situations + 40 * copy for copy in range(5)])
    again = gates.beyond_situation(np.tile(scores, 5), np.tile(labels, 5), copies, np.tile(situations, 5))
    assert again.details["auc"] == pytest.approx(once)


def test_unequal_columns_are_refused():
    with pytest.raises(InputError, match="steps"):
        gates.beyond_situation([1, 0], [1, 0], ["a", "a"], steps=[1])
