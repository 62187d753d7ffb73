"""The command that looks after the store."""

import sys
from collections.abc import Sequence
from datetime import timedelta

from tabulate import tabulate
from tqdm import tqdm

from harness.cli.arguments import open_lab, parser_for
from harness.errors import InputError
from harness.store import KINDS, Usage

_LOSSES = {
    "rollouts": "Sampling them again may give other text, which their labels would not cover.",
    "labels": "They were paid for, and the judge may not give the same ones again.",
}


def store(argv: Sequence[str]) -> None:
    """Show what the store holds. Pruning states leaves rollouts and labels alone, and pruning those asks first."""
    parser = parser_for("store", store)
    parser.add_argument("--prune", choices=KINDS, help="delete this kind of entry")
    parser.add_argument("--older-than", type=float, metavar="DAYS", help="prune only entries older than this")
    parser.add_argument("--yes", action="store_true", help="prune rollouts or labels without asking")
    given = parser.parse_args(argv)
    opened = open_lab(given).store
    if given.prune:
        age = None if given.older_than is None else timedelta(days=given.older_than)
        freed = opened.prune(given.prune, age, confirm=lambda due: given.yes or _may_go(given.prune, due))
        print(f"deleted {freed.entries:,} entries, {tqdm.format_sizeof(freed.bytes, 'B')}")
    rows = [[kind, usage.entries, tqdm.format_sizeof(usage.bytes, "B")] for kind, usage in opened.usage().items()]
    print(opened.location, tabulate(rows, ["kind", "entries", "size"], intfmt=","), sep="\n")


def _may_go(kind: str, due: Usage) -> bool:
    if kind not in _LOSSES:
        return True
    warning = f"This would delete {due.entries:,} {kind} for good. {_LOSSES[kind]}"
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"{warning} There is no terminal to ask on, so add --yes if you mean it.")
    try:
        return input(f"{warning} Delete them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
