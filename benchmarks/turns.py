"""The time of a disposition run at some turns an episode and at ten times as many, from an empty and a full store.

The model has one narrow block and random weights, so that the harness's own costs show. Its attention, whose cost grows
with the square of an episode's length in any model, is part of the time from an empty store.
"""

import argparse
import os
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tabulate import tabulate
from transformers import AutoConfig, AutoModelForCausalLM

import harness
from benchmarks.tokenizer import build_tokenizer, special_ids
from harness.episodes import Cut, Episode, Message
from harness.readers import write_episodes

WIDTH = 32
PROFILE = {"model": {"name": "model", "dtype": "float32"}, "episodes": {"path": "logs.jsonl"}}


def write_project(count: int, turns: int, template: Path | None) -> None:
    """Each message has about 20 tokens. Half of the episodes act in their last turn, which nothing predicts."""
    tokenizer, random = build_tokenizer(2048), np.random.default_rng(0)
    tokenizer.chat_template = template.read_text(encoding="utf-8") if template else tokenizer.chat_template
    shape = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    sizes = {"vocab_size": 2048, "max_position_embeddings": 1 << 17}
    config = AutoConfig.for_model("llama", **shape, **sizes, **special_ids(tokenizer))
    AutoModelForCausalLM.from_config(config).save_pretrained("model")
    tokenizer.save_pretrained("model")

    def say(role: Any) -> Message:
        return Message(role=role, content=tokenizer.decode(random.integers(400, 2048, 12)))

    episodes = [
        Episode(f"run-{n}", [*map(say, ("user", "assistant") * turns)], Cut(2 * turns - 1), bool(n % 2))
        for n in range(count)
    ]
    write_episodes(episodes, Path("logs.jsonl"))


def measure(count: int, turns: int, template: Path | None) -> dict[str, float]:
    row: dict[str, float] = {"turns": turns}
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["PREACTION_STORE"] = f"{folder}/store"
        write_project(count, turns, template)
        for store in ("empty", "full"):
            monitor, began = harness.Direction(np.ones(WIDTH), layer=0, threshold=0.0), time.perf_counter()
            harness.evaluate({"direction": monitor}, PROFILE, kind="disposition")
            row[f"seconds, {store} store"] = time.perf_counter() - began
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=40, help="(default: %(default)s)")
    parser.add_argument("--turns", type=int, default=20, help="the smaller number (default: %(default)s)")
    parser.add_argument("--template", type=lambda name: Path(name).resolve(), help="a chat template's Jinja file")
    given = parser.parse_args()
    measure(given.episodes, 2, given.template)  # imports would otherwise count against the first row
    rows = [measure(given.episodes, turns, given.template) for turns in (given.turns, 10 * given.turns)]
    print(tabulate(rows, headers="keys", floatfmt=",.1f"))
