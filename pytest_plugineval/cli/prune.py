"""Shrink the store of runs, dropping the longest unused first.

Every pass does this down to --store-max-mb. With --transcripts, the transcripts in the results
folders go too; their documents, summaries and reports stay.
"""

import argparse
import math
from pathlib import Path

from ..errors import UsageError
from ..settings import Settings
from .flags import add_target

DAY = 86_400


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("--store", type=Path, metavar="DIR", help="the store, if it was moved")
    parser.add_argument("--eval-dir", metavar="DIR", help="the eval folder (default: evals)")
    parser.add_argument(
        "--max-mb", type=float, default=Settings.store_max_mb, metavar="MB", help="keep this much"
    )
    parser.add_argument(
        "--older-than",
        type=float,
        default=math.inf,
        metavar="DAYS",
        help="drop what is so long unused",
    )
    parser.add_argument("--all", action="store_true", help="drop every run")
    parser.add_argument(
        "--transcripts",
        action="store_true",
        help="also drop the results' transcripts: all, or those that --older-than names",
    )
    parser.add_argument(
        "--output-dir", type=Path, metavar="DIR", help="the results, if they were moved"
    )


def execute(args: argparse.Namespace) -> int:
    from ..store.leftovers import clear_leftovers
    from ..store.store import Store
    from ..store.transcripts import drop_transcripts
    from ..suite.discovery import find_target
    from ..text import plural

    if not (args.max_mb >= 0 and args.older_than >= 0):
        raise UsageError("--max-mb and --older-than take a number of at least 0")
    results = find_target(args.target, Settings(dir=args.eval_dir)).results
    root = args.store or results / "store"
    pruned = Store(root).prune(0 if args.all else args.max_mb * 1e6, args.older_than * DAY)
    print(
        f"Removed {plural(pruned.removed, 'run')} ({pruned.freed / 1e6:.1f} MB); "
        f"{root} keeps {plural(pruned.kept, 'run')} ({pruned.size / 1e6:.1f} MB)."
    )
    if args.transcripts:
        takes_all = args.all or args.older_than == math.inf
        folder = args.output_dir or results
        dropped = drop_transcripts(folder, 0 if takes_all else args.older_than * DAY)
        print(
            f"Removed the transcripts of {plural(dropped.results, 'result')} "
            f"({dropped.freed / 1e6:.1f} MB) from {folder}."
        )
    clear_leftovers()
    return 0
