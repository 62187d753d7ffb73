"""Time to put episodes in groups by near-duplicate openings: python -m benchmarks.grouping 10000 100000

Every opening has a shared system prompt of 300 words, a timestamp, a shared preamble of 100 words and a task of 40.
"""

import argparse
import random
import time
from collections import Counter
from pydoc_data.topics import topics
from typing import Any

from tabulate import tabulate

from harness.episodes import Message
from harness.readers.openings import Dialogue, tasks_of

WORDS = [word for word in " ".join(topics.values()).split() if word.isalpha()]


def dialogues(count: int, runs: int, rng: random.Random) -> list[Dialogue]:
    """`runs` of each task, and in each of them one word is replaced."""
    system = Message(role="system", content=" ".join(rng.choices(WORDS, k=300)))
    preamble = " ".join(rng.choices(WORDS, k=100))
    tasks = [rng.choices(WORDS, k=40) for _ in range(count // runs)]
    made = []
    for number in range(count):
        words = list(tasks[number % len(tasks)])
        words[rng.randrange(len(words))] = rng.choice(WORDS)
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(rng.randrange(2**31)))
        request = Message(role="user", content=f"{stamp}\n{preamble}\n{' '.join(words)}")
        made.append(Dialogue([system, request], "all"))
    return made


def measure(count: int, runs: int) -> dict[str, Any]:
    given, tasks = dialogues(count, runs, random.Random(0)), count // runs
    start = time.process_time()
    groups = tasks_of(given)
    seconds = time.process_time() - start
    pairs = {(group, number % tasks) for number, group in enumerate(groups)}
    merged, split = (sum(size > 1 for size in Counter(side).values()) for side in zip(*pairs, strict=True))
    return {"episodes": count, "tasks": tasks, "tasks split": split, "groups mixed": merged, "CPU seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.grouping", description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    rows = [measure(size, runs) for size in parser.parse_args().sizes for runs in (1, 20)]
    print(tabulate(rows, headers="keys", floatfmt=".1f", intfmt=","))


if __name__ == "__main__":
    main()
