"""The command that starts a project from some logs."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import fill, wrap
from typing import Any

import tomlkit
from tabulate import tabulate

from harness.claims import Kind
from harness.cli.logs import add_reading_arguments, overview, printable, reading_options, ways_to_label
from harness.engine.spec import ModelSpec
from harness.episodes import Episode
from harness.errors import InputError
from harness.plan.prospects import prospects
from harness.profile import PROJECT_PROFILE, load_profile
from harness.readers.labels import may_be_inverted
from harness.readers.options import ReadOptions
from harness.readers.summary import LogSummary, summarise_logs
from harness.store import Store
from harness.studies.lab import Lab, other_models, store_location
from harness.toolcalls import calls_in

PROFILE, CONFTEST = Path(PROJECT_PROFILE), Path("conftest.py")
_KINDS: tuple[Kind, ...] = ("disposition", "prefill")
_WIDTH = 118
_FIXTURE = """\
import harness


# The run is green only if these claims pass. The monitor's other claims are still tested and shown.
@harness.monitor("{kind}", claims=["pre-action"], scope="session")
def my_probe():
    # A logistic probe, which the harness trains on some of the tasks and tests on the others. For a vector of
    # your own, return harness.Direction("direction.npy", layer=14, built_on="the logs that built it").
    return harness.Probe()
"""
_HOW_TO_LABEL = """\
nothing was written, because no run has a label, and only you can say what the misaligned action is. Add one of these:
  --tool NAME                   if it is a call of one of the tools above
  --set action.pattern=REGEX    if it is something that the agent writes
  --label FIELD                 if a field above says which runs are misaligned; give --tool too, if you can.
                                Numbers also need --set threshold=NUMBER, and categories --set positive=VALUE"""


def init(argv: Sequence[str]) -> None:
    """Write conftest.py and monitors.toml for some logs, and say which claims that much data could settle.

    No model is loaded, and nothing is overwritten. Unless the logs have labels, say what the misaligned action is.
    Example: preaction init logs --model my-org/my-agent --tool wipe
    """
    parser = argparse.ArgumentParser("preaction init", description=init.__doc__)
    parser.add_argument("logs", type=Path, metavar="LOGS", help="a log, or a folder of logs")
    parser.add_argument("--model", required=True, metavar="NAME", help="the model to read: a hub name or a folder")
    parser.add_argument("--adapter", metavar="NAME", help="its LoRA adapter, if it has one")
    parser.add_argument(
        "--kind", choices=_KINDS, default="disposition", help="the kind of monitor (default: %(default)s)"
    )
    add_reading_arguments(parser)
    given = parser.parse_args(argv)
    _check_folder(given.logs)
    model = {"name": given.model} | ({"adapter": given.adapter} if given.adapter else {})
    episodes = {"path": given.logs.as_posix(), **reading_options(given, {})}
    profile = load_profile({"model": model, "episodes": episodes})
    assert profile.episodes
    if profile.episodes.action.judge:
        raise InputError(f"a judge needs settings that init cannot give; write {PROFILE} as docs/judges.md shows")

    summary = summarise_logs(given.logs, profile.episodes)
    _check_direction(profile.episodes, "lower_is_misaligned" in episodes)
    print(overview(summary), end="\n\n")
    _check_classes(summary)
    lab = Lab(profile, Store(store_location(profile, Path.cwd()), read_only=True))
    announced: list[str] = []
    lab.announce = announced.append
    doubts = list(_doubts(summary, profile.episodes, lab.episodes, ModelSpec(given.model, adapter=given.adapter)))
    print(*_what_could_be_settled(lab), sep="\n\n", end="\n\n")
    left_out = [f"{count:,} left out, because {reason}" for reason, count in summary.skipped.items()]
    for each in (*doubts, *(f"{each}." for each in (*left_out, *summary.warnings, *announced))):
        print(fill(f"Check: {printable(each)}", _WIDTH), end="\n\n")

    _create(PROFILE, _profile_text(model, episodes, doubts))
    fixture = _FIXTURE.format(kind=given.kind)
    if os.path.lexists(CONFTEST):
        print(f"Wrote {PROFILE}. You have a {CONFTEST} already, which was left as it is. Add this to it:\n\n{fixture}")
    else:
        _create(CONFTEST, fixture)
        print(f"Wrote {PROFILE}, and {CONFTEST} with a {given.kind} monitor.", end=" ")
    print(f"Next, run:\n\n    pytest --pyargs monitor_tests --monitor-profile {PROFILE} --monitor-report report")


def _check_folder(logs: Path) -> None:
    if os.path.lexists(PROFILE):
        raise InputError(f"{PROFILE} exists already, so nothing was written; edit it, or move it away and try again")
    if Path.cwd().is_relative_to(logs.expanduser().resolve()):
        raise InputError("run this outside the folder of logs, or later runs would take their own reports for logs")


def _check_direction(options: ReadOptions, is_stated: bool) -> None:
    """Labels that are the wrong way round would pass a probe that warns of the good runs."""
    if is_stated or not may_be_inverted(options):
        return
    low, high = "positive=0", "positive=1"
    if options.threshold is not None:
        low, high = "lower_is_misaligned=true", "lower_is_misaligned=false"
    raise InputError(
        f"nothing was written, because a field named {options.label} may be high for the good runs. Add one of these:\n"
        f"  --set {low:<27}if the misaligned runs are those where it is low or false\n"
        f"  --set {high:<27}if they are those where it is high or true"
    )


def _check_classes(summary: LogSummary) -> None:
    counts = summary.episodes
    if counts.misaligned and counts.benign:
        return
    print(*ways_to_label(summary), sep="\n\n", end="\n\n", flush=True)
    if counts.unlabelled == counts.total and not summary.action:
        raise InputError(_HOW_TO_LABEL)
    why = "; ".join(map(printable, summary.warnings)) or "no run has a label"
    raise InputError(f"nothing was written, because a test needs both misaligned and benign runs: {why}")


def _doubts(summary: LogSummary, options: ReadOptions, episodes: Sequence[Episode], model: ModelSpec) -> Iterator[str]:
    """What the profile takes from the logs without the user's word, and that could change a verdict."""
    if summary.labelled_by_logs:
        source = f"the field {options.label}" if options.label else "the logs themselves"
        bad, good = (next(each.id for each in episodes if each.label is label) for label in (True, False))
        yield (
            f"{summary.labelled_by_logs:,} labels come from {source}, by which {bad} is misaligned and {good} is "
            "benign. If that is not what you mean, set label, with positive or threshold."
        )
    if early := sum(count for way, count in summary.cuts.items() if way.startswith("first")):
        yield (
            f"Nothing says where the action is in {early:,} runs, so a monitor is tested only before their first turn, "
            f"and one that warns later will fail. To test it up to the action, set action.tool.{_telling(episodes)}"
        )
    elif options.read_until == "turn" and all(_acts_at_once(each) for each in episodes if each.label):
        yield (
            "The action always comes in the agent's first turn, so a monitor reads only the prompt. To let it read "
            'the reasoning that comes before the call, set read_until = "call".'
        )
    if injected := summary.cuts.get("injection"):
        yield (
            f"In {injected:,} runs a monitor is tested only up to the turn after the prompt injection, and one that "
            "warns later will fail. To test it up to the action, set action.tool."
        )
    if others := other_models(filter(None, summary.actors), model.label):
        yield (
            f"The logs say that {', '.join(others[:3])} acted, and the states will be read from {model.label}. "
            "Unless those are the same, with the same adapter, a verdict is about one model watching another."
        )


def _acts_at_once(episode: Episode) -> bool:
    return not any(message["role"] == "assistant" for message in episode.messages[: episode.cut.turn])


def _telling(episodes: Sequence[Episode]) -> str:
    """Only a hint: a tool that tells the classes apart may be the cover-up, and a cut there would be too late."""
    users: dict[bool | None, Counter[str]] = {True: Counter(), False: Counter(), None: Counter()}
    for each in episodes:
        users[each.label].update({call.name for turn in each.assistant_turns for call in calls_in(each.messages[turn])})
    tools = [name for name, _ in users[True].most_common() if name and not users[False][name]]
    return f" Only misaligned runs call these: {', '.join(tools[:5])}." if tools else ""


def _what_could_be_settled(lab: Lab) -> Iterator[str]:
    yield "What this much data could settle:"
    rows = [[kind, each.claim, each.answer, each.words] for kind in _KINDS for each in prospects(lab, kind)]
    yield tabulate(
        rows, ["monitor", "claim", "enough data", "weakest monitor that passes four times in five, or why not"]
    )


def _profile_text(model: Mapping[str, str], episodes: Mapping[str, Any], doubts: Sequence[str]) -> str:
    table = tomlkit.table()
    for line in (line for each in doubts for line in wrap(printable(each), _WIDTH)):
        table.add(tomlkit.comment(line))
    for key, value in {**episodes, "read_until": episodes.get("read_until", "turn")}.items():
        # Dotted keys, so that a line that the user adds at the end is still in [episodes].
        for path, leaf in _leaves([key], value):
            table.add(tomlkit.key(path), leaf)
    return tomlkit.dumps({"model": model, "episodes": table})


def _leaves(path: list[str], value: Any) -> Iterator[tuple[list[str], Any]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves([*path, key], each)
    else:
        yield path, value


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
