"""Compare two results: two versions, models or engines.

Lists the cases that improved and regressed from A to B, and says where the cases, graders or
judges differ. Documents from `claude plugin eval` work too.
"""

import argparse
import json
import os
from pathlib import Path

from .flags import screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", type=Path, help="the earlier result, or its folder")
    parser.add_argument("b", metavar="B", type=Path, help="the later one")
    parser.add_argument("--format", choices=["terminal", "markdown", "json"], default="terminal")


def execute(args: argparse.Namespace) -> int:
    from ..reports import markdown, terminal
    from ..reports.publish import add_to_step_summary
    from ..results.compare import compare
    from ..results.document import read_document

    result = compare(read_document(args.a), read_document(args.b))
    summary = markdown.comparison(result)
    add_to_step_summary(summary, os.environ)
    if args.format == "json":
        print(json.dumps(result.model_dump(), indent=1))
    else:
        print(summary if args.format == "markdown" else terminal.comparison(result, **screen()))
    return 0
