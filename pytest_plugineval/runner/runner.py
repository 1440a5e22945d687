"""Makes and grades runs, for as long as it is kept open."""

import contextlib
import uuid
from collections.abc import Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from ..errors import RunSkipped
from ..files import real
from ..graders.base import Grader
from ..graders.grading import Grading
from ..llm.models import judge_model, resolve
from ..processes.machine import runs_that_fit, usable_cores
from ..processes.threads import in_thread
from ..processes.tuning import tuned_process
from ..results.document import RunResult
from ..runs.agent_run import AgentRun, RunId
from ..runs.arm import Arm
from ..runs.task import Task
from ..settings import Settings
from ..store.store import Store
from ..workspace.folders import Folders
from .assemble import unstartable_outcome
from .attempt import Attempt
from .budget import Budget, Spend, check_prices
from .held import HeldRun
from .lifecycle import carry_out, machine_errors_as_setup_errors
from .obtain import obtain_run
from .outcome import RunOutcome, stopped_outcome
from .plan import RunPlan, interleaved
from .resources import Resources
from .restore import attempt_for_grading, restore_run
from .scheduler import Job, Scheduler

T = TypeVar("T")

# Each run keeps real MCP servers of its own alive for as long as it lasts.
RUNS_WITH_SERVERS_PER_CORE = 8


@dataclass(frozen=True)
class Progress:
    """How far the submitted runs are."""

    done: int
    total: int
    in_flight: int
    cost_usd: float | None
    trouble: str | None = None
    """The API's last failure, while no request gets through."""


class Runner:
    """Owns the event loop, client, budget, sandbox, worker pools and store.

    All that it does comes under one cost ceiling. Call its methods from any thread but its own, and
    close it when done. Making one raises UsageError when no run could work, as without a key.

    `hidden` is what no agent may read besides the plugins' eval folders and the store. `outputs`
    are files inside a plugin that do not count as a change to it. Runners that share a pass, as
    xdist's workers do, are given its `pass_id`, and the number of `neighbours` on this machine.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        hidden: Iterable[Path] = (),
        outputs: Iterable[Path] = (),
        pass_id: str | None = None,
        neighbours: int = 1,
    ) -> None:
        with contextlib.ExitStack() as stack:
            stack.enter_context(tuned_process())
            self._resources = Resources(settings, pass_id or uuid.uuid4().hex, outputs)
            self._cleanup = stack.pop_all()
        resources = self._resources
        resources.hide(hidden)
        if settings.store and not settings.replay:
            resources.store = Store(real(settings.store))
            resources.hide([settings.store])
        self._settings = settings
        self._scheduler = Scheduler(runs_that_fit(self._concurrency(neighbours)), resources.close)
        self._jobs: dict[RunId, Job[RunOutcome]] = {}
        self._attempts: set[Attempt] = set()
        self._unstored: dict[str, Folders] = {}  # by run id: workspaces that `grade` may need
        self._submitted = 0
        self._done = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def concurrency(self) -> int:
        return self._scheduler.concurrency

    @property
    def budget(self) -> Budget:
        return self._resources.budget

    @property
    def store(self) -> Store | None:
        """Where runs are kept: the folder that the settings' `store` names, if any."""
        return self._resources.store

    @property
    def progress(self) -> Progress:
        client = self._resources.client
        return Progress(
            done=self._done,
            total=self._submitted,
            in_flight=sum(bool(attempt.started_at) for attempt in list(self._attempts)),
            cost_usd=None if self.budget.has_unknown_cost else self.budget.spent,
            trouble=client.trouble if client else None,
        )

    def run(self, task: Task, arm: Arm, number: int = 1) -> AgentRun:
        """Makes one run, or reuses it, and waits for it. Raises RunLost or RunSkipped."""
        self._resources.take_in(arm.plugins)
        return self._wait_for(lambda _: self._run_alone(task, arm, number))

    def grade(self, run: AgentRun, graders: Sequence[Grader] | Grading) -> RunResult:
        """Grades a run that this Runner made, or that is in its store, and waits for the result."""
        grading = graders if isinstance(graders, Grading) else Grading(graders)
        check_prices(grading.judge_models(self._settings), self._settings)
        outcome = self._wait_for(lambda when_paid: self._grade_alone(run, grading, when_paid))
        if not outcome.result:
            raise RunSkipped(outcome.skipped)
        return outcome.result

    def check_account(self) -> None:
        """Raises RunSkipped once the API has refused the account."""
        if self._resources.client:
            self._resources.client.check_key()

    def expect(self, plans: Sequence[RunPlan]) -> None:
        """Gets ready for runs that will be submitted. Raises UsageError if they cannot be."""
        models = {resolve(plan.arm.model, self._settings.environ) for plan in plans}
        for grading in {id(plan.grading.graders): plan.grading for plan in plans}.values():
            models |= grading.judge_models(self._settings)
        check_prices(models, self._settings)
        if self._resources.client:
            self._resources.client.expect(len(plans))
        plugins = [plugin for plan in plans for plugin in plan.arm.plugins]
        self._resources.take_in(plugins)
        has_servers = self._settings.starts_servers and any(plugin.servers for plugin in plugins)
        if has_servers and not self._settings.concurrency:
            most = RUNS_WITH_SERVERS_PER_CORE * usable_cores()
            self._scheduler.concurrency = min(self.concurrency, most)

    def submit(
        self,
        plans: Sequence[RunPlan],
        on_outcome: Callable[[RunOutcome], RunOutcome] = lambda outcome: outcome,
    ) -> dict[RunId, Future[RunOutcome]]:
        """Starts making and grading runs concurrently, and returns at once.

        `on_outcome` is called on the Runner's thread as each run ends, and returns what its future
        is to hold. If it raises OSError, results can no longer be saved, and the Runner stops.
        """
        self.expect(plans)
        ordered = plans if self.concurrency == 1 else interleaved(plans)
        jobs = {plan.id: self._job(plan, on_outcome) for plan in ordered}
        self._jobs |= jobs
        self._submitted += len(jobs)
        self._scheduler.submit(list(jobs.values()))
        return {run_id: job.future for run_id, job in jobs.items()}

    def hold(self, plans: Sequence[RunPlan]) -> list[HeldRun]:
        """Starts runs that stay open, with their workspaces, until each is released."""
        self.expect(plans)
        return [HeldRun(self._resources, self._scheduler, plan) for plan in plans]

    def withdraw(self, run_id: RunId) -> None:
        """Stops a submitted run that nobody waits for any more."""
        if run_id in self._jobs:
            self._scheduler.withdraw(self._jobs[run_id])

    def hear_of_spending(self, others: Spend) -> None:
        """Tells the budget where the other Runners under its ceiling stand."""
        self._scheduler.call_soon(lambda: self.budget.hear(others))

    def recover_runs(self) -> None:
        """From now on, takes from the store what another Runner of this pass has finished."""
        self._resources.recovers = True

    def close(self) -> None:
        """Ends whatever still runs, and returns once its processes and folders are gone."""
        with self._cleanup:
            self._scheduler.close()

    def _concurrency(self, neighbours: int) -> int:
        engine = self._resources.engine
        if self._settings.concurrency:
            return self._settings.concurrency
        if engine.traits.starts_processes:  # its figure is for the whole machine's memory
            return max(1, engine.auto_concurrency // neighbours)
        return engine.auto_concurrency

    def _wait_for(self, work: Callable[[Callable[[], None]], Coroutine[Any, Any, T]]) -> T:
        def if_stopped() -> NoReturn:
            raise RunSkipped("the Runner was closed")

        job: Job[T] = Job(work, if_stopped)
        self._scheduler.submit([job])
        return job.future.result()

    def _job(
        self, plan: RunPlan, on_outcome: Callable[[RunOutcome], RunOutcome]
    ) -> Job[RunOutcome]:
        def finish(outcome: RunOutcome) -> RunOutcome:
            try:
                return on_outcome(outcome)
            except OSError:
                self._scheduler.stop_soon()
                return outcome
            finally:
                self._done += 1

        async def work(when_paid: Callable[[], None]) -> RunOutcome:
            try:
                outcome = await self._run_and_grade(plan, when_paid)
            except OSError as error:
                outcome = unstartable_outcome(plan.id, plan.arm.model, str(error))
            return finish(outcome)

        return Job(work, lambda: finish(stopped_outcome(plan.id)))

    async def _run_and_grade(self, plan: RunPlan, when_paid: Callable[[], None]) -> RunOutcome:
        async def obtain(attempt: Attempt) -> AgentRun:
            if self._resources.client:  # nothing is paid for if a judge proves not to exist
                attempt.client.judges = plan.grading.judge_models(self._settings)
            if plan.grading.needs_sandbox:  # found out before the run is paid for
                await self._resources.sandbox.check()
            return await obtain_run(attempt)

        attempt = Attempt(self._resources, plan.task, plan.arm, plan.number)
        self._attempts.add(attempt)
        try:
            return await carry_out(attempt, obtain, plan.grading, when_paid)
        finally:
            self._attempts.discard(attempt)

    async def _run_alone(self, task: Task, arm: Arm, number: int) -> AgentRun:
        attempt = Attempt(self._resources, task, arm, number)
        run = None
        try:
            with machine_errors_as_setup_errors():
                run = await obtain_run(attempt)
            if not run.slot:
                self._unstored[run.id] = attempt.folders
            return run
        finally:
            await attempt.close(keep_folders=bool(run and not run.slot))

    async def _grade_alone(
        self, run: AgentRun, grading: Grading, when_paid: Callable[[], None]
    ) -> RunOutcome:
        async def restore(attempt: Attempt) -> AgentRun:
            attempt.begin_judging_only(judge_model(grading.judge_model, self._settings.environ))
            return await in_thread(restore_run, attempt, run, self._unstored.get(run.id))

        attempt = attempt_for_grading(self._resources, run)
        return await carry_out(attempt, restore, grading, when_paid)
