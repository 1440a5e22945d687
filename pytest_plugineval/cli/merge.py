"""Join the results of a suite's shards into one result and report.

Gates that the shards were given are decided here. Exits as `run` does: with 1 if the whole
fails, and with 2 if a shard is missing or partial.
"""

import argparse
import os
from pathlib import Path

from .flags import screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", nargs="+", type=Path, metavar="RESULT", help="each shard's result, or its folder"
    )
    parser.add_argument(
        "-o",
        "--output-dir",
        type=Path,
        default=Path("merged"),
        metavar="DIR",
        help="where to write (default: merged)",
    )


def execute(args: argparse.Namespace) -> int:
    from ..evaluation.output import prepare
    from ..reports import terminal
    from ..reports.publish import publish
    from ..results.document import locate
    from ..results.merge import merge

    folder = args.output_dir.resolve()
    prepare(folder, "--output-dir", ignored=not folder.exists())
    document = merge([locate(path) for path in args.results], folder)
    publish(document, folder, os.environ)
    print(terminal.summary(document, **screen()), f"Report: {folder / 'report.html'}", sep="\n")
    return {"passed": 0, "failed": 1}.get(document.outcome or "", 2)
