"""A run that stays open once it is made, for a caller who looks at it and has it judged."""

import logging
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from ..errors import RunLost, RunSkipped, SetupError
from ..graders.evidence import Evidence
from ..graders.grading import Grading
from ..results.document import GraderResult
from ..runs.agent_run import AgentRun
from .assemble import (
    Previews,
    graded_outcome,
    lost_outcome,
    preview_files,
    skipped_outcome,
    spent_on,
    unstartable_outcome,
)
from .attempt import Attempt
from .grade import evidence_of, grade
from .lifecycle import machine_errors_as_setup_errors
from .obtain import obtain_run
from .outcome import RunOutcome, stopped_outcome
from .plan import RunPlan
from .resources import Resources
from .scheduler import Job, Scheduler

logger = logging.getLogger(__name__)

T = TypeVar("T")


class HeldRun:
    """One run with its workspace, its replies and its account, from its start until `release`.

    Call its methods from one thread, which is not the Runner's. Each returns at once. A future
    holds None if the run was lost or stopped instead, and `trouble` then says why.
    """

    def __init__(self, resources: Resources, scheduler: Scheduler, plan: RunPlan) -> None:
        self.plan = plan
        self.run: AgentRun | None = None
        self.trouble: RunLost | RunSkipped | None = None
        self._resources = resources
        self._scheduler = scheduler
        self._attempt: Attempt | None = None
        self._previews = Previews([], 0)
        self._jobs: list[Job[object]] = []
        self._is_stopped = False
        self.made = self._submit(self._make)

    def grade(self, grading: Grading) -> Future[list[GraderResult] | None]:
        """Grades the workspace as it now stands. Call it once the run is made."""

        async def work() -> list[GraderResult]:
            assert self._attempt
            assert self.run
            return await grade(self._attempt, self.run, grading, lambda: None)

        return self._submit(work)

    def stop(self) -> list[Future[object]]:
        """Ends whatever is still under way. Wait for these futures before asking for `outcome`."""
        pending = [job for job in self._jobs if not job.future.done()]
        for job in pending:
            self._scheduler.withdraw(job)
        return [job.future for job in pending]

    def outcome(self, graders: list[GraderResult]) -> RunOutcome:
        """What came of the run, given what was made of it."""
        attempt = self._attempt
        if self._is_stopped:
            return stopped_outcome(self.plan.id, spent_on(attempt, self.run) if attempt else 0)
        if not attempt:
            return unstartable_outcome(self.plan.id, self.plan.arm.model, str(self.trouble))
        if isinstance(self.trouble, RunLost):
            return lost_outcome(attempt, self.run, self.trouble, self._previews)
        if self.trouble:
            return skipped_outcome(attempt, self.run, self.trouble)
        assert self.run
        return graded_outcome(attempt, self.run, graders, self._previews)

    def release(self) -> Future[None]:
        """Removes the workspace."""

        async def work(_: Callable[[], None]) -> None:
            if self._attempt:
                await self._attempt.close()

        job: Job[None] = Job(work, lambda: None)  # a Runner that stops removes all its folders
        self._scheduler.submit([job])
        return job.future

    async def _make(self) -> Evidence:
        plan = self.plan
        attempt = Attempt(self._resources, plan.task, plan.arm, plan.number)
        self._attempt = attempt
        try:
            self.run = await obtain_run(attempt)
        finally:
            await attempt.workspace.close()
        self._previews = await attempt.on_disk(preview_files, attempt, self.run)
        attempt.folders.furnish()  # the caller may look at git
        return evidence_of(attempt, self.run, plan.grading)

    def _submit(self, step: Callable[[], Awaitable[T]]) -> Future[T | None]:
        async def work(_: Callable[[], None]) -> T | None:
            try:
                with machine_errors_as_setup_errors():
                    return await step()
            except (RunLost, RunSkipped) as trouble:
                self.trouble = trouble
            except Exception:
                self.trouble = SetupError(f"a bug in pytest-plugineval:\n{traceback.format_exc()}")
            finally:
                if self._attempt:  # other runs need not wait while the caller thinks
                    self._attempt.stop_spending()
            logger.debug("%s: ended by %s", self.plan.id, type(self.trouble).__name__)
            return None

        def if_stopped() -> None:
            self._is_stopped = True
            self.trouble = RunSkipped(stopped_outcome(self.plan.id).skipped)

        job: Job[T | None] = Job(work, if_stopped)
        self._jobs.append(job)  # type: ignore[arg-type]
        self._scheduler.submit([job])
        return job.future
