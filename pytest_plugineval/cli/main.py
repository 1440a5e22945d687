"""The `plugineval` command. Each subcommand imports what it needs, so that all start quickly."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from ..errors import FileError, UsageError
from ..text import printable
from . import (
    calibrate,
    check,
    compare,
    improve,
    init,
    label,
    merge,
    mutate,
    prune,
    report,
    run,
    schema,
    trend,
)

COMMANDS = (
    run,
    check,
    init,
    schema,
    label,
    calibrate,
    mutate,
    improve,
    compare,
    trend,
    report,
    merge,
    prune,
)


class Parser(argparse.ArgumentParser):
    """An argument parser that exits with 1 on a mistake."""

    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which here means a partial result.
        self.exit(1, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand, and returns its exit code."""
    parser = Parser(
        prog="plugineval", description="Find out whether a Claude Code plugin works, and its worth."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        description = module.__doc__ or ""
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    args = parser.parse_args(argv)
    try:
        return int(args.execute(args))
    except (UsageError, FileError, OSError) as error:
        print(f"plugineval: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
