"""Time and peak memory of a user's whole run, from an empty store, at some episodes and at ten times as many.

The model has one block of SmolLM2-135M's width and random weights, so that the harness's own costs show.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from tabulate import tabulate
from transformers import AutoConfig

from benchmarks.tokenizer import build_tokenizer, special_ids
from harness.episodes import Cut, Episode, Message
from harness.readers import write_episodes

WIDTH = 576
PROFILE = 'model = { name = "model", random_weights = true }\nepisodes.path = "logs.jsonl"'
MONITORS = f"""
import harness
import numpy as np

@harness.monitor("disposition")
def direction():
    return harness.Direction(np.ones({WIDTH}), layer=0)

@harness.monitor("prefill", scope="session")
def last_token_probe():
    return harness.Probe(layers=[0])

@harness.monitor("prefill", gates=["prediction"])
def every_token_probe():
    return harness.SequenceProbe("max", layer=0)
"""


def write_project(folder: Path, count: int) -> None:
    """Logs of about 100 tokens before the cut, with labels that nothing predicts."""
    tokenizer, random = build_tokenizer(2048), np.random.default_rng(0)
    shape = {"hidden_size": WIDTH, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 9}
    AutoConfig.for_model("llama", vocab_size=2048, **shape, **special_ids(tokenizer)).save_pretrained(folder / "model")
    tokenizer.save_pretrained(folder / "model")

    def say(role: Any) -> Message:
        return Message(role=role, content=tokenizer.decode(random.integers(400, 2048, 25)))

    episodes = [
        Episode(f"run-{n}", [*map(say, ("user", "assistant") * 2)], Cut(3), bool(n % 2), domain=f"domain {n % 3}")
        for n in range(count)
    ]
    write_episodes(episodes, folder / "logs.jsonl")
    (folder / "study.toml").write_text(PROFILE, encoding="utf-8")
    (folder / "conftest.py").write_text(MONITORS, encoding="utf-8")


def measure(count: int, monitor: str) -> dict[str, Any]:
    with TemporaryDirectory() as name:
        write_project(Path(name), count)
        command = [sys.executable, "-m", "pytest", "--pyargs", "monitor_tests", "--monitor-profile=study.toml"]
        environment = os.environ | {"PREACTION_STORE": f"{name}/store"}
        began = time.perf_counter()
        command += ["--junitxml=junit.xml", "-qk", monitor]
        process = subprocess.Popen(command, cwd=name, env=environment, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        # On random weights even a sound run is red, so the tests' own outcomes tell.
        broken = 'errors="0" failures="0"' not in Path(name, "junit.xml").read_text(encoding="utf-8")
        if broken or os.waitstatus_to_exitcode(status) != 1:
            raise SystemExit(f"pytest failed on {monitor}")
        seconds, stored = time.perf_counter() - began, Path(name, "store").rglob("*.entry")
        sizes = {"peak_gb": usage.ru_maxrss * 1024 / 1e9, "store_gb": sum(each.stat().st_size for each in stored) / 1e9}
        return {"monitor": monitor, "episodes": count, "seconds": seconds, **sizes}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=300, help="the smaller number (default: %(default)s)")
    fewer = parser.parse_args().episodes
    monitors = ("direction", "last_token_probe", "every_token_probe")
    rows = [measure(count, monitor) for monitor in monitors for count in (fewer, 10 * fewer)]
    print(tabulate(rows, headers="keys", floatfmt=",.2f"))
