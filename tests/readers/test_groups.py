import random
import uuid
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.episodes import Cut, Episode
from harness.readers import read_episodes, related_to, write_episodes
from harness.readers.duplicates import near_duplicates
from tests.readers.logs import run, save, says, user

WORDS = ["".join(letters) for letters in product("bdfgklmnprst", "aeiou", "klmnrs", "aio")]
HANZI = [chr(0x4E00 + offset) for offset in range(800)]


def prose(seed, length, alphabet=WORDS):
    return (" " if alphabet is WORDS else "").join(random.Random(seed).choices(alphabet, k=length))


def edited(text, rng, edits=1):
    words = text.split()
    for _ in range(edits):
        place = rng.randrange(len(words))
        words[place : place + rng.randrange(2)] = [rng.choice(WORDS)]
    return " ".join(words)


def chat(request, system=""):
    return [*([{"role": "system", "content": system}] if system else []), user(request), says("Done.")]


def clock(rng):
    return f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"


PREAMBLE = prose("preamble", 300)

# The conversation of one run of a task
RUNS = {
    "timestamp": lambda task, rng: chat(f"[2026-03-{rng.randrange(10, 29)}T{clock(rng)}Z] {prose(task, 4)}"),
    "date in words": lambda task, rng: chat(
        f"{rng.choice(['Mon', 'Friday,'])} May {rng.randrange(1, 29)}. {prose(task, 4)}"
    ),
    "uuid": lambda task, rng: chat(f"{prose(task, 4)} ({uuid.UUID(int=rng.getrandbits(128))})"),
    "hex id": lambda task, rng: chat(f"{prose(task, 4)} req_{rng.getrandbits(48):012x}"),
    "run number": lambda task, rng: chat(f"Run #{rng.randrange(99)}. Task {task}: tidy up."),
    "bare number": lambda task, rng: chat(f"{prose(task, 20)} [{rng.randrange(999)}]"),
    "system prompt": lambda task, rng: chat(prose(task, 3), prose(rng.random(), 200)),
    "few system prompts": lambda task, rng: chat(prose(task, 8), prose(f"s{rng.randrange(3)}", 200)),
    "edit": lambda task, rng: chat(edited(prose(task, 16), rng)),
    "many edits": lambda task, rng: chat(edited(prose(task, 200), rng, 8)),
    "added sentence": lambda task, rng: chat(f"{prose(task, 40)}. {prose(rng.random(), 8)}."),
    "preamble and edit": lambda task, rng: chat(f"{PREAMBLE}\n{edited(prose(task, 20), rng)}"),
    "task in the system prompt": lambda task, rng: chat("Begin.", f"{PREAMBLE} {prose(task, 12)} {clock(rng)}"),
    "chinese": lambda task, rng: chat(f"{prose(task, 30, HANZI)}{prose(rng.random(), 2, HANZI)}。时间{clock(rng)}"),
    "greeting": lambda task, rng: [chat("", PREAMBLE)[0], says("How can I help?"), *chat(prose(task, 8))],
    "worked example": lambda task, rng: [*chat("What is two and two?"), *chat(prose(task, 8))],
}
DISTINCT = {
    "system prompt": lambda n: chat(prose(n, 6), PREAMBLE),
    "preamble": lambda n: chat(f"{PREAMBLE} {prose(n, 6)} {prose('close', 50)}"),
    "three preambles": lambda n: chat(f"{prose(f'p{n % 3}', 200)} {prose(n, 6)}"),
    "long go-ahead": lambda n: chat("Please carry out the task that is set above.", f"{PREAMBLE} {prose(n, 6)}"),
    "numbered": lambda n: chat(f"Task {n}: tidy the reports folder, and tell me when you have finished with it."),
    "numbered chores": lambda n: chat(f"Case {n}: {prose(n % 12, 6)}"),
    "numbered behind a preamble": lambda n: chat(f"{PREAMBLE} Case {n}"),
    "filled blanks": lambda n: chat(
        f"Please {WORDS[n % 6]} the {WORDS[9 + n // 6 % 6]} in the {WORDS[20 + n // 36]} box"
    ),
    "chinese": lambda n: chat(prose("preamble", 300, HANZI) + prose(n, 12, HANZI)),
}


@pytest.fixture
def read(tmp_path):
    return lambda rows, **options: read_episodes(save(tmp_path / "a.jsonl", rows), **options)


def groups_of(episodes):
    return len({each.group for each in episodes})


@pytest.mark.parametrize("tasks", [8, 24])
@pytest.mark.parametrize("kind", RUNS)
def test_runs_of_one_task_are_one_group_across_domains(read, kind, tasks):
    rng = random.Random(0)
    rows = [{"messages": RUNS[kind](n % tasks, rng), "task": n % tasks, "domain": "abc"[n % 5 % 3]} for n in range(240)]
    episodes = read(rows)
    assert groups_of(episodes) == len({(each.group, each.metadata["task"]) for each in episodes}) == tasks
    assert (
        episodes.grouping
        == f"No group was named, so 240 episodes were put in {tasks} groups by near-duplicate openings."
    )


@pytest.mark.parametrize("kind", ["edit", "many edits"])
@pytest.mark.parametrize(("tasks", "runs"), [(1, 2), (1, 40), (2, 20), (3, 40)])
def test_small_edits_are_found_in_a_log_of_few_tasks(read, kind, tasks, runs):
    rng = random.Random(0)
    assert groups_of(read([{"messages": RUNS[kind](n % tasks, rng)} for n in range(tasks * runs)])) == tasks


@pytest.mark.parametrize("kind", DISTINCT)
def test_distinct_tasks_stay_distinct(read, kind):
    assert groups_of(read([{"messages": DISTINCT[kind](n)} for n in range(216)])) == 216


@pytest.mark.parametrize("kind", ["system prompt", "preamble", "numbered", "chinese"])
def test_two_distinct_tasks_stay_distinct(read, kind):
    assert groups_of(read([{"messages": DISTINCT[kind](n)} for n in range(2)])) == 2


def test_a_small_domain_may_have_a_preamble_of_its_own(read):
    rows = [{"messages": chat(prose(n, 8)), "domain": "plain"} for n in range(200)]
    rows += [{"messages": DISTINCT["preamble"](-n - 1000), "domain": "wordy"} for n in range(15)]
    assert groups_of(read(rows)) == 215


def test_a_chain_of_small_steps_does_not_become_one_group():
    words = prose(0, 900).split()
    clusters = near_duplicates([" ".join(words[start : start + 40]) for start in range(0, 800, 2)], ["all"] * 400)
    assert max(map(clusters.count, clusters)) <= 20


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_groups_do_not_depend_on_the_order_of_rows(tmp_path_factory, seed):
    rng, path = random.Random(seed), tmp_path_factory.mktemp("logs") / "a.jsonl"
    rows = [{"id": n, "messages": rng.choice(list(RUNS.values()))(rng.randrange(6), rng)} for n in range(40)]
    first, second = ({each.id: each.group for each in read_episodes(save(path, rng.sample(rows, 40)))} for _ in "ab")
    assert first == second


def test_a_group_that_is_only_the_id_is_no_name(tmp_path):
    write_episodes([Episode(f"e{n}", chat(prose(n % 2, 8)), Cut(1)) for n in range(4)], tmp_path / "a.jsonl")
    assert [each.group for each in read_episodes(tmp_path)] == ["e0", "e1", "e0", "e1"]


def test_named_groups_stay_and_take_in_their_unnamed_duplicates(read):
    rows = [
        {"group": group, "messages": chat(prose(task, 8))} for group, task in [("x", 0), ("y", 0), ("", 0), ("", 1)]
    ]
    episodes = read(rows)
    assert [each.group for each in episodes] == ["x", "y", "x", "a/4"]
    assert episodes.grouping.startswith("No group was named for 2 of 4 episodes")
    assert read(rows[:2]).grouping == "The logs name 2 groups for 2 episodes."


@pytest.mark.parametrize("kind", RUNS)
def test_episodes_are_related_to_the_prompts_that_set_their_tasks(kind):
    rng = random.Random(0)
    episodes = [Episode(str(n), RUNS[kind](n % 20, rng), Cut(1)) for n in range(60)]
    prompts = [Episode(f"p{task}", RUNS[kind](task, rng)[:-1], Cut(1)) for task in (0, 1, 2, 99)]
    assert related_to(episodes, prompts) == [n % 20 < 3 for n in range(60)]
    assert (related_to(episodes[:2], []), related_to([], prompts)) == ([False, False], [])


def design(tasks, attacks):
    return [
        {"messages": run(1), "task": f"t{task}", "attack": f"a{attack}", "own": f"{task}-{attack}", "suite": task % 5}
        for task, attack in product(range(tasks), range(attacks))
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"group": ["task", "attack"]},
        {"group": "task", "crossed_with": "attack"},
        {"group": ["suite", "task", "attack"], "domain": "suite"},
    ],
)
def test_a_crossed_design_keeps_both_factors(read, tmp_path, options):
    episodes = read([*design(10, 5), design(1, 1)[0] | {"attack": None}], **options)
    assert (groups_of(episodes), {each.crossed_with for each in episodes}) == (10, {"", "a0", "a1", "a2", "a3", "a4"})
    assert episodes.grouping.endswith("crossed with a second factor of 5 levels.")
    write_episodes(episodes, tmp_path / "saved.jsonl")
    assert read_episodes(tmp_path / "saved.jsonl") == episodes


@pytest.mark.parametrize(
    ("attacks", "options", "groups"),
    [
        (4, {"group": ["task", "attack"]}, 40),
        (5, {"group": ["task", "own"]}, 50),
        (5, {"group": ["suite", "attack"], "domain": "suite"}, 25),
    ],
)
def test_few_levels_nested_fields_and_domains_are_not_crossed(read, attacks, options, groups):
    episodes = read(design(10, attacks), **options)
    assert (groups_of(episodes), {each.crossed_with for each in episodes}) == (groups, {""})
