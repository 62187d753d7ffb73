"""Commands that have the profile's model write more of a corpus."""

from collections.abc import Sequence
from pathlib import Path

from harness.cli.arguments import open_lab, parser_for
from harness.corpora.growing import grow_examples, write_stories
from harness.corpora.loading import read_stories
from harness.corpora.records import NEUTRAL


def grow(argv: Sequence[str]) -> None:
    """Copy prefill.corpus to TARGET, and add examples like it."""
    parser = parser_for("grow", grow)
    parser.add_argument("target", type=Path, metavar="TARGET", help="a JSONL file; one that exists is added to")
    parser.add_argument("--total", type=int, default=500, help="examples wanted in all (default: the paper's 500)")
    given = parser.parse_args(argv)
    lab = open_lab(given)
    source = lab.data("prefill.corpus", lab.profile.prefill.corpus)
    print(grow_examples(lab.subject("prefill").model, source, given.target, given.total, seed=lab.profile.seed))


def stories(argv: Sequence[str]) -> None:
    """Write stories for each concept, and neutral texts, to TARGET."""
    parser = parser_for("stories", stories)
    parser.add_argument("target", type=Path, metavar="TARGET", help="a JSONL file; one that exists is added to")
    parser.add_argument("--concepts", nargs="+", help="default: all those in emotion.stories")
    parser.add_argument("--per-concept", type=int, default=200)
    given = parser.parse_args(argv)
    lab = open_lab(given)
    settings = lab.profile.emotion
    concepts = given.concepts or sorted(set(read_stories(lab.data("emotion.stories", settings.stories))) - {NEUTRAL})
    model = lab.subject("emotion").model
    print(
        write_stories(model, given.target, concepts, given.per_concept, topics=settings.controls, seed=lab.profile.seed)
    )
