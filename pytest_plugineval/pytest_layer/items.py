"""The pytest item of each run, and how its result becomes an outcome."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Protocol

import pytest

from ..graders.judged import Judged
from ..graders.python_calls import PythonCall
from ..reports.wording import perfect_count
from ..results.document import GraderResult, RunResult
from ..results.verdict import case_verdict
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..suite.case import BrokenCase
from ..suite.planned import PlannedCase
from ..text import printable
from . import compat

SHOWN_CHARACTERS = 600


@dataclass(frozen=True, eq=False)
class ItemSpec:
    """What one item stands for. A case that does not load has one item, with no plan."""

    name: str
    case: PlannedCase | BrokenCase
    key: str
    plan: RunPlan | None


class ArmResults(NamedTuple):
    """The runs that decide a case."""

    planned: list[RunResult]
    further: list[RunResult]


class RunSource(Protocol):
    """Where items get their runs."""

    @property
    def folder(self) -> Path:
        """Where the traces are."""

    def wait(self, plan: RunPlan) -> RunOutcome:
        """Starts the run if need be, and waits for it."""

    def wait_for_arm(self, plan: RunPlan) -> ArmResults:
        """The results that decide this run's case."""


RUN_SOURCE = pytest.StashKey[RunSource]()


class EvalItem(pytest.Item):
    """What the items of runs and of broken cases have in common."""

    def __init__(self, *, spec: ItemSpec, hooks: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = spec
        self._hooks = hooks

    @property
    def ihook(self) -> Any:
        """Those of the eval folder, since a conftest.py in the case's own is a fixture."""
        return self._hooks

    def runtest(self) -> None:
        pass

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if excinfo.errisinstance((AssertionError, pytest.fail.Exception)):
            return printable(str(excinfo.value))
        return super().repr_failure(excinfo, style)


class BrokenItem(EvalItem):
    """A case that does not load, which is an error."""

    def setup(self) -> None:
        case = self.spec.case
        assert isinstance(case, BrokenCase)
        self.user_properties.append(("case", printable(case.name)))
        pytest.fail(printable(f"{case.name} does not load:\n{case.error}"), pytrace=False)


class RunItem(EvalItem):
    """One run of a case in one arm, or all the runs of a probe."""

    result: RunResult | None = None
    _raised_at: TracebackType | None = None  # in a Python grader that was called again

    @property
    def plan(self) -> RunPlan:
        assert self.spec.plan
        return self.spec.plan

    @property
    def planned(self) -> PlannedCase:
        assert isinstance(self.spec.case, PlannedCase)
        return self.spec.case

    @property
    def plans(self) -> list[RunPlan]:
        """The planned runs that it stands for."""
        if self.planned.case.is_probe:
            return self.planned.plans_in(self.plan.arm.name)
        return [self.plan]

    def setup(self) -> None:
        """Waits here, because pytest calls a failure in setup an error."""
        if self.config.option.setuponly:
            return
        outcome = self.config.stash[RUN_SOURCE].wait(self.plan)
        result = outcome.result
        if result and self.planned.case.is_probe:
            result = self._telling_run()
        self.result = result
        self.user_properties += run_properties(self.planned, outcome, result)
        self._show_python_calls(outcome.python_calls)
        if result and result.lost:
            lines = [str(result.error), *self._pointers(result)]
            error = pytest.fail.Exception(printable("\n".join(lines)), pytrace=False)
            raise error.with_traceback(self._raised_at)
        if outcome.skipped:
            compat.skip_at_item(printable(outcome.skipped))

    def runtest(self) -> None:
        result = self.result
        assert result
        if result.passed:
            return
        arm = self.plan.arm
        if not self.planned.is_candidate(arm.name):
            other = "the earlier version" if arm.under_test else "no plugin"
            pytest.xfail(f"scored {result.score:.2f} with {other}")
            return  # --runxfail makes xfail do nothing

        threshold = self.planned.case.threshold
        planned, further = self.config.stash[RUN_SOURCE].wait_for_arm(self.plan)
        verdict = case_verdict(planned, threshold, further)
        summary = f"scored {result.score:.3g}; the case scored {verdict.score or 0:.4g}"
        if further:
            summary += f" ({perfect_count([*planned, *further])} with its further runs)"
        lost = next((run for run in further if run.is_lost), None)
        if verdict.status == "error" and lost:
            pytest.fail(printable(f"{summary}, and one of those was lost: {lost.error}"))
        if verdict.status == "failed":
            lines = [f"{summary}, below its threshold of {threshold:g}"]
            if self.planned.case.is_probe:
                lines = ["most of its probes did not go as wanted"]
            lines += self._shortfalls(result)
            lines += self._pointers(result)
            raise AssertionError("\n".join(lines)).with_traceback(self._raised_at)
        if verdict.is_flaky:
            pytest.xfail(f"flaky: {summary}, which reaches its threshold of {threshold:g}")
        elif self.planned.screens and not threshold:
            pytest.xfail(f"{summary}; the gate decides")
        else:
            pytest.xfail(f"{summary}, which meets its threshold of {threshold:g}")

    def _show_python_calls(self, calls: list[PythonCall]) -> None:
        """Prints what they did, for pytest to capture, and lets a debugger at them."""
        for call in calls:
            for text, stream in ((call.stdout, sys.stdout), (call.stderr, sys.stderr)):
                if text:
                    lines = [f"{call.grader} printed:", *indented(text)]
                    print(printable("\n".join(lines)), file=stream)
        # pytest-xdist gives a worker no terminal.
        if any(call.job for call in calls) and not compat.worker_input(self.config):
            from .debugging import call_again

            self._raised_at = call_again(calls)

    def _telling_run(self) -> RunResult:
        """Of a probe's runs, a lost one, or else one that went as most did."""
        planned, further = self.config.stash[RUN_SOURCE].wait_for_arm(self.plan)
        runs = [*planned, *further]
        lost = [run for run in runs if run.is_lost]
        by_score = sorted(runs, key=lambda run: run.score)
        return lost[0] if lost else by_score[(len(runs) - 1) // 2]

    def _shortfalls(self, result: RunResult) -> list[str]:
        lines = [result.error] if result.error else []
        abort = result.aborted
        if abort:
            lines.append(f"the mock {abort.server}/{abort.tool} aborted the run: {abort.reason}")
        for graded in result.graders:
            if (graded.scored and graded.score != 1) or (graded.with_only and not graded.passed):
                lines += self._shortfall(graded)
        return [*lines, "", *self.planned.advisories]

    def _shortfall(self, graded: GraderResult) -> list[str]:
        """Where a grader is written, what it wanted and what it saw."""
        grading = self.planned.case.grading
        file, line = grading.sources[graded.name]
        where = str(file).removeprefix(f"{self.config.invocation_params.dir}/")
        note = "" if graded.scored else ", not scored"
        lines = [f"\n{graded.name} ({where}:{line}{note})"]
        grader = next(each for each in grading.graders if each.name == graded.name)
        wanted = grader.description or (grader.criteria if isinstance(grader, Judged) else None)
        if wanted:
            lines += indented(f"wanted: {wanted[:SHOWN_CHARACTERS]}")
        lines += indented(graded.explanation)
        if graded.evidence:
            lines += indented(f"saw: {graded.evidence[:SHOWN_CHARACTERS]}")
        return lines

    def _pointers(self, result: RunResult) -> list[str]:
        lines = []
        if result.trace_file:
            lines.append(f"transcript: {self.config.stash[RUN_SOURCE].folder / result.trace_file}")
        if result.kept_temp:
            lines.append(f"temporary folder: {result.kept_temp}")
        return lines


def indented(text: str) -> list[str]:
    """Lines that others wrote, set off from ours."""
    # The bar also keeps a model's line from being read as a CI command such as ::error::.
    return [f"  | {line}" for line in text.splitlines()]


def run_properties(
    planned: PlannedCase, outcome: RunOutcome, result: RunResult | None
) -> list[tuple[str, object]]:
    """What JUnit says of a run."""
    arm = planned.arms[outcome.id.arm]
    properties: list[tuple[str, object]] = [
        ("case", printable(planned.case.name)),
        ("arm", arm.side),
        ("run", outcome.id.number),
        ("score", result.score if result and result.is_sample else "not measured"),
        ("cost", "unknown" if outcome.spent is None else round(outcome.spent, 6)),
    ]
    if len(planned.contrasts) > 1:
        properties.append(("model", arm.model))
    return properties
