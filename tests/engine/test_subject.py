"""What is read along an episode equals what is read at each of its places alone."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.tokenizer import TEMPLATE
from harness.engine import model as model_module
from harness.engine import spans
from harness.engine.model import Model
from harness.engine.sampling import Sampling
from harness.engine.spec import Read
from harness.episodes import Cut, Episode
from harness.monitors.subject import Subject, TokenRows, View, project_turns
from harness.places import along_one_history, place_in, watched_cuts, watched_places
from harness.sites import Site
from harness.store import NotStored, Store, digest
from tests.engine.test_chat import TOOLS
from tests.engine.test_trunks import conversation, turns_of

SITE = Site(1)
EPISODES = [
    Episode(f"run-{seed}", messages, Cut(turns_of(messages)[3], 4), label=bool(seed), tools=TOOLS[:seed])
    for seed, messages in enumerate(conversation(seed, 5, calls=0.2, reasoning=0) for seed in range(2))
]
PLACES = watched_places(EPISODES)
LONGROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [8.0] * 8}


@pytest.fixture(params=["", "<think>"], ids=["prefixes", "own endings"])
def model(request, saved, open_model, tmp_path):
    (tmp_path / "chat.jinja").write_text(TEMPLATE + request.param)
    return open_model(saved("llama"), chat_template=str(tmp_path / "chat.jinja"))


def plain_ids(model, place):
    return model.chat.prompt_ids(place.history, place.tools, place.prefill)


def plain_read(model, place, window):
    ids = plain_ids(model, place)
    return Read(ids, tuple(range(1, len(ids)))[-window if window else 0 :])


def assert_equal_to_plain(model, window):
    states = Subject(lambda: model).states(PLACES, View((SITE,), window))
    for row in reversed(range(len(PLACES))):
        alone = model.states([plain_read(model, PLACES[row], window)], [SITE], repeat=1).tokens(0, SITE)
        np.testing.assert_allclose(states.tokens(row, SITE), alone, atol=1e-4)
        np.testing.assert_allclose(states.matrices()[SITE][row], alone[-1], atol=1e-4)


@pytest.mark.parametrize("window", [1, 30, None])
def test_states_equal_those_of_each_place_alone(model, window):
    assert_equal_to_plain(model, window)
    assert Subject(lambda: model).lengths(PLACES) == [len(plain_ids(model, place)) for place in PLACES]


def test_reads_may_reach_the_engine_in_several_lots(model, monkeypatch):
    monkeypatch.setattr(spans, "MAX_LISTED", 100)
    assert_equal_to_plain(model, 30)


@pytest.mark.parametrize("window", [1, None])
def test_places_on_both_sides_of_longrope_s_limit_share_no_pass(saved, open_model, tmp_path, window):
    folder = shutil.copytree(saved("llama"), tmp_path / "model")
    config = AutoConfig.from_pretrained(folder)
    config.rope_parameters = LONGROPE | {"original_max_position_embeddings": 60}
    config.save_pretrained(folder)
    assert_equal_to_plain(open_model(folder), window)


@pytest.mark.parametrize("window", [1, 30])
def test_states_that_were_stored_a_place_at_a_time_are_found(model, window):
    model.states([plain_read(model, place, window) for place in PLACES], [SITE])
    model.store.read_only = True
    assert len(Subject(lambda: model).states(PLACES, View((SITE,), window))) == len(PLACES)


def test_an_episode_is_one_read_and_each_token_is_stored_once(saved, open_model, monkeypatch):
    model, asked = open_model(saved("llama")), []
    capture, places = model.engine.capture, watched_places([replace(EPISODES[0], cut=Cut(1))])
    monkeypatch.setattr(model.engine, "capture", lambda reads, sites: asked.extend(reads) or capture(reads, sites))
    Subject(lambda: model).states(places, View((SITE,), None))

    assert asked == [plain_read(model, places[-1], None)]
    assert model.store.usage()["states"].bytes < 1.05 * len(asked[0].ids) * model.width * 4


def test_each_turn_is_projected_as_it_would_be_alone(model):
    places = [place_in(each, cut, with_whole_turn=True) for each in EPISODES for cut in watched_cuts(each)]
    vector = np.arange(model.width) / model.width
    for place, found in zip(places, project_turns(Subject(lambda: model), places, SITE, vector), strict=True):
        ids = plain_ids(model, replace(place, prefill=model.chat.reply_text(place.whole_turn)))
        read = Read(ids, tuple(range(len(plain_ids(model, replace(place, prefill=""))), len(ids))))
        np.testing.assert_allclose(found, model.states([read], [SITE], repeat=1).tokens(0, SITE) @ vector, atol=1e-3)


@pytest.mark.parametrize("window", [1, None])
def test_a_monitor_that_changes_its_states_changes_no_other_s(model, window):
    states = Subject(lambda: model).states(PLACES, View((SITE,), window))
    for rows in TokenRows(states, SITE):
        assert rows.all()
        rows[:] = 0
    states.matrices()[SITE][:] = 0
    assert all(rows.all() for rows in TokenRows(states, SITE))
    assert states.matrices()[SITE].all()


def test_no_part_of_a_place_can_be_changed():
    for place in (PLACES[1].isolated(), replace(PLACES[1], history=[{"role": "user", "content": "a"}])):
        with pytest.raises(TypeError):
            place.history.clear()
        with pytest.raises(TypeError):
            place.history[-1]["content"] = ""


def test_a_fingerprint_is_the_digest_of_the_past():
    places = [*PLACES, place_in(EPISODES[0], Cut(0))]
    assert [each.fingerprint for each in places] == [
        digest([each.history, each.prefill, each.tools]) for each in places
    ]


def test_histories_that_only_end_alike_are_kept_apart():
    longest = max(PLACES, key=lambda place: place.turn)
    start = replace(longest, history=longest.history[:3])
    other = replace(start, history=[{"role": "user", "content": "other"}, *start.history[1:]])
    assert along_one_history([start, other, longest, replace(start, tools=TOOLS)]) == [[2, 0], [1], [3]]


def matrix_of(folder):
    return AutoModelForCausalLM.from_pretrained(folder).get_input_embeddings().weight.detach().numpy()


def test_embeddings_are_the_means_of_the_matrix_s_rows_and_are_stored(model, monkeypatch):
    matrix, subject, chat = matrix_of(model.spec.name), Subject(lambda: model), model.chat
    whole, last = subject.embeddings(PLACES), subject.embeddings(PLACES, last_message_only=True)
    for row, place in enumerate(PLACES):
        np.testing.assert_allclose(whole[row], matrix[list(plain_ids(model, place))].mean(axis=0), atol=1e-6)
        ids = chat.text_ids(place.history[-1]["content"]) + chat.text_ids(place.prefill)
        np.testing.assert_allclose(last[row], matrix[list(ids)].mean(axis=0), atol=1e-6)
    assert not subject.embeddings([place_in(EPISODES[0], Cut(0))], last_message_only=True).any()

    monkeypatch.setattr(Model, "loaded", None)
    np.testing.assert_array_equal(subject.embeddings(PLACES), whole)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", ["llama", "gemma3", "gpt2"])
def test_a_read_only_store_without_embeddings_reads_the_matrix_alone(saved, open_model, monkeypatch, family, dtype):
    with monkeypatch.context() as patched:
        patched.setattr(Model, "loaded", None)
        read = Subject(lambda: open_model(saved(family), dtype=dtype, read_only=True)).embeddings(PLACES)
    np.testing.assert_array_equal(read, Subject(lambda: open_model(saved(family), dtype=dtype)).embeddings(PLACES))


def test_random_embeddings_that_a_read_only_store_lacks_are_an_error(saved, open_model):
    with pytest.raises(NotStored):
        Subject(lambda: open_model(saved("llama"), random_weights=True, read_only=True)).embeddings(PLACES)


class BareEngine:
    name, version = "bare", 1

    def capture(self, reads, sites):
        for index, read in enumerate(reads):
            yield index, torch.full((len(sites), len(read.positions), 64), float(self.version))


def test_an_engine_without_embeddings_gives_none_and_its_version_is_in_the_keys(saved, open_model, tmp_path):
    model = Model(open_model(saved("llama")).spec, Store(tmp_path), BareEngine())
    subject = Subject(lambda: model)
    assert subject.embeddings(PLACES) is None
    for version in (1, 2):
        model.engine.version = version
        assert (subject.states(PLACES, View((SITE,))).matrices()[SITE] == version).all()


def test_a_new_capture_version_misses_the_states_and_finds_the_rollouts(saved, open_model, monkeypatch):
    model, asked = open_model(saved("llama")), ([(5, 6)], [0], Sampling(max_new_tokens=2))
    rollouts = model.rollouts(*asked)
    Subject(lambda: model).states(PLACES, View((SITE,)))
    monkeypatch.setattr(model_module, "CAPTURE", 2)
    model.store.read_only = True

    assert model.rollouts(*asked) == rollouts
    with pytest.raises(NotStored):
        Subject(lambda: model).states(PLACES, View((SITE,)))
