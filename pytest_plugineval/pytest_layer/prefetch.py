"""Starts runs ahead of their items, and lets each item wait for its own.

A run whose item will be skipped must not be paid for. Marks tell that ahead of time. A hook does
not, and calling it early would change what it does, so a run that a hook may skip is held back
until pytest reaches its case. That only delays it: an item that asks for its run always gets it.
"""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import pytest

from ..evaluation.confirm import most_gated_runs
from ..evaluation.evaluation import Evaluation
from ..reports.publish import preload
from ..results.document import RunResult
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..text import plural
from .items import ArmResults, RunItem
from .progress import Display

PRELOAD_AFTER_SECONDS = 0.5  # by when the first requests are out

Forecast = Literal["runs", "skipped", "unknown"]


class Prefetcher:
    """The source of the items' runs.

    `groups` maps each case's key to a group, and a group starts when its first item is reached.
    Without groups, all are one.
    """

    def __init__(
        self,
        config: pytest.Config,
        evaluation: Evaluation,
        items: Sequence[RunItem],
        groups: Mapping[str, int] | None = None,
    ) -> None:
        self._evaluation = evaluation
        self._groups = groups or {}
        self._display = Display(config)
        self._preload_at = math.inf
        self._ahead: dict[int | None, list[RunPlan]] = defaultdict(list)  # by group
        self._arms: dict[tuple[str, str], list[RunPlan]] = defaultdict(list)  # by case and arm
        self._held_back = 0

        suite = evaluation.suite
        order = {suite.key(case): index for index, case in enumerate(suite.cases)}
        for item in sorted(items, key=lambda item: (order[item.spec.key], item.plan.id)):
            forecast = _forecast(item, heeds_hooks=not suite.settings.start_ahead)
            plans = item.plans
            if forecast != "skipped":
                self._arms[item.spec.key, item.plan.arm.name] += plans
            if forecast == "runs":
                self._ahead[self._groups.get(item.spec.key)] += plans
            elif forecast == "unknown":
                self._held_back += len(plans)

    @property
    def folder(self) -> Path:
        return self._evaluation.output.folder

    @property
    def plans(self) -> list[RunPlan]:
        """The runs that may be wanted."""
        return [plan for plans in self._arms.values() for plan in plans]

    def announce(self) -> None:
        """Says how many runs there are, and how many go at once."""
        count = len(self.plans)
        if not count:
            return
        runs = f"{plural(count, 'run')}, up to {self._evaluation.concurrency} at once"
        self._display.line(f"replaying {runs}" if self._evaluation.suite.settings.replay else runs)
        announce_gate(self._display, self._evaluation)
        if self._held_back:
            self._display.line(
                f"{plural(self._held_back, 'run')} will start only as pytest reaches them, since a "
                "conftest.py's pytest_runtest_setup or a mark may skip them; if none does, "
                "--eval-start-ahead is much faster"
            )

    def wait(self, plan: RunPlan) -> RunOutcome:
        """Starts the run if need be, with its group and the rest of its arm, and waits for it."""
        if plan.id not in self._evaluation.futures:
            group = self._ahead.pop(self._groups.get(plan.task.name), [])
            if group and not self._groups:  # a worker writes no report
                self._preload_at = time.monotonic() + PRELOAD_AFTER_SECONDS
            self._evaluation.start(group)
            self._evaluation.start(self._arm_of(plan))
        return self._outcome(plan)

    def wait_for_arm(self, plan: RunPlan) -> ArmResults:
        """The results of this run's arm, less those whose items have been skipped."""
        plans = self._arm_of(plan)
        self._evaluation.start(plans)
        with self._waiting() as meanwhile:
            planned = self._evaluation.wait([each.id for each in plans], meanwhile)
            further = self._evaluation.wait_for_further(plan, meanwhile)
        return ArmResults(_results(planned), _results(further))

    def pass_over(self, plans: Sequence[RunPlan]) -> None:
        """For the runs of an item that ended without asking for them."""
        for plan in plans:
            self._evaluation.withdraw(plan.id)
            arm = self._arms[plan.task.name, plan.arm.name]
            arm[:] = [each for each in arm if each.number != plan.number]

    def _arm_of(self, plan: RunPlan) -> list[RunPlan]:
        arm = self._arms[plan.task.name, plan.arm.name]
        if all(each.number != plan.number for each in arm):  # it was expected to be skipped
            arm.append(plan)
        return arm

    def _outcome(self, plan: RunPlan) -> RunOutcome:
        with self._waiting() as meanwhile:
            (outcome,) = self._evaluation.wait([plan.id], meanwhile)
        return outcome

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[Callable[[], None]]:
        with self._display.waiting() as show:

            def meanwhile() -> None:
                show(self._evaluation.progress)
                if time.monotonic() > self._preload_at:
                    self._preload_at = math.inf
                    preload()

            yield meanwhile


def _forecast(item: RunItem, *, heeds_hooks: bool) -> Forecast:
    """Whether an item will ask for its run, as far as can be told without running any code."""
    if item.get_closest_marker("skip"):
        return "skipped"
    conditions = [each for mark in item.iter_markers("skipif") for each in _conditions(mark)]
    if not item.config.option.runxfail:
        not_run = [mark for mark in item.iter_markers("xfail") if not mark.kwargs.get("run", True)]
        conditions += [each for mark in not_run for each in _conditions(mark)]
    if any(condition is True for condition in conditions):
        return "skipped"
    if any(conditions) or (heeds_hooks and _has_setup_hook(item)):  # text is evaluated later
        return "unknown"
    return "runs"


def _conditions(mark: pytest.Mark) -> Sequence[object]:
    """A mark with no condition always applies."""
    if "condition" in mark.kwargs:
        return [mark.kwargs["condition"]]
    return mark.args or [True]


def _has_setup_hook(item: RunItem) -> bool:
    hooks = item.ihook.pytest_runtest_setup.get_hookimpls()
    return any(hook.plugin_name.endswith("conftest.py") for hook in hooks)


def announce_gate(display: Display, evaluation: Evaluation) -> None:
    """Says how far the no-regression gate may go."""
    if evaluation.is_gated and evaluation.suite.loaded:
        most = most_gated_runs(evaluation.suite.loaded)
        display.line(f"the gate adds runs where it is in doubt, up to {plural(most, 'run')} in all")


def _results(outcomes: Iterable[RunOutcome]) -> list[RunResult]:
    return [outcome.result for outcome in outcomes if outcome.result]
