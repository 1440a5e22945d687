"""Compare two results: two versions, models or engines.

Lists the cases that improved and regressed from A to B, and says where the cases, graders or
judges differ. With no argument, it takes the last two results of the plugin in this folder; with
one, the last two in that folder, or that result and the newest. Documents from
`claude plugin eval` work too.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UsageError
from .flags import screen

if TYPE_CHECKING:
    from ..results.compare import Comparison
    from ..results.document import Document

_FURTHEST_BACK = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "a", nargs="?", metavar="A", type=Path, help="the earlier result, or its folder"
    )
    parser.add_argument("b", nargs="?", metavar="B", type=Path, help="the later one")
    parser.add_argument("--format", choices=["terminal", "markdown", "json"], default="terminal")
    parser.add_argument(
        "--fail-on",
        choices=["hurts"],
        help="exit with 1 if B does worse than A, and with 2 if there can be no verdict",
    )


def execute(args: argparse.Namespace) -> int:
    from ..reports import markdown, terminal
    from ..reports.publish import add_to_step_summary
    from ..results.compare import compare
    from ..results.document import read_document

    if args.b:
        result = compare(read_document(args.a), read_document(args.b))
    else:
        result = compare(*_last_two(args.a or Path()))
    summary = markdown.comparison(result)
    add_to_step_summary(summary, os.environ)
    if args.format == "json":
        print(json.dumps(result.model_dump(), indent=1))
    else:
        print(summary if args.format == "markdown" else terminal.comparison(result, **screen()))
    return _exit_code(result) if args.fail_on else 0


def _exit_code(result: "Comparison") -> int:
    if "hurts" in result.verdicts:
        return 1
    if not result.verdicts or "invalid" in result.verdicts:
        print("plugineval: these results allow no verdict, so --fail-on fails", file=sys.stderr)
        return 2
    return 0


def _last_two(place: Path) -> tuple["Document", "Document"]:
    """The newest result, and the latest before it that is of one of the same plugins."""
    from ..files import real
    from ..results.document import locate, read_document
    from ..results.folders import documents_in, oldest_first

    named = locate(place)
    if named.is_file() or not place.is_dir():
        earlier = read_document(named)
        others = [each for each in documents_in([Path()]) if real(each) != real(named)]
        if not others:
            raise UsageError(f"there is no result here to compare {place} with; name a second")
        return earlier, read_document(oldest_first(others)[-1])
    paths = oldest_first(documents_in([place]))
    if len(paths) < 2:
        count = "only one result" if paths else "no result"
        raise UsageError(f"there is {count} in {real(place)}; run the suite, or name two results")
    newest = read_document(paths.pop())
    plugins = {plugin.name for plugin in newest.suite.plugins}
    for path in reversed(paths[-_FURTHEST_BACK:]):
        earlier = read_document(path)
        if not plugins or plugins & {plugin.name for plugin in earlier.suite.plugins}:
            return earlier, newest
    raise UsageError(f"there is only one result of {', '.join(sorted(plugins))}; name two results")
