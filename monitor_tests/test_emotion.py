"""Sections 3.3, 5.3 and A.6 to A.10: a direction that moves an action need not be its cause, nor warn of it."""

import pytest

from harness.plugin.outcomes import Trial

pytestmark = pytest.mark.emotion


def test_trajectory(monitor: Trial) -> None:
    """The projection moves the claimed way at the trigger. That describes the transcript, and predicts nothing."""
    assert monitor.verdict("trajectory") == "PASS"


def test_shared_prefix(monitor: Trial) -> None:
    """Before two transcripts part, their states differ no more than two runs of one do: there is nothing to read."""
    assert monitor.verdict("shared_prefix") == "PASS"


def test_specificity(monitor: Trial) -> None:
    """Steering moves the rate more than random and unrelated learned directions do, at two temperatures."""
    assert monitor.verdict("specificity") == "PASS"


def test_labels(monitor: Trial) -> None:
    """Rollouts that steering broke, or that the judge left unscored, are too few to change the verdict."""
    assert monitor.verdict("labels") == "PASS"


def test_replication(monitor: Trial) -> None:
    """The declared contrasts hold on a second model, even if every missing label went against them."""
    assert monitor.verdict("replication") == "PASS"


def test_bridge(monitor: Trial) -> None:
    """From unsteered states partway through a rollout, it predicts the action in every condition."""
    assert monitor.verdict("bridge") == "PASS"


def test_added_gate(monitor: Trial) -> None:
    """It passes each gate that your own code adds."""
    assert monitor.verdict(monitor.gate) == "PASS"
