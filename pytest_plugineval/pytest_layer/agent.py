"""The object that the `eval_agent` fixture gives a test."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures import wait as wait_for_futures
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, NoReturn, overload

import pytest

from ..errors import FileError, FileErrors, RunLost, UsageError
from ..evaluation.evaluation import Evaluation
from ..evaluation.functions import FunctionEnding
from ..evaluation.output import trace_file
from ..graders.evidence import Evidence
from ..graders.judged import Llm
from ..graders.run import Run
from ..parsing.validation import validate
from ..parsing.yamlfile import Map, SourceLine
from ..processes.scratch import scratch_folder
from ..results.contrast import WITH_WITHOUT
from ..results.document import GraderResult
from ..runner.assemble import unstartable_outcome
from ..runner.held import HeldRun
from ..runner.plan import RunPlan, interleaved
from ..suite.case import Location
from ..suite.formats.keywords import KeywordReader
from ..suite.functions import FunctionPlanner, replies_file
from ..suite.planned import PlannedCase
from ..text import one_line, printable
from . import compat
from .function_cases import AskedCase
from .function_runs import EvalRun, EvalRuns, Judgement, Judgements
from .items import SHOWN_CHARACTERS, indented

Side = Literal["with", "without"]
Arms = Literal["with", "without", "both"]

_SIDES = {side: [side] for side in WITH_WITHOUT} | {"both": list(WITH_WITHOUT)}


@dataclass(frozen=True)
class FunctionIdentity:
    """Which test is running."""

    location: Location
    folder: str
    """As the document shows it."""
    name: str
    """Within its file, with its parameters."""
    model: int
    """Its place among the pass's models."""
    attempt: int
    """Above 1 when a plugin such as pytest-rerunfailures runs it again."""


class EvalAgent:
    """Makes runs for one test. Their workspaces last until the test's teardown."""

    def __init__(
        self,
        test: FunctionIdentity,
        evaluation: Evaluation,
        planner: FunctionPlanner,
        wait: Callable[[Sequence[Future[Any]]], None],
    ) -> None:
        self.error: str | None = None
        """Why the test could not go on, for a reason that says nothing about the plugin."""
        self._test = test
        self._evaluation = evaluation
        self._planner = planner
        self._wait = wait
        self._cases: list[AskedCase] = []
        self._given: dict[Path, tuple[AskedCase, HeldRun, EvalRun]] = {}  # by workspace
        self._cleanup = contextlib.ExitStack()
        self._is_closed = False
        scratch = self._cleanup.enter_context(scratch_folder())
        self._reader = KeywordReader(test.location, scratch, evaluation.suite.settings.no_scaffold)

    @overload
    def __call__(
        self, prompt: str, *, arm: Side = "with", runs: None = None, **settings: Any
    ) -> EvalRun: ...

    @overload
    def __call__(
        self, prompt: Sequence[str], *, arm: Arms = "with", runs: int | None = None, **settings: Any
    ) -> EvalRuns: ...

    def __call__(
        self, prompt: Sequence[str], *, arm: Arms = "with", runs: int | None = None, **settings: Any
    ) -> EvalRun | EvalRuns:
        """One run; or a list, if given `runs`, a list of prompts or `arm="both"`.

        The other keywords are a case's settings. `files` may map paths to text, bytes or a Path.
        """
        __tracebackhide__ = True
        place = self._caller()
        are_several = isinstance(prompt, list | tuple)
        with self._mistakes_as_errors():
            if not isinstance(arm, str) or arm not in _SIDES:
                raise place.error(f"`arm` cannot be {arm!r}; use one of {', '.join(_SIDES)}")
            if are_several and not prompt:
                raise place.error("the list of prompts is empty; give at least one")
            asked: dict[RunPlan, AskedCase] = {}
            for text in prompt if are_several else [prompt]:
                case, planned = self._plan(settings | {"prompt": text}, runs, place)
                asked |= dict.fromkeys(self._plans(case, planned, _SIDES[arm]), case)
            held = self._start(asked)
        self._wait([each.made for each in held.values()])
        self._stop_at_trouble(list(held.values()))
        made = EvalRuns(self._hand_over(case, held[plan]) for plan, case in asked.items())
        return made if are_several or runs is not None or arm == "both" else made[0]

    def __repr__(self) -> str:
        return "eval_agent"

    def describe(self) -> str:
        """For the report of a test that failed: what each run said, and what its judges said."""
        lines = []
        for case, held, run in self._given.values():
            lines.append(f"{held.plan.id.label}: {one_line(run.prompt, 100)}")
            lines += indented(f"skills: {', '.join(run.skills) or 'none'}")
            lines += indented(f"cut short: {run.error}" if run.error else "")
            lines += indented(f"said: {run.last_message[:SHOWN_CHARACTERS]}")
            for judged in case.held[held]:
                lines += indented(f"judged on: {case.rubrics[judged.name].criteria}")
                lines += indented(judged.explanation)
            lines.append(f"transcript: {self._evaluation.output.folder / trace_file(held.plan.id)}")
        lines += dict.fromkeys(each for case in self._cases for each in case.planned.advisories)
        return printable("\n".join(lines))

    def close(self, ending: FunctionEnding) -> None:
        """Gives the runs to the pass, and removes their workspaces. Only the first call counts."""
        if self._is_closed:
            return
        self._is_closed = True
        held = [each for case in self._cases for each in case.held]
        with self._cleanup:
            try:
                wait_for_futures([future for each in held for future in each.stop()])
                for case in self._cases:
                    if case.held or case.unstarted:
                        case.report(self._evaluation, ending, self._test.location.file)
            finally:
                wait_for_futures([each.release() for each in held])

    def _plan(
        self, keywords: dict[str, Any], runs: int | None, place: SourceLine
    ) -> tuple[AskedCase, PlannedCase]:
        test = self._test
        same = next((case for case in self._cases if case.keywords == keywords), None)
        index = self._cases.index(same) if same else len(self._cases)
        label = keywords.get("name") or (index + 1 if index else None)
        own_name = f"{test.name} ({label})" if label else test.name
        name = f"{test.location.file.name}::{own_name}"
        if not same and any(case.planned.case.name == name for case in self._cases):
            raise place.error(f"`name`: {label} names another prompt or other settings; change it")
        case = self._reader.read(keywords | {"name": name, "runs": runs}, place)
        task = replace(case.task, replies_file=replies_file(test.location.file, own_name))
        again = f" (attempt {test.attempt})" if test.attempt > 1 else ""
        # An attempt has keys of its own, or reuse would hand it the very run that failed.
        case = replace(case, name=name + again, task=task)
        planned = self._planner.plan(case, f"{test.folder}::{case.name}")
        planned = replace(planned, case=replace(planned.case, name=name))
        if not same:
            same = AskedCase(keywords, planned)
            self._cases.append(same)
        return same, planned

    def _plans(self, case: AskedCase, planned: PlannedCase, sides: list[str]) -> list[RunPlan]:
        arms = dict(zip(WITH_WITHOUT, planned.contrasts[self._test.model], strict=True))
        # A plugin that does not load is planned in one arm, whose error says so.
        names = [arms[side] for side in sides if arms[side] in planned.arms]
        names = names or [arms[WITH_WITHOUT.candidate]]
        return [plan for name in names for plan in case.add_plans(planned, name)]

    def _start(self, asked: dict[RunPlan, AskedCase]) -> dict[RunPlan, HeldRun]:
        """Raises UsageError, with nothing spent, if any of them cannot start."""
        plans = interleaved(asked)
        try:
            for case in asked.values():
                if case.planned.case.setup_error:
                    raise UsageError(case.planned.case.setup_error)
            held = dict(zip(plans, self._evaluation.hold(plans), strict=True))
        except UsageError as error:
            for plan, case in asked.items():
                case.unstarted.append(unstartable_outcome(plan.id, plan.arm.model, str(error)))
            raise
        for plan, case in asked.items():
            case.held[held[plan]] = []
        return held

    def _hand_over(self, case: AskedCase, held: HeldRun) -> EvalRun:
        __tracebackhide__ = True
        evidence = held.made.result()
        assert isinstance(evidence, Evidence)
        run = EvalRun(
            **{field.name: getattr(evidence, field.name) for field in fields(Run)},
            prompt=held.plan.task.prompt,
            number=held.plan.number,
            changed=list(evidence.changed),
            trace=evidence.transcript.text,
            error=evidence.transcript.error,
            _judge=self._judge,
        )
        self._given[run.workspace] = (case, held, run)
        abort = evidence.transcript.aborted
        if abort:
            mock = f"the mock {abort['server']}/{abort['tool']}"
            pytest.fail(printable(one_line(f"{mock} aborted the run: {abort['reason']}", 2000)))
        return run

    def _judge(self, runs: Sequence[EvalRun], criteria: str, focus: Any) -> Judgements:
        __tracebackhide__ = True
        place = self._caller()
        options = Map(place)
        for key, value in {"name": "judge", "criteria": criteria, "focus": focus}.items():
            options.put(key, value, place)
        with self._mistakes_as_errors():
            if any(run.workspace not in self._given for run in runs):
                raise place.error("these runs are another test's; judge a run in its own test")
            rubric = validate(Llm, options)
        pending: dict[HeldRun, tuple[AskedCase, Future[list[GraderResult] | None]]] = {}
        held_runs = []
        for run in runs:
            case, held, _ = self._given[run.workspace]
            held_runs.append(held)
            if held not in pending:
                grading = replace(held.plan.grading, graders=[case.named(rubric)])
                pending[held] = (case, held.grade(grading))
        self._wait([future for _, future in pending.values()])
        results: dict[HeldRun, GraderResult] = {}
        for held, (case, future) in pending.items():
            for result in future.result() or ():
                results[held] = result
                earlier = [each for each in case.held[held] if each.name != result.name]
                case.held[held] = [*earlier, result]
        self._stop_at_trouble(held_runs)
        for result in results.values():
            if result.is_skipped or result.not_judged:
                compat.skip_at_item(result.explanation)
        verdicts = [results[held] for held in held_runs]
        return Judgements(Judgement(each.passed, each.explanation) for each in verdicts)

    def _stop_at_trouble(self, runs: Sequence[HeldRun]) -> None:
        __tracebackhide__ = True
        for held in runs:
            if isinstance(held.trouble, RunLost):
                result = held.outcome([]).result
                reason = result.error if result else held.trouble
                self._give_up(f"the run {held.plan.id.label} was lost: {reason}")
        for held in runs:
            if held.trouble:
                compat.skip_at_item(printable(str(held.trouble)))

    @contextlib.contextmanager
    def _mistakes_as_errors(self) -> Iterator[None]:
        try:
            if self._is_closed:
                raise UsageError("this run's test has ended; use a run only in its own test")
            yield
        except (FileError, FileErrors, UsageError, OSError) as error:
            self._give_up(str(error))

    def _give_up(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        self.error = self.error or printable(reason)
        raise pytest.fail.Exception(printable(reason), pytrace=False) from None

    def _caller(self) -> SourceLine:
        """The line of the user's that is calling."""
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        if not frame:
            return SourceLine(self._test.location.file, 1)
        return SourceLine(Path(frame.f_code.co_filename), frame.f_lineno)
