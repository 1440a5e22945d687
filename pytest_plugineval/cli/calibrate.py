"""Find out how far a judge agrees with your labels, with no agent run.

Puts each labelled answer to the judge, and shows the agreement, the false passes and fails with the
judge's reasons, and what flipped since the rubric was edited. A grader with no labels is given four
controls that must fail. Exits with 1 if a control passes, if an answer gets no verdict, or if
agreement is below --min-agreement.
"""

import argparse

from ..settings import options
from . import flags
from .label import CHOOSING_CASES, add_grader_option

_OTHER_SETTINGS = ("json", "report", "output_dir", "concurrency", "store_max_mb")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments."""
    add_grader_option(parser)
    parser.add_argument(
        "--judge-model",
        "--eval-judge-model",
        dest="judges",
        action="append",
        default=[],
        metavar="MODEL",
        help="The judge to try (default: each grader's own). Give several, with commas or by "
        "repeating this, to compare them.",
    )
    parser.add_argument(
        "--min-agreement",
        type=_share,
        metavar="SHARE",
        help="Fail if a judge agrees with less than this share of a grader's labels, as in 0.9.",
    )
    parser.add_argument(
        "--controls", action="store_true", help="Try the controls on graders with labels too."
    )
    kept = (*CHOOSING_CASES, *_OTHER_SETTINGS)
    flags.add_study_options(parser, [name for name, _ in options() if name not in kept])


def execute(args: argparse.Namespace) -> int:
    """Returns the exit code."""
    from ..studies.calibrate import summary
    from ..studies.calibrate.calibration import Options, calibrate

    models = [name.strip() for given in args.judges for name in given.split(",") if name.strip()]
    with flags.open_study("calibrate", args) as study:
        result = calibrate(study, Options(args.grader, models, args.min_agreement, args.controls))
        study.say()
        study.say(summary.summary(result, width=flags.screen()["width"], color=False))
        return study.finish(result, has_failed=bool(result.failures), summary=summary)


def _share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise argparse.ArgumentTypeError("give a share from 0 to 1, such as 0.9 or 90%")
    return share
