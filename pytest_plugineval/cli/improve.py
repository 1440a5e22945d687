"""Propose a better description or text for a skill, and confirm it on fresh runs.

The result is a patch with its evidence, or "no gain found". No file of yours is changed.
Half of the skill's cases are held out from the proposer, and only their figure is reported.

Exit codes: 0 a patch, or no gain found; 1 too few cases, too many lost runs, or a wrong option;
2 stopped by the cost ceiling or a refused account; 130 and 143 stopped by SIGINT and SIGTERM.
The same command goes on from where it stopped.
"""

import argparse

from ..settings import number
from .flags import add_study_options, open_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--skill", metavar="NAME", help="The skill (default: the one whose cases miss the most)."
    )
    parser.add_argument(
        "--body",
        action="store_true",
        help="Edit its text, from failed runs, and not its description, from trigger queries.",
    )
    parser.add_argument(
        "--rounds", type=_count, metavar="N", help="Each builds on the best so far (default: 2)."
    )
    parser.add_argument("--proposals", type=_count, metavar="N", help="In a round (default: 3).")
    parser.add_argument(
        "--proposer-model", metavar="MODEL", help="Writes the proposals (default: the agent's)."
    )
    add_study_options(parser)


def _count(text: str) -> int:
    try:
        return int(number(int, 1, 20)(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def execute(args: argparse.Namespace) -> int:
    from ..studies.improve.command import Request, improve
    from ..studies.improve.search import PROPOSALS, ROUNDS

    request = Request(
        skill=args.skill,
        body=args.body,
        rounds=args.rounds or ROUNDS,
        proposals=args.proposals or PROPOSALS,
        proposer_model=args.proposer_model,
    )
    with open_study("improve", args) as study:
        return improve(study, request)
