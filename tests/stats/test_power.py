import numpy as np
import pytest
from scipy.special import ndtri

from harness import gates
from harness.errors import InputError
from harness.stats.power import smallest_auc, smallest_difference, smallest_effect, smallest_share


def pass_rate(study):
    return np.mean([study(np.random.default_rng(seed)).verdict == "PASS" for seed in range(150)])


def test_the_smallest_auc_passes_about_four_times_in_five():
    shift, labels = np.sqrt(2) * ndtri(smallest_auc(0.9, 300, 300)), np.arange(600) % 2
    rate = pass_rate(lambda rng: gates.construction(rng.normal(size=600) + shift * labels, labels, np.arange(600) // 2))
    assert 0.72 <= rate <= 0.97


def test_the_smallest_share_passes_about_four_times_in_five():
    step = ndtri(smallest_share(0.5, 20))
    rate = pass_rate(
        lambda rng: gates.trajectory([[0, x] for x in rng.normal(step, 1, 20)], [1] * 20, direction="rises")
    )
    assert 0.72 <= rate <= 0.9


def test_the_smallest_difference_passes_about_four_times_in_five():
    rates = dict.fromkeys("bcdefg", 0.1) | {"a": 0.1 + smallest_difference(300, 0.1, 6, 0.05, controls=5)}

    def study(rng):
        counts = {name: (rng.binomial(300, rate), 300) for name, rate in rates.items()}
        return gates.specificity(counts, target="a", baseline="b", controls=list("cdefg"))

    assert 0.72 <= pass_rate(study) <= 0.97


@pytest.mark.parametrize("gate", sorted(set(gates.__all__) - {"Bars", "Circumstances"}))
def test_every_gate_has_an_answer_at_any_size(gate):
    assert all(smallest_effect(gate, n) for n in (0, 1, 2))
    assert not smallest_effect(gate, 600).startswith("none")


def test_the_papers_audits_are_too_few_to_pass():
    assert smallest_effect("threshold_crossing", 17, rate=11 / 17) == "none: n = 17 is too few to pass"


def test_an_unknown_gate_is_refused():
    with pytest.raises(InputError, match="no gate named"):
        smallest_effect("predict", 100)
