"""Adds runs to an arm whose planned ones leave its verdict open: a split probe, or a case that is
below its threshold under `--eval-confirm`."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future

from ..results.triggers import MAJORITY
from ..results.verdict import further_runs_wanted
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..runs.agent_run import RunId
from ..suite.planned import PlannedCase

Start = Callable[[Sequence[RunPlan]], None]


class FurtherRuns:
    """Watches the arms that may get further runs. Call its methods from one thread."""

    def __init__(self, futures: Mapping[RunId, Future[RunOutcome]], start: Start) -> None:
        self._futures = futures
        self._start = start
        self._ids: dict[tuple[str, str], list[RunId]] = {}  # by case and arm, planned or added
        self._open: dict[tuple[str, str], PlannedCase] = {}

    def watch(self, planned: PlannedCase, plan: RunPlan) -> None:
        """Notes a planned run that has been started."""
        arm = (planned.key, plan.arm.name)
        may_grow = planned.most_runs > planned.runs and planned.is_candidate(plan.arm.name)
        if may_grow and plan.number <= planned.runs:
            self._ids.setdefault(arm, []).append(plan.id)
            self._open[arm] = planned

    def advance(self) -> None:
        """Starts the next runs of every arm whose runs so far have all ended."""
        for arm, planned in list(self._open.items()):
            ids = self._ids[arm]
            if not all(self._futures[run_id].done() for run_id in ids):
                continue
            first = max(planned.runs, *(run_id.number for run_id in ids)) + 1
            numbers = range(first, first + self._wanted(planned, ids))
            plans = [planned.plan(arm[1], number) for number in numbers]
            if plans:
                ids += [plan.id for plan in plans]
                self._start(plans)
            else:
                del self._open[arm]

    def added_to(self, case: str, arm: str, runs: int) -> list[RunId]:
        """The runs that have been added to an arm so far."""
        return [each for each in self._ids.get((case, arm), []) if each.number > runs]

    def is_open(self, case: str, arm: str) -> bool:
        """Whether this arm may yet get more runs."""
        return (case, arm) in self._open

    @property
    def is_finished(self) -> bool:
        return not self._open

    def _wanted(self, planned: PlannedCase, ids: list[RunId]) -> int:
        results = [self._futures[run_id].result().result for run_id in ids]
        scores = [result.score for result in results if result and result.is_sample]
        if len(scores) < len(results):  # the case is an error, or the pass is out of money
            return 0
        deselected = planned.runs - sum(run_id.number <= planned.runs for run_id in ids)
        threshold = MAJORITY if planned.case.is_probe else planned.case.threshold
        return further_runs_wanted(scores, threshold, planned.most_runs - deselected)
