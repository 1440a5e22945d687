"""Show score, delta, cost and each case's record over time.

Reads the results that passes have left, and marks where a case began to fail and where the suite
or the model changed. Replays and unmerged shards are left out.
"""

import argparse
import json
from pathlib import Path

from ..errors import UsageError
from .flags import screen

_BY_SUFFIX = {".html": "html", ".json": "json"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[Path()],
        metavar="RESULTS",
        help="results, folders of them, or a plugin or marketplace (default: this folder)",
    )
    parser.add_argument(
        "--format",
        choices=["terminal", "html", "json"],
        help="html is a page with charts (default: by the suffix of --output, or terminal)",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="where to write (default: trend.html beside the results; other formats are printed)",
    )
    parser.add_argument("--last", type=_count, metavar="N", help="only the newest N results")


def execute(args: argparse.Namespace) -> int:
    from ..files import write_text
    from ..reports import trend as trend_report
    from ..results.document import DOCUMENT_NAME
    from ..results.folders import documents_in, oldest_first
    from ..results.trend import read_trend

    for place in args.results:
        if not place.exists():
            raise UsageError(f"{place} does not exist; name a results folder or a plugin")
    paths = oldest_first(documents_in(args.results))
    trend = read_trend(paths[-args.last :] if args.last else paths)
    if not trend.series:
        places = ", ".join(map(str, args.results))
        why = f" ({trend.left_out[-1]})" if trend.left_out else ""
        raise UsageError(f"there is no measured result in {places}{why}; run the suite first")
    output = args.output
    chosen = args.format or _BY_SUFFIX.get(output.suffix if output else "", "terminal")
    if chosen == "html":
        from ..reports import trend_page

        newest = paths[-1].resolve()
        folder = newest.parents[1] if newest.name == DOCUMENT_NAME else newest.parent
        output = output or folder / "trend.html"
        text = trend_page.render(trend)
    elif chosen == "json":
        text = json.dumps(trend_report.as_json(trend), indent=1)
    else:
        text = trend_report.text(trend, **screen() | ({"color": False} if output else {}))
    if output:
        write_text(output, text)
    print(f"Trend: {output}" if output else text)
    return 0


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and int(text[:9])):
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text[:9])
