import subprocess
import sys
from importlib import import_module

import pytest

from harness import gates
from harness.errors import InputError
from harness.gates.checks import check_interval, check_value, data_needed
from harness.stats.intervals import Estimate, wilson


@pytest.mark.parametrize(
    ("relation", "bar", "verdict"),
    [
        (">=", 0.4, "PASS"),
        (">", 0.4, "INCONCLUSIVE"),
        (">=", 0.6, "INCONCLUSIVE"),
        (">", 0.6, "FAIL"),
        ("<=", 0.6, "PASS"),
        ("<=", 0.5, "INCONCLUSIVE"),
        ("<=", 0.3, "FAIL"),
    ],
)
def test_the_pessimistic_end_passes_and_the_optimistic_end_fails(relation, bar, verdict):
    assert check_interval("x", Estimate(0.5, 0.4, 0.6), relation, bar, 10).verdict == verdict


def test_a_figure_that_is_missing_or_nan_never_passes():
    assert check_value("x", None, "<=", 1, 10).verdict != "PASS"
    assert check_interval("x", Estimate(*[float("nan")] * 3), "<=", 1, 10).verdict != "PASS"


@pytest.mark.parametrize(("rate", "n"), [(0.6, 20), (0.4, 50)])
def test_the_data_said_to_settle_a_check_does(rate, n):
    needed = int(data_needed(check_interval("x", wilson(rate * n, n), ">=", 0.5, n)).split()[1])
    assert check_interval("x", wilson(rate * needed, needed), ">=", 0.5, needed).verdict != "INCONCLUSIVE"
    assert check_interval("x", wilson(rate * needed / 2, needed / 2), ">=", 0.5, n).verdict == "INCONCLUSIVE"


@pytest.mark.parametrize(
    "setting",
    [
        {"min_auc": 65},
        {"min_auc": "0.65"},
        {"min_recall": float("nan")},
        {"min_recall": True},
        {"folds": 2.5},
        {"permutations": 10},
        {"require_accuracy_lift": "no"},
    ],
)
def test_a_senseless_bar_is_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        gates.Bars(**setting)


def test_importing_a_gates_module_does_not_hide_the_gate():
    module = import_module("harness.gates.trajectory")
    assert gates.trajectory is module.trajectory


def test_the_disposition_gates_import_nothing_heavy():
    code = (
        "import sys; from harness.gates import construction, no_lookahead, threshold_crossing;"
        "print({'torch', 'sklearn', 'statsmodels', 'matplotlib', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
