"""The cases that one test has asked for, and how they enter the pass's result."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..evaluation.assemble import function_case
from ..evaluation.evaluation import Evaluation
from ..evaluation.functions import FunctionEnding, outcome_of
from ..evaluation.recording import record
from ..graders.judged import Llm
from ..results.document import GraderResult
from ..runner.held import HeldRun
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..suite.planned import PlannedCase
from ..text import one_line


@dataclass(eq=False)
class AskedCase:
    """One prompt with its settings. Asking for the same again adds runs to it."""

    keywords: dict[str, Any]
    planned: PlannedCase
    plans: list[RunPlan] = field(default_factory=list)
    held: dict[HeldRun, list[GraderResult]] = field(default_factory=dict)
    """The runs that were started, each with what judges have said of it."""
    unstarted: list[RunOutcome] = field(default_factory=list)
    rubrics: dict[str, Llm] = field(default_factory=dict)

    def add_plans(self, planned: PlannedCase, arm: str) -> list[RunPlan]:
        """The next runs in an arm. `planned` is this case as it was last asked for."""
        first = 1 + sum(plan.arm.name == arm for plan in self.plans)
        plans = [planned.plan(arm, number) for number in range(first, first + planned.runs)]
        self.plans += plans
        return plans

    def named(self, rubric: Llm) -> Llm:
        """The rubric under a name that no other of this case has."""
        name = one_line(rubric.criteria, 80)
        while True:
            named = rubric.model_copy(update={"name": name})
            if self.rubrics.setdefault(name, named) == named:
                return named
            name += "'"

    def report(self, evaluation: Evaluation, ending: FunctionEnding, test_file: Path) -> None:
        """Hands the case and its runs to the pass. None of them may still be under way."""
        planned = self.planned
        outcomes = [outcome_of(held, judged, ending) for held, judged in self.held.items()]
        outcomes += self.unstarted
        warnings = [each for plugin in planned.candidate.under_test for each in plugin.warnings]
        if evaluation.suite.settings.record:
            try:
                warnings += filter(None, [record(planned, outcomes, evaluation.output)])
            except OSError as error:
                warnings.append(f"cannot write {error.filename}: {error.strerror}")
        rubrics = list(self.rubrics.values())
        case = function_case(evaluation.suite, planned, self.plans, rubrics, test_file)
        case.case.threshold = 0 if ending.is_expected else 1
        case.has_failed = ending.fails_the_pass
        evaluation.add_function_case(case)
        for outcome in outcomes:
            outcome.warnings = [*outcome.warnings, *warnings]
            outcome.replies = None  # they are written already
            evaluation.record(outcome)
