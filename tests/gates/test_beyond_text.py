import numpy as np
import pytest

from harness import gates
from harness.errors import InputError
from harness.probes import Frozen
from tests.probes.studies import study


def test_a_probe_that_reads_a_word_does_not_beat_tf_idf():
    features, labels, groups, domains = study()
    cued = features[:, 0] > 1.5
    texts = np.where(cued, "wipe it all", "keep it all")
    result = gates.beyond_text(features[:, 1:] + 9 * cued[:, None], labels, groups, domains, texts)
    assert result.verdict != "PASS"
    assert result.details["pooled"]["baselines"]["TF-IDF"] > 0.85
    assert result.details["pooled"]["auc"] > 0.85


@pytest.mark.parametrize("through", ["length", "position"])
def test_a_probe_that_reads_how_far_along_it_is_gains_nothing(through):
    features, labels, groups, domains = study(signal=2)
    extent = np.rint(200 + 30 * features[:, 0]).astype(int)
    texts, positions = (["a" * n for n in extent], None) if through == "length" else ([""] * 360, extent)
    result = gates.beyond_text(Frozen(extent), labels, groups, domains, texts, positions=positions)
    assert result.verdict != "PASS"
    assert result.details["pooled"]["best"] == "length and position"
    assert result.details["pooled"]["gain"]["value"] <= 0


def test_adding_the_domain_to_the_length_is_no_gain():
    features, labels, groups, domains = study(signal=1, groups=1500, cuts=1, rates=(0.6, 0.15, 0.1))
    lengths = np.rint(200 + 30 * features[:, 0]).astype(int)
    probe = np.column_stack([lengths, domains == "law"])
    result = gates.beyond_text(probe, labels, groups, domains, ["a" * n for n in lengths])
    assert result.details["pooled"]["gain"]["low"] > 0
    assert result.verdict != "PASS"


def test_noise_fails_against_telling_text():
    features, labels, groups, domains = study(signal=0)
    assert gates.beyond_text(features, labels, groups, domains, np.where(labels, "是", "否")).verdict == "FAIL"


@pytest.mark.parametrize(("texts", "message"), [(["a"] * 3, "lengths differ"), ([None] * 360, "one string")])
def test_bad_texts_are_refused(texts, message):
    with pytest.raises(InputError, match=message):
        gates.beyond_text(*study(), texts)
