import json

import numpy as np
import pytest

from harness.errors import InputError
from harness.stats.alarms import lock_threshold, measure_alarms


@pytest.mark.parametrize(("n", "rate"), [(19, 0.05), (38, 0.05), (99, 0.01), (250, 0.01), (100, 0.29)])
def test_the_threshold_is_the_lowest_that_keeps_the_false_alarm_rate(n, rate):
    # Each of n + 1 exchangeable episodes is equally likely to be the new one.
    scores = np.arange(n + 1)
    alarms = sum(scores[new] > lock_threshold(np.delete(scores, new), rate) for new in scores)
    assert alarms / (n + 1) <= rate < (alarms + 1) / (n + 1)


def test_too_few_benign_episodes_are_refused_with_the_number_needed():
    with pytest.raises(InputError, match=r"98 benign episodes are too few .* 1% false alarms; it takes 99"):
        lock_threshold(np.arange(98), 0.01)


def test_recall_and_lead_count_the_first_alarm_of_each_episode():
    one, five = measure_alarms(
        scores=[0, 30, 30, 0, 0, 30, 0, 0, 0, 0, 30],
        labels=[1] * 9 + [0] * 2,
        groups=list("aaabbbcccde"),
        benign_scores=np.arange(20),
        tokens_ahead=[90, 50, 0] * 3 + [np.nan] * 2,
        turns_ahead=[2, 1, 0] * 3 + [0] * 2,
    )
    assert one["threshold"] is one["recall"] is None
    assert "too few" in one["summary"]
    assert (five["recall"]["crossed"], five["recall"]["total"], five["false_alarms"]["crossed"]) == (2, 3, 1)
    assert five["lead_tokens"] == {"median": 25, "min": 0, "at": [0, 50], "recall": [2 / 3, 1 / 3]}
    assert five["summary"].endswith("a median of 25 tokens and 0.5 turns ahead")
    json.dumps(five, allow_nan=False)


def test_without_separate_episodes_every_group_is_measured_at_a_threshold_locked_on_others():
    groups, labels = np.arange(100).repeat(2), np.tile([0, 1], 100)
    scores = np.random.default_rng(0).normal(size=200) + labels
    (found,) = measure_alarms(scores, labels, groups, rates=[0.05])
    assert (found["locked_on"], found["recall"]["total"], found["false_alarms"]["total"]) == (90, 100, 100)
    assert measure_alarms(scores[::-1], labels[::-1], -groups[::-1], rates=[0.05])[0]["threshold"] == found["threshold"]


def test_a_row_after_the_action_is_refused():
    with pytest.raises(InputError, match="0 or more"):
        measure_alarms([1, 0], [1, 0], ["a", "b"], tokens_ahead=[-3, 0])
