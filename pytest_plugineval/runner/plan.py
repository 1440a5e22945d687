"""A run that is to be made and graded."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..graders.grading import Grading
from ..runs.agent_run import RunId
from ..runs.arm import Arm
from ..runs.task import Task


@dataclass(frozen=True, eq=False)
class RunPlan:
    """One numbered run of a task in an arm, and how to grade it."""

    task: Task
    arm: Arm
    number: int
    grading: Grading

    @property
    def id(self) -> RunId:
        return RunId(self.task.name, self.arm.name, self.number)


def interleaved(plans: Iterable[RunPlan]) -> list[RunPlan]:
    """Arms take turns within a task, so that a drift or an early stop touches all alike."""
    by_task: dict[str, list[RunPlan]] = defaultdict(list)
    for plan in plans:
        by_task[plan.task.name].append(plan)
    return [plan for own in by_task.values() for plan in sorted(own, key=lambda plan: plan.number)]
