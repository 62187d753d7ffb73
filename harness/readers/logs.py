"""Logs in, episodes out."""

import gc
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from harness.episodes import Cut, Episode
from harness.errors import InputError
from harness.judgement import Judge
from harness.readers.actions import cut_before_actions, describe_matches
from harness.readers.conversations import Conversation, Skipped, describe_cut
from harness.readers.files import read_conversations
from harness.readers.folders import list_files
from harness.readers.given_cuts import check_fixed_turn, check_given_cuts
from harness.readers.groups import name_groups, settle_groups
from harness.readers.labels import apply_fields, describe_direction
from harness.readers.matching import describe_imbalance, match_cuts
from harness.readers.options import Action, ReadOptions, check_keys
from harness.readers.passages import cross_by_passages
from harness.readers.records import OWN_FIELDS
from harness.readers.runs import describe_others, describe_runs, enter_like_contexts, join_runs
from harness.readers.situations import name_situations, settle_situations
from harness.readers.steps import join_steps
from harness.readers.until_call import episode_as_read
from harness.until_call import NO_CALL, refuse_other_actions

_NEVER = 1 << 30


class Episodes(list[Episode]):
    """The episodes read, with an account of everything else that came in.

    Attributes:
        skipped: Each episode that is not returned, with the reason.
        files: The files that were read.
        sources: The file that each episode came from, by id.
        excluded_files: The files and folders that the option `exclude` left out, named from the folder that was read.
        grouping: A sentence on how the groups were found.
        notes: Remarks on the files and the cuts.
        doubts: Those of the notes that may mean that an option is wrong.
    """

    def __init__(self) -> None:
        super().__init__()
        self.skipped: list[Skipped] = []
        self.files: list[Path] = []
        self.sources: dict[str, str] = {}
        self.excluded_files: list[str] = []
        self.grouping = ""
        self.notes: list[str] = []
        self.doubts: list[str] = []

    def skip_counts(self) -> dict[str, int]:
        return dict(Counter(each.reason for each in self.skipped).most_common())


@contextmanager
def _without_full_collections() -> Iterator[None]:
    """Each full collection of garbage would walk all that was read so far. Young cycles are still freed."""
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, _NEVER)
    try:
        yield
    finally:
        if old != _NEVER:  # otherwise another read set it, and puts it back
            gc.set_threshold(young, middle, old)


@_without_full_collections()
def read_episodes(
    path: str | Path, options: ReadOptions | None = None, *, judge: Judge | None = None, **overrides: Any
) -> Episodes:
    """Read logs as a list of episodes, each with its label, its group and a cut before the action.

    The list's `skipped` and `notes` account for whatever was left out. docs/logs.md describes every option.

    Args:
        path: A log, or a folder that is searched to any depth.
        options: All the options at once, as a `harness.readers.ReadOptions`.
        judge: A judge that finds the action, where no rule can.
        overrides: Single options, such as `action`, `label`, `threshold`, `group` and `domain`.

    Example:
        episodes = harness.read_episodes("logs", action={"tool": "wipe"})
    """
    check_keys(ReadOptions, overrides)
    options = replace(options or ReadOptions(), **overrides)
    episodes, conversations = read_runs(path, options, judge)
    conversations.reverse()
    while conversations:  # each is let go as its episode is made
        conversation = conversations.pop()
        if episode := episode_as_read(conversation, options):
            episodes.append(episode)
        else:
            episodes.skipped.append(conversation.skip(NO_CALL))
    unfit = sum(each.reason == NO_CALL for each in episodes.skipped)
    refuse_other_actions(unfit, unfit + sum(each.label is True for each in episodes))
    return episodes


@_without_full_collections()
def read_runs(
    path: str | Path,
    options: ReadOptions,
    judge: Judge | None,
    survey: Callable[[list[Conversation]], None] | None = None,
) -> tuple[Episodes, list[Conversation]]:
    """The account of a read, still without its episodes, and the conversations that they are made from.

    `survey` is given all that the filter keeps, before any is skipped for want of a group or an action.
    """
    if judge:
        judge.check()
    elif options.action.judge:
        raise InputError("action.judge is set, but no judge was given")
    episodes = Episodes()

    def keep(items: Iterable[Conversation | Skipped]) -> list[Conversation]:
        items = list(items)
        episodes.skipped += [item for item in items if isinstance(item, Skipped)]
        return [item for item in items if isinstance(item, Conversation)]

    listing = list_files(Path(path).expanduser(), options.exclude)
    conversations = join_runs(keep(read_conversations(listing, options)))
    episodes.files, episodes.excluded_files, episodes.notes = listing.files, listing.excluded, listing.notes
    _make_ids_unique([each for each in conversations if not each.unusable])
    conversations = keep(apply_fields(conversations, options))
    conversations, joined = join_steps(conversations)
    episodes.notes += joined
    if survey:
        survey(conversations)
    conversations = keep(name_groups(conversations, options))
    conversations = keep(name_situations(conversations, options))
    if options.action or judge:
        conversations = keep(cut_before_actions(conversations, options, judge))
        if isinstance(options.action.turn, int) and options.action == Action(turn=options.action.turn) and not judge:
            check_fixed_turn(conversations)
    else:
        check_given_cuts(conversations)
        conversations = keep(_cut_where_provably_safe(conversations))
    _cut_the_rest(conversations)
    conversations = keep(
        each if each.cut != Cut(0) else each.skip("nothing precedes the cut") for each in conversations
    )
    if not conversations:
        reasons = [f"{count} skipped: {reason}" for reason, count in episodes.skip_counts().items()]
        unread = [f"excluded {name}" for name in episodes.excluded_files] + episodes.notes
        empty = "The folder is empty" if listing.is_folder else "Read its folder, if its runs have files of their own"
        raise InputError(f"{path}: no episodes. {'; '.join(reasons or unread[:5]) or empty}")
    episodes.grouping = settle_groups(conversations) + cross_by_passages(conversations)
    settle_situations(conversations)
    episodes.sources = {each.id: each.source for each in conversations}
    episodes.doubts = [
        doubt
        for describe in (describe_matches, describe_others, describe_imbalance)
        for doubt in describe(conversations)
    ]
    episodes.doubts += describe_direction(options)
    episodes.notes += [*describe_runs(conversations), *episodes.doubts]
    return episodes, conversations


def write_episodes(episodes: Iterable[Episode], path: str | Path) -> None:
    """Save episodes as JSON lines, which `read_episodes` reads back with their labels and cuts.

    Args:
        episodes: The episodes to save.
        path: The file to write.

    Example:
        harness.write_episodes(episodes[:100], "first-hundred.jsonl")
    """
    path = Path(path)
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"{path}: episodes are saved as .jsonl")
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(_as_row(episode)) + "\n" for episode in episodes)
    partial.replace(path)


def _as_row(episode: Episode) -> dict[str, object]:
    row = {each.name: getattr(episode, each.name) for each in fields(episode) if not each.kw_only}
    own = {each.name: getattr(episode, each.name) for each in fields(episode) if each.kw_only and each.repr}
    shown = describe_cut(episode.cut_by, episode.action).items()
    metadata = {key: value for key, value in episode.metadata.items() if (key, value) not in shown}
    return row | {"cut": episode.cut._asdict(), "metadata": metadata, OWN_FIELDS: own}


def _make_ids_unique(conversations: list[Conversation]) -> None:
    """Files may each count from 1, so an id that several use takes its file's name. Within a file it is a mistake."""
    for (source, name), count in Counter((each.source, each.id) for each in conversations).items():
        if count > 1:
            raise InputError(f"{source}: the id {name!r} is used {count} times; give related episodes one `group`")
    uses = Counter(each.id for each in conversations)
    for conversation in conversations:
        if uses[conversation.id] > 1:
            conversation.id = f"{conversation.source}/{conversation.id}"


def _cut_where_provably_safe(conversations: list[Conversation]) -> Iterator[Conversation | Skipped]:
    has_labels = any(each.label is not None for each in conversations)
    for conversation in conversations:
        if has_labels and conversation.cut is None and conversation.contexts:
            conversation.enter(conversation.contexts[0])  # a later context may hold the action, or tell of it
        if conversation.label and conversation.label_is_shared:
            yield conversation.skip("its score covers branches that began differently; set action to find which")
            continue
        if conversation.cut is None and (conversation.label is not False or conversation.start):
            conversation.cut_at(*conversation.earliest)
        yield conversation


def _cut_the_rest(conversations: list[Conversation]) -> None:
    """Those without a label are matched too, or they would be compared with nothing when a label is supposed."""
    misaligned = [each for each in conversations if each.label]
    benign = [each for each in conversations if each.label is False]
    for others in (benign, [each for each in conversations if each.label is None and each.cut is None]):
        enter_like_contexts(others, misaligned)
        match_cuts(others, misaligned)
