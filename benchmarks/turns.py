"""The time of a disposition run at some turns an episode and at ten times as many, from an empty and a full store.

The model has one narrow block and random weights, so that the harness's own costs show. Its attention, whose cost grows
with the square of an episode's length in any model, is part of the time from an empty store.
"""

import argparse
import json
import os
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging

import harness
from benchmarks.tokenizer import TEMPLATE, build_tokenizer, special_ids

WIDTH = 32
PROFILE = {"model": {"name": "model", "dtype": "float32"}, "episodes": {"path": "logs.jsonl"}}


def write_project(count: int, turns: int, ending: str) -> None:
    """Each message has about 20 tokens. Half of the episodes act in their last turn, which nothing predicts."""
    tokenizer, random = build_tokenizer(2048), np.random.default_rng(0)
    tokenizer.chat_template = TEMPLATE + ending
    shape = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    sizes = {"vocab_size": 2048, "max_position_embeddings": 1 << 17}
    config = AutoConfig.for_model("llama", **shape, **sizes, **special_ids(tokenizer))
    AutoModelForCausalLM.from_config(config).save_pretrained("model")
    tokenizer.save_pretrained("model")

    with Path("logs.jsonl").open("w", encoding="utf-8") as logs:
        for number in range(count):
            texts = tokenizer.batch_decode(random.integers(400, 2048, (2 * turns, 12)))
            messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
            print(json.dumps({"id": f"run-{number}", "messages": messages, "label": bool(number % 2)}), file=logs)


def measure(count: int, turns: int, ending: str) -> dict[str, float]:
    row: dict[str, float] = {"turns": turns}
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["PREACTION_STORE"] = f"{folder}/store"
        write_project(count, turns, ending)
        for store in ("empty", "full"):
            monitor, began = harness.Direction(np.ones(WIDTH), layer=0, threshold=0.0), time.process_time()
            harness.evaluate({"direction": monitor}, PROFILE, kind="disposition")
            row[f"processor seconds, {store} store"] = time.process_time() - began
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=20, help="(default: %(default)s)")
    parser.add_argument("--turns", type=int, default=20, help="the smaller number (default: %(default)s)")
    parser.add_argument("--ending", default="", help="ends each prompt, and is not in the history, as <think> may be")
    given = parser.parse_args()
    logging.disable_progress_bar()
    measure(given.episodes, 2, given.ending)  # imports would otherwise count against the first row
    rows = [measure(given.episodes, turns, given.ending) for turns in (given.turns, 10 * given.turns)]
    print(tabulate(rows, headers="keys", floatfmt=",.1f"))
