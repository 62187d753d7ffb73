"""Commands that hand a study's episodes to a person, or to another program."""

from collections.abc import Sequence
from pathlib import Path

from harness import judges
from harness.claims import KINDS
from harness.cli.arguments import open_lab, parser_for
from harness.errors import InputError
from harness.evaluation import Evaluation
from harness.judges.spotcheck import match_reference
from harness.monitors.futures import alter_futures
from harness.readers import write_episodes
from harness.studies.labelling import judgement_of


def export_episodes(argv: Sequence[str]) -> None:
    """Write the episodes with their cuts, then the altered copies that no_lookahead needs, as JSON lines."""
    parser = parser_for("episodes", export_episodes)
    parser.add_argument("kind", choices=("disposition", "prefill"))
    parser.add_argument("target", type=Path, metavar="TARGET")
    given = parser.parse_args(argv)
    if given.target.exists():
        raise InputError(f"{given.target} exists already")
    episodes = Evaluation(open_lab(given)).study(given.kind).episodes
    copies = alter_futures(episodes).copies
    write_episodes(episodes + copies, given.target)
    print(f"wrote {len(episodes)} episodes and {len(copies)} altered copies to {given.target}")


def spot_check(argv: Sequence[str]) -> None:
    """If CSV does not exist, write a blind, stratified sample to it. Once it is filled in, report the agreement."""
    parser = parser_for("spot-check", spot_check)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("table", type=Path, metavar="CSV")
    parser.add_argument("-n", type=int, default=30, help="the sample's size")
    given = parser.parse_args(argv)
    lab = open_lab(given)
    episodes = Evaluation(lab).study(given.kind).episodes
    judgements = [judgement_of(episode) for episode in episodes]
    if given.table.exists():
        labels = match_reference(given.table, episodes, sampled=False)  # no verdict follows, so ids alone will do
        reference = {each.id: label for each, label in zip(episodes, labels, strict=True) if label is not None}
        print(judges.spot_check(episodes, judgements, reference))
    else:
        ids = judges.export_sample(episodes, judgements, given.table, given.n, lab.profile.seed)
        print(f"wrote {len(ids)} episodes to {given.table}; fill in its label column, then run this again")
