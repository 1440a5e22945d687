"""What the proposer is shown of the training runs: no grader's source, and no expected answer."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...graders.built_in import options_of, traits_of
from ...graders.checklist import Check
from ...graders.judged import Baseline
from ...processes.scratch import PREFIX
from ...results.document import GraderResult, RunResult
from ...results.scoring import meets
from ...results.statistics import full_marks
from ...runner.outcome import RunOutcome
from ...suite.planned import PlannedCase
from ...text import as_text, compact, one_line, shortened
from ..variants import score_of
from .overlap import giveaways, withhold
from .subject import calls_in, wants_skill

Runs = Mapping[PlannedCase, Sequence[RunOutcome]]

MOST_QUERIES = 60
MOST_FAILED_RUNS = 8
_MOST_CALLS = 20
_LONGEST_TEXT = 3000
# These differ in every invocation, and the store could not then answer a resumed one.
_SCRATCH = re.compile(rf"(?:/[^\s/\"']+)*/{PREFIX}\w+/[\w-]+")


def of_queries(runs: Runs) -> str:
    """The queries that went wrong, and then those that a new description must keep right."""
    wrong = []
    right = []
    for planned, outcomes in runs.items():
        results = _measured(outcomes)
        missed = [run for run in results if not meets(run.score, 1)]
        should = "should take it" if wants_skill(planned) else "should stay out"
        request = f"<request>{shortened(planned.case.task.prompt, _LONGEST_TEXT)}</request>"
        if missed:
            chosen = [name for run in missed if run.probe for name in run.probe.chosen]
            takers = ", ".join(dict.fromkeys(chosen)) or "no skill"
            tally = f"{len(missed)} of {len(results)} runs"
            wrong.append(f"{request}\nThe skill {should}. WRONG in {tally}: it went to {takers}.")
        elif results:
            right.append(f"{request}\nThe skill {should}. Right in every run.")
    return "\n\n".join([*wrong, *right][:MOST_QUERIES])


def of_failed_runs(runs: Runs, body: str) -> str:
    """The worst run of each of the worst cases. `body` is the skill's text."""
    failed = []
    for planned, outcomes in runs.items():
        scored = [(each.result, each) for each in outcomes if each.result and each.result.is_sample]
        if scored:
            run, outcome = min(scored, key=lambda each: each[0].score)
            if not meets(run.score, 1):
                failed.append((run.score, _failed_run(planned, run, outcome, body)))
    failed.sort(key=lambda each: each[0])
    return "\n\n".join(text for _, text in failed[:MOST_FAILED_RUNS])


def _measured(outcomes: Sequence[RunOutcome]) -> list[RunResult]:
    return [each.result for each in outcomes if each.result and score_of(each) is not None]


def _failed_run(planned: PlannedCase, run: RunResult, outcome: RunOutcome, body: str) -> str:
    calls = [
        one_line(_steady(f"{call.name} {compact(call.input)}"), 300)
        + (" (failed)" if call.is_error else "")
        for call in calls_in(outcome)
    ]
    parts = {
        "request": "\n\n".join(planned.case.task.messages),
        "tool_calls": "\n".join(calls[:_MOST_CALLS]),
        "cut_short_by": run.error or "",
        "answer": run.final_message or "",
    }
    parts = {tag: shortened(_steady(text), _LONGEST_TEXT) for tag, text in parts.items()}
    known = "\n".join([body, *parts.values()])
    missed = [grader for grader in run.graders if grader.scored and not full_marks(grader)]
    parts["failed_checks"] = "\n".join(_complaint(planned, each, known) for each in missed)
    shown = "\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items() if text)
    return f"<run>\n{shown}\n</run>"


def _complaint(planned: PlannedCase, result: GraderResult, known: str) -> str:
    """A grader's name and, if it is a judge, its reason without what that gives away.

    Any other grader's explanation spells out its pattern, its code or the answer. So does that of
    a judge who compares the run with a recorded one.
    """
    grading = planned.case.grading
    references = [each.reference for each in grading.graders if isinstance(each, Check)]
    sources = [options_of(each) for each in grading.graders]
    secrets = giveaways(_strings(sources), _strings([grading.expected, grading.meta, references]))
    name = withhold(result.name, secrets, known)
    grader = next((each for each in grading.graders if each.name == result.name), None)
    if not grader or not traits_of(grader).judge_calls or isinstance(grader, Baseline):
        return f"- {name} ({grader.type if grader else 'check'})"
    return f"- {name}: {withhold(_steady(result.explanation), secrets, known)}"


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
    elif value is not None and not isinstance(value, bool):
        yield as_text(value)


def _steady(text: str) -> str:
    return _SCRATCH.sub("~", text)
