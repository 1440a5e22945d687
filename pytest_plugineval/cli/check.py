"""Find what is wrong with a plugin or its suite, and what a pass needs and costs, for free.

Makes no request and runs none of the target's code. Give it the flags that you give to `run`.
Exits with 1 if a case cannot load or start.
"""

import argparse

from .flags import add_options, add_target, given_options

_ONLY_FOR_RUNS = ("json", "report", "record", "keep_temp", "store_max_mb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_options(parser, leave_out=_ONLY_FOR_RUNS)


def execute(args: argparse.Namespace) -> int:
    from ..check.checkup import check_up
    from ..text import printable

    checkup = check_up(args.target, given_options(args))
    for title, lines in checkup.sections.items():
        if lines:
            print(title, *(f"  {printable(line)}" for line in dict.fromkeys(lines)), "", sep="\n")
    print(checkup.summary)
    return int(checkup.has_errors)
