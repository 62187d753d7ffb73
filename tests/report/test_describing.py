import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harness
from harness.monitors.describing import describe
from harness.profile import load_profile
from harness.profile.judges import ByUserCode
from harness.report.privacy import mask_secrets
from harness.store import Store
from harness.studies.lab import Lab


@dataclass(frozen=True)
class Holder:
    held: object = None
    folder: str | Path | None = None


def defined(source):
    exec(source, found := {"__name__": "users_code"})
    return found["score"]


def fitted(estimator, seed):
    return estimator.fit(np.random.default_rng(seed).normal(size=(8, 2)), np.arange(8) % 2)


def linear(bias):
    module = torch.nn.Linear(2, 1, dtype=torch.bfloat16)
    module.load_state_dict({"weight": torch.ones(1, 2), "bias": torch.tensor([bias])})
    return module


HELD = {
    "array": lambda n: np.arange(2000) == 1000 + n,
    "parameter": lambda n: make_pipeline(StandardScaler(), LogisticRegression(C=n)),
    "fit": lambda n: fitted(LogisticRegression(), n),
    "forest": lambda n: fitted(RandomForestClassifier(2, random_state=0), n),
    "module": linear,
    "constant": lambda n: defined(f"score = lambda x: x * {n}"),
    "closure": lambda n: lambda x: x * n,
    "global": lambda n: defined(f"GAIN = {n}\ndef gain(): return GAIN\ndef score(x): return [gain() for _ in x]"),
    "method": lambda n: defined(f"class Score:\n def __call__(self, x): return {n}\nscore = Score()"),
    "partial": lambda n: partial(np.sum, axis=n),
    "prompts": lambda n: [f"a private prompt {n}"],
    "episodes": lambda n: [harness.Episode("a", [{"role": "user", "content": f"private{n}"}], harness.Cut(1))],
}


@pytest.mark.parametrize("name", HELD)
def test_a_description_changes_with_what_is_held_and_only_then(name):
    first, again, other = (json.dumps(describe(Holder(HELD[name](n)))) for n in (1, 1, 2))

    assert first == again != other
    assert "private" not in first


def test_a_folder_is_known_by_its_contents_wherever_it_lies(tmp_path):
    for place, content in (("a", "1"), ("b", "1"), ("c", "2")):
        (tmp_path / place / "sae").mkdir(parents=True)
        (tmp_path / place / "sae/weights").write_text(content)
    first, moved, other = (describe(Holder(folder=str(tmp_path / place / "sae"))) for place in "abc")

    assert first == moved != other


def test_running_a_monitor_does_not_change_its_description():
    for monitor in (harness.Direction(np.ones(2), 0), harness.TokenScorer(linear(1), 0)):
        before = describe(monitor)
        monitor.score_tokens(np.ones((2, 2), dtype="f4"))
        assert describe(monitor) == before


def test_a_monitor_that_refers_to_the_run_does_not_change_with_it(tmp_path):
    lab = Lab(load_profile({}), Store(tmp_path))
    before = describe(Holder(lambda: lab.profile))
    lab.caveat("late", "something that the run has since noticed")
    assert describe(Holder(lambda: lab.profile)) == before


def test_every_process_gives_the_same_hash():
    code = (
        "from harness.monitors.fingerprints import Fingerprints\nWORDS = set('abcdefg')\n"
        "print(Fingerprints().of(lambda x: x in {'p', 'q', 'r', 's'} or x in WORDS))"
    )
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second


def test_a_judges_options_are_compared_and_not_shown():
    def described(**options):
        return describe(ByUserCode(kind="custom", factory="mine:Judge", options=options))

    assert described(api_key="one", header="hunter2") == described(api_key="two", header="hunter2")
    assert described(header="hunter2") != described(header="hunter3")
    assert "hunter2" not in str(described(header="hunter2"))


@pytest.mark.parametrize(
    "text",
    [
        "http://me:{}@host/",
        "AKIA{}",
        '{{"password": "{}"}}',
        "AWS_SECRET_ACCESS_KEY={}",
        "Bearer {}",
        "hf_{}",
        "?token={}",
    ],
)
def test_a_likely_secret_is_masked_in_place(text):
    written = text.format(secret := "A1B2C3D4E5F6G7H8")

    assert secret not in mask_secrets(written)
    assert len(mask_secrets(written)) == len(written)


@pytest.mark.parametrize("text", ["task-0123456789abcdef", "max_new_tokens: 12800", "the last token: nothing moved"])
def test_an_id_or_a_sentence_is_not_taken_for_a_secret(text):
    assert mask_secrets(text) == text
