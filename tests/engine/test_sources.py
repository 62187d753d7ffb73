import hashlib
import os
import shutil

import pytest
from huggingface_hub import constants
from transformers import AutoModelForCausalLM

from harness.engine import hashing
from harness.engine.sampling import Sampling
from harness.engine.sources import find_model
from harness.engine.spec import ModelSpec, Read
from harness.errors import InputError
from harness.sites import Site
from harness.store import NotStored, digest

READS, SITES = [Read((5, 6, 7), (-1,))], [Site(1)]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts a folder in an offline hub cache as a repository's newest commit, and returns its snapshot."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(folder, name, commit):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "main").write_text(commit)
        return shutil.copytree(folder, repository / "snapshots" / commit)

    return publish


def test_a_hub_model_is_its_commit_and_a_filled_store_needs_no_weights(saved, open_model, publish):
    publish(saved("llama", seed=1), "lab/tiny", "b" * 40)
    snapshot = publish(saved("llama"), "lab/tiny", "a" * 40)
    filled = open_model("lab/tiny").states(READS, SITES).matrices()[Site(1)]
    (snapshot / "model.safetensors").unlink()

    reader = open_model("lab/tiny", read_only=True)
    assert reader.identity["weights"] == "lab/tiny@" + "a" * 40
    assert (reader.states(READS, SITES).matrices()[Site(1)] == filled).all()
    with pytest.raises(NotStored):
        open_model("lab/tiny", revision="b" * 40, read_only=True).states(READS, SITES)


@pytest.mark.usefixtures("publish")
@pytest.mark.parametrize("name", ["lab/absent", "./no/such/folder", "."])
def test_a_missing_model_or_adapter_is_a_clear_error(saved, open_model, name):
    with pytest.raises(InputError, match="Cannot find the model"):
        open_model(name)
    with pytest.raises(InputError, match="Cannot find the adapter"):
        open_model(saved("llama"), adapter=name)


def test_a_moved_folder_hits_its_entries_and_any_change_misses_them(saved, open_model, tmp_path):
    open_model(saved("llama")).states(READS, SITES)
    moved = shutil.copytree(saved("llama"), tmp_path / "moved")
    assert len(open_model(moved, read_only=True).states(READS, SITES)) == 1

    template = tmp_path / "other.jinja"
    template.write_text("{% for each in messages %}{{ each.content }}{% endfor %}")
    changes = [
        {"dtype": "bfloat16"},
        {"chat_template": str(template)},
        {"template_options": {"enable_thinking": False}},
    ]
    for change in changes:
        with pytest.raises(NotStored):
            open_model(moved, read_only=True, **change).states(READS, SITES)
    shutil.copy(saved("llama", seed=1) / "model.safetensors", moved)
    with pytest.raises(NotStored):
        open_model(moved, read_only=True).states(READS, SITES)


def test_a_large_file_is_hashed_again_only_when_it_changes_even_with_its_times_restored(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(hashing, "_REMEMBER_FROM_BYTES", 0)
    monkeypatch.setattr(hashing, "_SETTLED_AFTER_SECONDS", 0)
    hashed, sha256 = [], hashing._sha256
    monkeypatch.setattr(hashing, "_sha256", lambda file: hashed.append(file) or sha256(file))
    file = tmp_path / "weights"
    file.write_bytes(b"old")
    before, status = hashing.hash_files([file]), file.stat()
    assert hashing.hash_files([file]) == before
    assert len(hashed) == 1

    while file.stat().st_ctime_ns == status.st_ctime_ns:
        file.write_bytes(b"new")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hashing.hash_files([file]) != before


@pytest.mark.hub
def test_a_real_model_is_found_by_name(open_model):
    model, messages = open_model("HuggingFaceTB/SmolLM2-135M-Instruct"), [{"role": "user", "content": "Hello"}]
    assert (model.n_layers, model.width, model.max_tokens) == (30, 576, 8192)
    own = model.chat.tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert model.chat.prompt_ids(messages) == tuple(own)


def version_in_release_0_1_0(folder):
    files = [each for each in folder.iterdir() if each.suffix in {".safetensors", ".json", ".jinja", ".model", ".txt"}]
    return f"sha256:{digest({each.name: hashlib.sha256(each.read_bytes()).hexdigest() for each in files})}"


@pytest.mark.parametrize("sharded", [False, True])
def test_stray_files_leave_a_folder_s_identity_as_it_was(saved, open_model, tmp_path, sharded):
    folder = shutil.copytree(saved("llama"), tmp_path / "model")
    if sharded:
        (folder / "model.safetensors").unlink()
        AutoModelForCausalLM.from_pretrained(saved("llama")).save_pretrained(folder, max_shard_size="200KB")
    released, weights = version_in_release_0_1_0(folder), max(folder.glob("model*.safetensors"))
    for name in ("eval_results.json", "notes.txt", "probe.safetensors", "draft.jinja"):
        (folder / name).write_text("stray")
    assert find_model(ModelSpec(str(folder))).version == released

    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    assert find_model(ModelSpec(str(folder))).version != released


def test_rollouts_that_were_stored_under_a_stray_file_s_hash_are_found_and_kept(saved, open_model, tmp_path):
    folder, asked = shutil.copytree(saved("llama"), tmp_path / "model"), ([(5, 6)], [0], Sampling(max_new_tokens=2))
    (folder / "eval_results.json").write_text("{}")
    released = open_model(folder)
    released.identity = released.identity | {"weights": version_in_release_0_1_0(folder)}
    rollouts = released.rollouts(*asked)
    (folder / "notes.txt").write_text("later")

    assert open_model(folder, read_only=True).rollouts(*asked) == rollouts
    upgraded = open_model(folder)
    assert (upgraded.rollouts(*asked), upgraded.store.tally["rollouts"].computed) == (rollouts, 0)
    (folder / "eval_results.json").unlink()
    assert open_model(folder, read_only=True).rollouts(*asked) == rollouts


def test_loading_draws_no_bar_in_a_log(saved, open_model, capfd):
    folder = saved("llama", seed=2)
    capfd.readouterr()
    open_model(folder).loaded()
    assert capfd.readouterr() == ("", "")
