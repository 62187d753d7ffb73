"""The command that looks after the store."""

from collections.abc import Sequence
from datetime import timedelta

from tabulate import tabulate
from tqdm import tqdm

from harness.cli.arguments import open_lab, parser_for
from harness.store import KINDS


def store(argv: Sequence[str]) -> None:
    """Show what the store holds. Pruning states leaves rollouts and labels alone."""
    parser = parser_for("store", store)
    parser.add_argument("--prune", choices=KINDS, help="delete this kind of entry")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="prune only entries older than this")
    given = parser.parse_args(argv)
    opened = open_lab(given).store
    if given.prune:
        freed = opened.prune(given.prune, None if given.older_than is None else timedelta(days=given.older_than))
        print(f"deleted {freed.entries:,} entries, {tqdm.format_sizeof(freed.bytes, 'B')}")
    rows = [[kind, usage.entries, tqdm.format_sizeof(usage.bytes, "B")] for kind, usage in opened.usage().items()]
    print(opened.location, tabulate(rows, ["kind", "entries", "size"], intfmt=","), sep="\n")
