import os
import shutil
import subprocess
import sys
import uuid

import joblib
import pytest

from harness.plugin import gpus
from tests.plugin.scripted import undated
from tests.projects import prefill_profile, run_gates

# Notes each entry that any process computes, and each time that one asks for weights.
WITNESS = """
import harness.engine.model as engine, harness.store.store as store

def note(line):
    with open("notes.txt", "a") as file:
        file.write(line + "\\n")

seal, loaded = store.seal, engine.Model.loaded
store.seal = lambda name, payload: note(name) or seal(name, payload)
engine.Model.loaded = lambda model: note("weights") or loaded(model)
"""


@pytest.mark.slow
def test_workers_compute_no_entry_twice_and_give_the_serial_verdicts(pytester, tiny_model):
    profile, notes = prefill_profile(pytester.path, tiny_model), pytester.path / "notes.txt"
    pytester.makeconftest(WITNESS)
    parallel = run_gates(pytester, profile, "-n", "2")
    entries = [line for line in notes.read_text().splitlines() if line != "weights"]
    assert len(entries) == len(set(entries)) >= 120

    notes.unlink()
    assert undated(run_gates(pytester, profile, "-n", "2").report) == undated(parallel.report)
    assert not notes.exists()

    shutil.rmtree(pytester.path / ".preaction")
    assert run_gates(pytester, profile).verdicts == parallel.verdicts
    assert len(parallel.verdicts) == 4  # the domains are too small for transfer_lift


def test_a_read_only_run_fails_on_what_is_missing(pytester, tiny_model):
    result = run_gates(pytester, prefill_profile(pytester.path, tiny_model), "--monitor-read-only", "-k", "prediction")

    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["No verdict: the read-only store at * lacks 60 of 60 rollouts*"])


@pytest.mark.parametrize(
    ("visible", "shares"),
    [("4,5", ["4", "5"]), ("0,1,2,3", ["0,2", "1,3"]), ("7", ["7", "7"]), ("", ["", ""])],
)
def test_workers_split_the_visible_gpus(monkeypatch, visible, shares):
    monkeypatch.setattr(gpus, "limit_threads", lambda _: None)
    run, taken = uuid.uuid4().hex, []
    for _ in shares:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        gpus.take_share(gpus.claim_rank(run, len(shares)), len(shares))
        taken.append(os.environ["CUDA_VISIBLE_DEVICES"])

    assert taken == shares


THREADS = """
import os, joblib, numpy, threadpoolctl
from harness.plugin import cores, gpus
cores._CORES = 2
gpus.take_share(0, 2)
import scipy.linalg, torch
pools = {each["num_threads"] for each in threadpoolctl.threadpool_info()} | {torch.get_num_threads()}
print(*pools, joblib.cpu_count(), os.environ["RAYON_NUM_THREADS"])
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(("own", "expected"), [({}, "1 1 1"), ({"OMP_NUM_THREADS": "2"}, "2 1 1")])
def test_a_worker_takes_its_share_of_the_cores_unless_the_user_says_otherwise(own, expected):
    environment = {name: value for name, value in os.environ.items() if not name.endswith(("_THREADS", "_CPU_COUNT"))}
    said = subprocess.check_output([sys.executable, "-c", THREADS], env=environment | own, text=True)
    assert said.strip() == expected
