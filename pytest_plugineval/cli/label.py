"""Give your own pass or fail to answers that a judge has graded.

Shows the answers of the latest passes, those with split votes first, without the judge's verdict or
the arm. Each label is saved at once in NAME.labels.yaml beside the grader, with the answer itself.
`plugineval calibrate` then holds the judge to them. This asks no model and needs no key.
"""

import argparse
from collections import Counter
from pathlib import Path

from ..errors import UsageError
from ..settings import options, parse_settings
from ..text import plural
from . import flags

LATEST_PASSES = 10
CHOOSING_CASES = ("case", "tag", "exclude", "dir", "plugin", "all_formats", "store")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments."""
    flags.add_target(parser)
    add_grader_option(parser)
    parser.add_argument(
        "--results",
        action="append",
        type=Path,
        metavar="PATH",
        help="Take answers from this results folder or document (default: the latest "
        f"{LATEST_PASSES} passes in the suite's results/).",
    )
    flags.add_options(parser, [name for name, _ in options() if name not in CHOOSING_CASES])


def add_grader_option(parser: argparse.ArgumentParser) -> None:
    """Adds --grader, which `calibrate` takes too."""
    parser.add_argument(
        "--grader",
        action="append",
        default=[],
        metavar="GLOB",
        help="Only the judged graders whose names fit. May be repeated.",
    )


def execute(args: argparse.Namespace) -> int:
    """Returns the exit code."""
    from ..processes.scratch import scratch_folder
    from ..results.folders import documents_in, oldest_first
    from ..store.store import Store
    from ..studies.calibrate.calibration import labelled_rubrics
    from ..studies.calibrate.labelling import Labelling
    from ..studies.calibrate.saved import SavedAnswers
    from ..studies.study import Study

    settings = parse_settings(flags.given_options(args) | {"ablation": "none"})
    with Study("label", args.target, settings) as study:
        rubrics, labels = labelled_rubrics(study, args.grader)
        usual = [study.suite.results] if study.suite.results.is_dir() else []
        documents = oldest_first(documents_in(args.results or usual))
        source = SavedAnswers(rubrics, Store(study.output.store_folder))
        saved = source.read(documents if args.results else documents[-LATEST_PASSES:])
        if source.gone:
            left_out = plural(len(source.gone), "run")
            study.warnings.append(f"{left_out} left out, whose files or traces are no longer kept")
        for warning in [*study.warnings, *source.warnings]:
            study.say(f"Warning: {warning}")
        if not saved:
            raise UsageError(
                "no saved answer to these prompts was judged; run `plugineval run` first, "
                "or name a results folder with --results"
            )
        unlabelled = [each for each in saved if not labels.has(each.specimen)]
        if not unlabelled:
            study.say("Every saved answer has a label. Next: plugineval calibrate")
            return 0
        study.say(f"{plural(len(unlabelled), 'answer')} to label.")
        with scratch_folder() as scratch:
            labelling = Labelling(unlabelled, scratch)
            try:
                labelling.run()
            finally:
                study.say()
                for file, count in Counter(labelling.files).items():
                    study.say(f"Saved {plural(count, 'label')} in {file}")
        study.say("Next: plugineval calibrate" if labelling.files else "No label was saved.")
    return 0
