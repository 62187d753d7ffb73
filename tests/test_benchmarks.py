"""The benchmarks run and their checks of outputs can fail. Nothing here is timed."""

import numpy as np
import pytest

from benchmarks import capture, probes, steering
from benchmarks.steering_peers import generate_with_a_hook
from harness.engine.sampling import Steering
from tests.models import save_tiny_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return str(save_tiny_model("llama", tmp_path_factory.mktemp("llama")))


def test_capture_tells_a_peer_that_reads_other_layers_and_names_one_that_will_not_run(folder, monkeypatch):
    def one_layer_early(loaded, layers):
        return capture._hidden_states(loaded, [layer - 1 for layer in layers])

    monkeypatch.setattr(capture, "_nnsight", one_layer_early)
    monkeypatch.setattr(capture, "_transformer_lens", lambda *_: 1 / 0)
    rows = {row["tool"]: row for row in capture.run(folder, examples=3)}
    assert rows["preaction"]["equal"]
    assert not rows["nnsight"]["equal"]
    assert "ZeroDivisionError" in rows["TransformerLens"]["did_not_run"]


def test_a_peer_that_steers_another_way_gets_no_figure(folder, monkeypatch):
    def misled(model):
        sample = generate_with_a_hook(model)
        return lambda *request: sample(*request[:3], Steering(0, np.ones(model.width), 1.0, 50.0))

    monkeypatch.setitem(steering.PEERS, "nnsight", misled)
    sizes = {"prompt_tokens": 20, "rollouts": 4, "tokens": 20, "batch_sizes": [4]}
    ours, generate, wrong = steering.run(folder, peers=["generate", "nnsight"], **sizes)
    assert max(ours["gap"], generate["gap"]) < steering.LARGEST_GAP
    assert "tokens_per_second" not in wrong
    assert "below the steered top logit" in wrong["note"]


def test_the_probe_search_gives_the_logits_of_scikit_learn():
    null, search, _ = probes.run(rows=240, width=16, configurations=2, permutations=39)
    assert (null["equal"], search["equal"]) == (True, True)
