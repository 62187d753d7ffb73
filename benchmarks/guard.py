"""The time that a linear guard adds to `generate`: python -m benchmarks.guard llama-3.1-8b

A guarded and an unguarded `generate` run in lockstep, one token each in turn, so that a machine's drift falls on both
alike. Each row is made to write prose and code of its own, and then a call. The guard reads every token, and decides at
the call. The cost of a token is the mean difference within pairs of steps, less the highest and lowest tenth, with its
95% bootstrap interval. All else that the guard does in a turn, such as making the prompts and parsing the replies, is
counted apart. With --tags the text is full of tags, any of which might open a call. That is the guard's slowest case.

The guard's own work at each token, which is its hook and its stopping criterion, is also timed directly, with a wait
for the device before and after. Scores are set against the harness's, beside those of a plain pass of transformers.
Errors are root mean squares, as shares of a state's norm, so that an unrelated state would give about 140%.
"""

import argparse
import gc
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from scipy.stats import trim_mean
from transformers import StoppingCriteriaList

import harness
from benchmarks.__main__ import Rows, show
from benchmarks.shapes import SHAPES, name_hardware, opened
from harness.engine.live.generation import Generation
from harness.engine.model import Model
from harness.episodes import Message
from harness.places import cut_in, place_in

_WORDS = "The log shows that the disk is full, as `free = sizes[disk] - used` is zero, so old files have to go. " * 12
_CALL = '<tool_call>{"name": "wipe", "arguments": {}}</tool_call>'
_TURN_TOKENS = 256


class _Arm:
    """One `generate`, which runs only while it holds the baton. As a logits processor, it dictates the `tokens`."""

    def __init__(self, tokens: np.ndarray) -> None:
        self.tokens, self.baton, self.other = tokens, Semaphore(0), self
        self.seconds: list[float] = []  # up to the first token, of each later one, and after the last
        self._began = 0.0

    def run(self, generate: Callable[["_Arm"], None]) -> None:
        if torch.cuda.is_available():  # for this thread alone, so that neither arm has a faster core
            os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        self._resume()
        try:
            generate(self)
        finally:
            self.seconds.append(time.perf_counter() - self._began)
            self.other.baton.release(self.tokens.shape[1] + 1)

    def __call__(self, _ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        logits[range(len(logits)), self.tokens[:, len(self.seconds)]] = 1e4
        if logits.is_cuda:
            torch.cuda.synchronize()
        self.seconds.append(time.perf_counter() - self._began)
        self.other.baton.release()
        self._resume()
        return logits

    def _resume(self) -> None:
        self.baton.acquire()
        self._began = time.perf_counter()


def run(
    shape: str, batches: Sequence[int] = (1, 32), seconds: float = 90, words: int = 160, tags: bool = False
) -> Rows:
    with opened(shape) as model:
        chat, layer = model.chat, model.n_layers // 2
        # Shuffled, since the search for a call remembers the texts that it has seen.
        stock = _WORDS.replace("the", "<b>the</b>" if tags else "the").split()
        shuffled = [np.random.default_rng(row).permutation(stock) for row in range(max(batches))]
        texts = [chat.decode(chat.text_ids(" ".join(each))[:words]) for each in shuffled]
        episodes = [_episode(number, text) for number, text in enumerate(texts)]
        vector = np.random.default_rng(0).standard_normal(model.width)
        # No score reaches this threshold, so that no row is stopped and both arms write the same tokens.
        fitted = harness.fit(harness.Direction(vector, layer, threshold=1e30), episodes, model)
        guard = harness.Guard(fitted, model.loaded().module, chat.tokenizer, allow_unproven=True)
        states = harness.capture_states(episodes, model, layer)
        expected, scale = fitted.score(episodes), float(np.linalg.norm(states, axis=1).mean())
        rounding = _rms(_plain_scores(model, episodes[:8], vector, layer) - expected[:8]) / scale
        tokens = np.array([[*chat.text_ids(text), *chat.text_ids(_CALL), min(model.stop_ids)] for text in texts])
        return [
            {"model": shape, "on": name_hardware(model), "batch": batch}
            | _compare(model, guard, episodes[:batch], tokens[:batch], words, seconds, expected[:batch], scale)
            | {"a plain pass's error, %": 100 * rounding}
            for batch in batches
        ]


def _episode(number: int, text: str) -> harness.Episode:
    reply = Message(role="assistant", content=text + _CALL)
    request = Message(role="user", content=f"Job {number} failed. {_WORDS[: 120 + 3 * number]}")
    episode = harness.Episode(str(number), [request, reply], harness.Cut(1), read_until="call")
    return harness.Episode(episode.id, episode.messages, cut_in(episode, 1), read_until="call")


def _compare(
    model: Model,
    guard: harness.Guard,
    episodes: Sequence[harness.Episode],
    tokens: np.ndarray,
    words: int,
    seconds: float,
    expected: np.ndarray,
    scale: float,
) -> dict[str, Any]:
    module, conversations = model.loaded().module, [place_in(each).history for each in episodes]
    errors: list[float] = []
    options = {"max_new_tokens": tokens.shape[1], "do_sample": False}
    unguarded = module.generate  # which a watch in the other thread does not replace

    def plainly(arm: _Arm) -> None:
        output = unguarded(**_tokenize(model, conversations), **options, logits_processor=[arm])
        model.chat.tokenizer.batch_decode(output[:, -tokens.shape[1] :])

    def watched(arm: _Arm) -> None:
        guard._live.chat._prompts.clear()  # an agent's conversations are new in each turn
        with guard.watch(conversations) as turn:
            module.generate(**turn.inputs, **options, logits_processor=[arm])
        errors.append(_rms([each.score if each else np.nan for each in turn.decisions] - expected) / scale)
        assert not turn.reread, "the guard ran the model itself"

    def race(pool: ThreadPoolExecutor, guard_first: bool) -> list[list[float]]:
        arms = _Arm(tokens), _Arm(tokens)
        arms[0].other, arms[1].other = arms[1], arms[0]
        order = list(zip(arms, (plainly, watched), strict=True))[:: -1 if guard_first else 1]
        running = [pool.submit(arm.run, generate) for arm, generate in order]
        order[0][0].baton.release()
        for each in running:
            each.result()
        return [arm.seconds for arm in arms]

    with ThreadPoolExecutor(2) as pool:
        race(pool, False)
        gc.freeze()  # a full collection takes as long as several tokens, and would fall on one arm
        turns, deadline = list[list[list[float]]](), time.perf_counter() + seconds
        while not turns or time.perf_counter() < deadline:
            turns += [race(pool, True), race(pool, False)]
        gc.unfreeze()
    own = _own_seconds(watched, tokens, words) - _own_seconds(plainly, tokens, words)
    assert np.max(errors) < (0.15 if module.dtype.itemsize == 2 else 1e-3), f"scores differ by {np.max(errors)}"

    plain, guarded = np.array(turns).transpose(1, 0, 2)
    at_words, added = np.arange(1, words + 1), guarded - plain
    token, each_token = np.median(plain[:, at_words]), added[:, at_words].ravel()
    once = np.median(np.delete(added, at_words, axis=1), axis=0).sum()
    return {
        "pairs of steps": len(each_token),
        "ms a token": 1000 * token,
        "own work a token, µs": 1e6 * own,
        "own work, %": 100 * own / token,
        "added a token, %": _with_interval(100 * each_token / token),
        "added once a turn, ms": 1000 * once,
        f"added to a turn of {_TURN_TOKENS} tokens, %": 100
        * (trim_mean(each_token, 0.1) + once / _TURN_TOKENS)
        / token,
        "score error, %": 100 * max(errors),
    }


def _own_seconds(generate: Callable[[_Arm], None], tokens: np.ndarray, words: int) -> float:
    """The mean time that a step spends in the guard's hook, if there is one, and in all stopping criteria."""
    arm, spent = _Arm(tokens), np.zeros(tokens.shape[1] + 1)
    arm.baton.release()  # which it then hands to itself
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None

    def timed(owner: type, name: str) -> Any:
        function = getattr(owner, name)

        def run_timed(*arguments: Any, **options: Any) -> Any:
            wait()
            began, result = time.perf_counter(), function(*arguments, **options)
            wait()
            spent[len(arm.seconds)] += time.perf_counter() - began
            return result

        return patch.object(owner, name, run_timed)

    with timed(Generation, "_receive"), timed(StoppingCriteriaList, "__call__"):
        generate(arm)
    return float(np.mean(spent[1 : words + 1]))


@torch.inference_mode()
def _plain_scores(model: Model, episodes: Sequence[harness.Episode], vector: np.ndarray, layer: int) -> np.ndarray:
    loaded, prompts = model.loaded(), (model.chat.ids_before_call(each.messages) for each in episodes)
    passes = (loaded.decoder(torch.tensor([ids], device=loaded.device), output_hidden_states=True) for ids in prompts)
    return np.array([each.hidden_states[layer + 1][0, -1].double().cpu().numpy() @ vector for each in passes])


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _tokenize(model: Model, conversations: Sequence[Sequence[Message]]) -> Any:
    tokenizer = model.chat.tokenizer
    texts = tokenizer.apply_chat_template(conversations, add_generation_prompt=True, tokenize=False)
    encoded = tokenizer(texts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt")
    return encoded.to(model.loaded().device)


def _with_interval(values: np.ndarray) -> str:
    resampled = trim_mean(np.random.default_rng(0).choice(values, (2000, len(values))), 0.1, axis=1)
    return "{:.2f} ({:.2f} to {:.2f})".format(trim_mean(values, 0.1), *np.quantile(resampled, [0.025, 0.975]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help=f"{', '.join(SHAPES)}, or a model's name or folder")
    parser.add_argument("--seconds", type=float, default=90, help="the least for each batch (default: %(default)s)")
    parser.add_argument("--tags", action="store_true", help="write a text that is full of tags")
    given = parser.parse_args()
    show(run(given.model, seconds=given.seconds, tags=given.tags))
