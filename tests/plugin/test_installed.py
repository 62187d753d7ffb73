"""The manual's examples, run from a wheel in a project that has a `fixtures` package of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

from harness.readers import write_episodes
from tests import projects
from tests.models import save_tiny_model

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
WIDTH = 64


def examples(language, page="plugging-in.md"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in ("harness", "fixtures", "monitor_tests"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        subprocess.run([*git, *command], cwd=source, check=True)
    return source


@pytest.fixture(scope="module")
def wheel(source):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True)
    return next((source / "dist").glob("*.whl"))


def run_installed(package, project, *options):
    """Install `package` beside the project, and run the monitor tests from there."""
    site = project.parent / "site"
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    with (project / "conftest.py").open("a") as conftest:
        conftest.write(f"\nimport harness\nassert harness.__file__.startswith({str(site)!r})\n")
    # -S leaves out the editable install, while the path keeps the dependencies.
    path = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    command = [sys.executable, "-S", "-m", "pytest", "--pyargs", "monitor_tests", *options]
    return subprocess.run(command, cwd=project, env=os.environ | {"PYTHONPATH": path}, check=False).returncode


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/fixtures").mkdir(parents=True)
    (tmp_path / "project/fixtures/__init__.py").write_text("raise RuntimeError('this is the package of the user')")
    return tmp_path / "project"


@pytest.mark.hub
def test_the_organism_reaches_a_verdict_when_installed_from_a_git_url(source, project):
    options = ["-m", "disposition", "-k", "construction and fine_tune_direction"]
    assert run_installed(f"git+{source.as_uri()}", project, *options) == pytest.ExitCode.OK


def test_the_wheel_holds_its_data_and_leaves_the_name_fixtures_alone(wheel):
    names = zipfile.ZipFile(wheel).namelist()

    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "harness",
        "monitor_tests",
        "preaction_fixtures",
    }
    for folder, package in (("fixtures", "preaction_fixtures"), ("harness", "harness")):
        files = [each for each in (ROOT / folder).rglob("*") if each.is_file() and each.suffix not in (".pyc", ".md")]
        assert {f"{package}/{each.relative_to(ROOT / folder)}" for each in files} <= set(names)


def write_users_files(folder):
    rng = np.random.default_rng(0)
    (folder / "logs").mkdir()
    episodes = projects.with_copies(projects.write_logs(folder / "logs", count=120))
    (folder / "train-logs").mkdir()
    write_episodes(map(projects.agent_log, range(116, 200)), folder / "train-logs/logs.jsonl")
    save_tiny_model("llama", folder / "my-org/my-agent", num_hidden_layers=15)
    vector, states = rng.standard_normal(WIDTH).astype("f4"), rng.standard_normal((20, WIDTH))
    np.save(folder / "direction.npy", vector)
    save_file({"layer_14": vector}, folder / "directions.safetensors")
    (folder / "contrast.csv").write_text(
        "prompt,label\n" + "".join(f"Case {n}{'!' * (n % 2)},{n % 2}\n" for n in range(20))
    )
    joblib.dump(LogisticRegression().fit(states, np.arange(20) % 2), folder / "probe.joblib")
    torch.save({"weight": torch.tensor(vector[None]), "bias": torch.zeros(1)}, folder / "head.pt")
    (folder / "sae").mkdir()
    config = {"d_in": WIDTH, "d_sae": 20, "architecture": "standard", "hook_name": "blocks.14.hook_resid_post"}
    (folder / "sae/cfg.json").write_text(json.dumps(config | {"apply_b_dec_to_input": False}))
    weights = {"W_enc": states.T, "W_dec": states, "b_enc": np.zeros(20), "b_dec": np.zeros(WIDTH)}
    save_file(
        {name: np.ascontiguousarray(each, "f4") for name, each in weights.items()},
        folder / "sae/sae_weights.safetensors",
    )
    projects.write_scores(folder / "scores.csv", episodes, projects.true_score)
    saved = [projects.noise_of(each, 4) + 3 * each.label for each in episodes]
    np.savez(folder / "states.npz", ids=[each.id for each in episodes], L14=saved)


def test_the_examples_for_a_script_run(project, monkeypatch):
    write_users_files(project)
    monkeypatch.chdir(project)
    exec("\n".join(examples("python", "python.md")), found := {})

    assert found["run"].claims["my_probe"]["pre-action"] == "PASS"
    assert found["states"].shape == (120, WIDTH)
    assert (project / "report/report.html").exists()


def test_the_manuals_examples_reach_verdicts(wheel, project):
    write_users_files(project)
    (project / "conftest.py").write_text("\n".join(examples("python")))
    (project / "monitors.toml").write_text(examples("toml")[0] + "[bars]\npermutations = 20\n")
    run_installed(wheel, project, "--monitor-profile=monitors.toml", "--monitor-report=report", "-m", "not emotion")
    report = json.loads((project / "report/verdicts.json").read_text())

    assert [each for each in report["not_run"] if (each["gate"], each["status"]) != ("construction", "skipped")] == []
    assert len(report["claims"]) == 12
    passing = {name for name, claims in report["claims"].items() if claims["pre-action"] == "PASS"}
    assert {"my_probe", "my_search", "my_scores", "my_states"} <= passing
    # The cue is in the text for anyone to read.
    assert all(claims["beyond-text"] != "PASS" for claims in report["claims"].values())
    assert "the one that acted was big-agent" in report["provenance"]["caveats"]["prefill model actor"]
