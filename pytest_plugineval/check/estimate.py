"""How many runs and judge calls a pass makes, and what they cost last time."""

import contextlib
from collections import Counter
from statistics import fmean

from ..errors import FileError
from ..files import read_json
from ..graders.built_in import traits_of
from ..reports.wording import money
from ..results.document import DOCUMENT_NAME
from ..suite.suite import Suite
from ..text import plural

MOST_RESULTS = 10


def estimate(suite: Suite) -> list[str]:
    """A line for the size of a pass, and one for its price."""
    startable = [planned for planned in suite.loaded if not planned.case.setup_error]
    runs: Counter[tuple[str, str]] = Counter()  # by case name and arm
    judgings = 0
    fewest_calls = 0
    for planned in startable:
        for arm in planned.arms.values():
            runs[planned.case.name, arm.name] += planned.runs
            calls = [traits_of(grader).judge_calls for grader in planned.grading_in(arm).graders]
            judgings += planned.runs * sum(map(bool, calls))
            fewest_calls += planned.runs * sum(calls)
    judge_calls = "no judge calls"
    if judgings:
        judge_calls = f"{fewest_calls:,} to {fewest_calls + judgings:,} judge calls"
    return [f"{plural(runs.total(), 'run')} and {judge_calls}", _price(suite, runs)]


def _price(suite: Suite, runs: Counter[tuple[str, str]]) -> str:
    costs = _earlier_costs(suite, set(runs))
    known = runs.keys() & costs.keys()
    if not known:
        return "There is no earlier result to price them from"
    priced = sum(runs[each] for each in known)
    total = sum(runs[each] * costs[each] for each in known) * runs.total() / priced
    unpriced = runs.total() - priced
    rest = f" ({plural(unpriced, 'new run')} at the others' mean)" if unpriced else ""
    return f"About {money(total)}, going by earlier results{rest}"


def _earlier_costs(suite: Suite, wanted: set[tuple[str, str]]) -> dict[tuple[str, str], float]:
    """The mean cost of a run, from the newest result that has the case."""
    paths = list(suite.results.glob(f"*/{DOCUMENT_NAME}"))
    output = suite.settings.output_dir
    if output and (output / DOCUMENT_NAME).exists():
        paths.append(output / DOCUMENT_NAME)
    costs: dict[tuple[str, str], float] = {}
    for path in sorted(paths, key=lambda each: -each.stat().st_mtime)[:MOST_RESULTS]:
        if wanted <= costs.keys():
            break
        # Plain JSON, because validating a large document would take longer than all else here.
        with contextlib.suppress(FileError, LookupError, TypeError, AttributeError):
            for case in read_json(path, 2**28)["cases"]:
                for arm, runs in case["arms"].items():
                    each = [
                        (run["costUsd"] or 0) + (run.get("reused", {}).get("savedUsd") or 0)
                        for run in runs
                        if run["graders"] and not run["skippedPaidGraders"]
                    ]
                    if any(each):  # a replay and an unknown price say nothing
                        costs.setdefault((case["name"], arm), fmean(each))
    return costs
