"""Render a stored result again: as HTML, as Markdown, or as the terminal's table."""

import argparse
import os
from pathlib import Path

from ..errors import UsageError
from .flags import screen


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "result",
        nargs="?",
        type=Path,
        default=Path(),
        metavar="RESULT",
        help="a result, its folder, or a plugin for its newest result (default: this folder)",
    )
    parser.add_argument("--format", choices=["html", "markdown", "terminal"], default="html")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="where to write (default: report.html beside the result; other formats are printed)",
    )


def execute(args: argparse.Namespace) -> int:
    from ..files import write_text
    from ..reports import html, markdown, terminal
    from ..reports.publish import add_to_step_summary
    from ..results.document import DOCUMENT_NAME, locate, read_document
    from ..results.folders import documents_in, oldest_first

    path = locate(args.result)
    if args.result.is_dir() and not path.exists():
        found = oldest_first(documents_in([args.result]))
        if not found:
            raise UsageError(f"there is no result in {args.result}; name an {DOCUMENT_NAME}")
        path = found[-1]
    document = read_document(path)
    output = args.output
    if args.format == "html":
        output = output or path.with_name("report.html")
        text = html.render(document, path.parent.resolve(), saved_in=output.parent.resolve())
    elif args.format == "markdown":
        text = markdown.summary(document)
        add_to_step_summary(text, os.environ)
    else:
        text = terminal.summary(document, **screen() | ({"color": False} if output else {}))
    if output:
        write_text(output, text)
    print(f"Report: {output}" if output else text)
    return 0
