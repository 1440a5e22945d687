"""Find which parts of a plugin its cases need, by removing one at a time.

A part is a section of a skill, a reference file, an agent or a hook. Each is `noticed`,
`unnoticed`, `unloaded` or `undecided`. Your files are never edited.
"""

import argparse

from .flags import add_study_options, open_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_options(parser)
    parser.add_argument(
        "--part",
        action="append",
        default=[],
        metavar="GLOB",
        help="Only parts with this file, heading or kind (section, reference, agent or hook). "
        "May be repeated.",
    )


def execute(args: argparse.Namespace) -> int:
    from ..studies.mutate import views
    from ..studies.mutate.mutation import Mutation

    with open_study("mutate", args) as study:
        mutation = Mutation(study, args.part)
        mutation.announce()
        with study.until_stopped():
            mutation.examine()
        result = mutation.result
        for line in views.terminal_lines(result):
            study.say(line)
        return study.finish(result, views=views, listings=views.listings(mutation.parts, result))
