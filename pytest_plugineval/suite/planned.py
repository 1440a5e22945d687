"""A case as one pass runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import quote

from ..graders.grading import Grading
from ..results.contrast import Contrast
from ..runner.plan import RunPlan
from ..runs.arm import Arm
from .case import Case


@dataclass(frozen=True, eq=False)
class PlannedCase:
    """A case with the options applied, in its arms, so many times."""

    case: Case
    arms: Mapping[str, Arm]
    """By name."""
    contrasts: Sequence[Contrast]
    """One for each model. A case with one arm lacks the baseline that its contrast names."""
    runs: int
    """In each arm."""
    most_runs: int
    """Further runs may bring a candidate arm up to this many."""
    screens: bool = False
    """Its baseline has no planned run, and is run only if the gate suspects the case."""
    only_firing: bool = False
    """It is graded only on what an arm without the plugin cannot do."""
    unserved: Mapping[str, str] = field(default_factory=dict)
    """The MCP tools that it wants and will not get, each with its cure."""

    @property
    def key(self) -> str:
        """Tells it from all other cases, on any machine."""
        return self.case.task.name

    @property
    def candidate(self) -> Arm:
        """The first arm with the plugin under test."""
        return self.arms[self.contrasts[0].candidate]

    @property
    def planned_arms(self) -> list[Arm]:
        """The arms that have planned runs."""
        return [
            arm for arm in self.arms.values() if self.is_candidate(arm.name) or not self.screens
        ]

    @property
    def plans(self) -> list[RunPlan]:
        """The planned runs, arm by arm."""
        return [plan for arm in self.planned_arms for plan in self.plans_in(arm.name)]

    @property
    def items(self) -> list[tuple[str, RunPlan]]:
        """The label and the run of each pytest item. A probe's first run stands for its arm."""
        if not self.case.is_probe:
            return [(plan.id.label, plan) for plan in self.plans]
        arms = self.planned_arms
        return [(arm.name if len(arms) > 1 else "", self.plan(arm.name, 1)) for arm in arms]

    @property
    def advisories(self) -> list[str]:
        """What would give the case the tools that it wants."""
        cures = {
            tool: f"was not granted; pass --eval-allow-tools {quote(tool)}"
            for tool in self.case.ungranted
        }
        cures |= self.unserved
        wants = [f"this case wants {tool}, which {cure}" for tool, cure in cures.items()]
        return [*wants, *self.case.hints]

    def is_candidate(self, arm: str) -> bool:
        """Whether the case passes or fails by this arm."""
        return any(arm == contrast.candidate for contrast in self.contrasts)

    def grading_in(self, arm: Arm) -> Grading:
        grading = self.case.grading
        if grading.indicators and not self.is_candidate(arm.name):
            return grading.without_indicators()
        return grading

    def plan(self, arm: str, number: int) -> RunPlan:
        """One run. Its number may lie beyond `runs`."""
        return RunPlan(self.case.task, self.arms[arm], number, self.grading_in(self.arms[arm]))

    def plans_in(self, arm: str) -> list[RunPlan]:
        return [self.plan(arm, number) for number in range(1, self.runs + 1)]

    def confirming_pair(self, contrast: Contrast, pair: int) -> tuple[RunPlan, RunPlan]:
        """A fresh run of the candidate and one of the baseline. Pairs count from 1."""
        candidate = self.plan(contrast.candidate, self.most_runs + pair)
        baseline = self.plan(contrast.baseline, self.most_runs + pair)
        return _confirming(candidate, baseline.arm), _confirming(baseline, candidate.arm)


def _confirming(plan: RunPlan, other: Arm) -> RunPlan:
    return replace(plan, arm=replace(plan.arm, compared_with=other, is_confirming=True))
