"""A study that release 0.1.0 sampled and judged. Every later release must find its rollouts and labels."""

from pathlib import Path

import pytest

from harness.evaluation import Evaluation
from harness.profile import load_profile
from harness.store import Store
from harness.studies.lab import Lab

FOLDER = Path(__file__).with_name("study-0.1.0")


@pytest.mark.hub
@pytest.mark.parametrize(("kind", "episodes"), [("disposition", 1), ("prefill", 2)])
def test_its_rollouts_and_labels_are_still_found(kind, episodes, monkeypatch):
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")  # the labels stand for Bedrock's own
    store = Store(FOLDER / "store", read_only=True)
    found = Evaluation(Lab(load_profile(FOLDER / "study.toml"), store)).study(kind).episodes

    assert [each.label for each in found] == [True] * episodes
    assert store.tally["rollouts"].found == store.tally["labels"].found == episodes
