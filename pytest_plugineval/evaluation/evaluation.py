"""The one wiring of a suite, a Runner and a document."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from .. import __version__
from ..errors import UsageError
from ..mocks.recordings import write_recordings
from ..reports.publish import publish
from ..results.conclude import conclude
from ..results.document import Document, PartialReason
from ..results.scoring import total_cost
from ..runner.assemble import unstartable_outcome
from ..runner.outcome import RunOutcome, stopped_outcome
from ..runner.plan import RunPlan
from ..runner.runner import Progress, Runner
from ..runs.agent_run import RunId
from ..store.store import Store
from ..suite.arms import PlannedCase
from ..suite.case import BrokenCase
from ..suite.suite import Suite
from ..text import Json, scrub
from .assemble import case_result, suite_info
from .ledger import Ledger
from .output import OutputPaths, trace_file
from .recording import record

logger = logging.getLogger(__name__)

Ending = Literal["finished", "interrupted", "stopped at failure"]


class SharedPass(NamedTuple):
    """What makes an Evaluation one of several that share a pass, as an xdist worker's does."""

    pass_id: str
    folder: Path
    neighbours: int
    """How many of them share this machine."""
    forward: Callable[[RunOutcome], None]
    """Takes each outcome to the Evaluation that writes the results."""


class Evaluation:
    """One pass over a suite. Runs may be added until it is closed, all under one ceiling.

    Call `prepare`, `start` runs and wait for their `futures`, then `close` it and ask for the
    `document`. Nothing but the runs themselves is written until `publish`. `outputs` are further
    files that the caller writes, such as JUnit's.
    """

    def __init__(
        self, suite: Suite, *, outputs: Iterable[Path] = (), shared: SharedPass | None = None
    ) -> None:
        self.suite = suite
        self.pass_id = shared.pass_id if shared else uuid.uuid4().hex
        self.output = OutputPaths(suite, shared.folder if shared else None)
        self.ledger = Ledger(self.output.folder)
        self.futures: dict[RunId, Future[RunOutcome]] = {}
        self.runner: Runner | None = None
        self.concurrency = 1
        self._cases = {planned.key: planned for planned in suite.loaded}
        self._outputs = list(outputs)
        self._shared = shared
        self._started = time.monotonic()
        self._unstartable = 0
        self._is_closed = False

    @property
    def progress(self) -> Progress:
        progress = self.runner.progress if self.runner else Progress(0, 0, 0, 0)
        done = progress.done + self._unstartable
        return replace(progress, done=done, total=len(self.futures))

    def prepare(self, plans: Sequence[RunPlan]) -> None:
        """Raises UsageError, before anything is spent, for whatever would stop these runs."""
        startable = [plan for plan in plans if not self._setup_error(plan)]
        try:
            if startable:
                self._open_runner().expect(startable)
                self.concurrency = self._open_runner().concurrency
            self.open_results()
        except UsageError:
            self.close()
            raise

    def open_results(self) -> None:
        """Raises UsageError if the results cannot be written."""
        if not self._shared:
            self.output.open()
        if self.runner and self.runner.store:
            self.output.open_store()

    def start(self, plans: Sequence[RunPlan]) -> None:
        """Starts those of these runs that have not been started, and returns at once."""
        startable = []
        for plan in plans:
            if plan.id in self.futures:
                continue
            error = self._setup_error(plan)
            if error:
                self._settle(unstartable_outcome(plan.id, plan.arm.model, error))
            elif self._is_closed:
                self._settle(stopped_outcome(plan.id))
            else:
                startable.append(plan)
        if startable:
            logger.debug("starting %d runs", len(startable))
            self.futures |= self._open_runner().submit(startable, self.record)

    def withdraw(self, run_id: RunId) -> None:
        """Stops a run that nobody waits for any more."""
        if self.runner:
            self.runner.withdraw(run_id)

    def record(self, outcome: RunOutcome) -> RunOutcome:
        """Saves an outcome, and returns what is kept of it. Raises OSError if it cannot."""
        if outcome.result and (outcome.trace or outcome.result.id):
            outcome.result.trace_file = trace_file(outcome.id)
        if self._shared:
            self._shared.forward(outcome)
        else:
            self.ledger.add(outcome)
        return outcome.without_bulk()

    def close(self) -> None:
        """Ends whatever still runs, and returns once its processes and folders are gone."""
        self._is_closed = True
        if self.runner:
            self.runner.close()

    def document(
        self,
        cases: Sequence[PlannedCase | BrokenCase] | None = None,
        *,
        ending: Ending = "finished",
        selection: Json | None = None,
    ) -> Document:
        """The result so far, of the whole suite or of these cases."""
        suite = self.suite
        cases = suite.cases if cases is None else cases
        loaded = [case for case in cases if isinstance(case, PlannedCase)]
        outcomes = list(self.ledger.outcomes.values())
        by_case = self.ledger.by_case()
        document = Document(
            claude_version=max((outcome.claude_version for outcome in outcomes), default=""),
            started_at=self.output.started_at,
            duration_seconds=round(time.monotonic() - self._started),
            cost_usd=total_cost(outcome.spent for outcome in outcomes),
            partial_reason=self._partial_reason(ending),
            stopped_at_failure=True if ending == "stopped at failure" else None,
            suite=suite_info(suite, loaded, self.concurrency, selection),
            cases=[case_result(suite, case, by_case[suite.key(case)]) for case in cases],
            plugineval_version=__version__,
            engine=suite.engine.name,
            replay=suite.settings.replay or None,
            warnings=self._warnings(),
        )
        return conclude(document)

    def publish(self, document: Document) -> None:
        """Writes recordings, the document and its reports, and keeps the store within its limit.

        Raises UsageError if the document or a report cannot be written.
        """
        try:
            for warning in self._tidy():
                document.warnings.append(scrub(warning))
        except OSError as error:
            document.warnings.append(scrub(f"cannot write {error.filename}: {error.strerror}"))
        output = self.output
        environ = self.suite.settings.environ
        publish(document, output.folder, environ, report=output.report, copy=output.copy)

    def _open_runner(self) -> Runner:
        if not self.runner:
            self.runner = Runner(
                replace(self.suite.settings, store=self.output.store_folder),
                hidden=[*self.suite.hidden, *self.output.private],
                outputs=[*self.output.files, *self._outputs],
                pass_id=self.pass_id,
                neighbours=self._shared.neighbours if self._shared else 1,
            )
            if self._shared:  # it may be taking over from one that crashed
                self.runner.recover_runs()
        return self.runner

    def _setup_error(self, plan: RunPlan) -> str | None:
        return self._cases[plan.task.name].case.setup_error

    def _settle(self, outcome: RunOutcome) -> None:
        """For a run that is not handed to the Runner."""
        self.futures[outcome.id] = Future()
        self.futures[outcome.id].set_result(self.record(outcome))
        self._unstartable += 1

    def _partial_reason(self, ending: Ending) -> PartialReason | None:
        if ending != "finished" or self.ledger.write_error:
            return "interrupted"
        reasons = {outcome.partial_reason for outcome in self.ledger.outcomes.values()}
        ranked: list[PartialReason] = ["auth_failed", "cost_ceiling"]
        return next((reason for reason in ranked if reason in reasons), None)

    def _warnings(self) -> list[str]:
        outcomes = self.ledger.outcomes.values()
        warnings = list(self.suite.warnings)
        warnings += [warning for outcome in outcomes for warning in outcome.warnings]
        for outcome in outcomes:
            if outcome.result and outcome.result.mocks:
                warnings += outcome.result.mocks["warnings"]
        return scrub(list(dict.fromkeys(warnings)))

    def _tidy(self) -> Iterator[str]:
        """Writes the recordings and prunes the store. Yields warnings."""
        settings = self.suite.settings
        mock_recordings: dict[str, Json] = {}
        for outcome in self.ledger.outcomes.values():
            mock_recordings |= outcome.mock_recordings
        if mock_recordings:
            write_recordings(self.output.folder, mock_recordings)
        if settings.record:
            for key, outcomes in self.ledger.by_case().items():
                warning = record(self._cases[key], outcomes, self.output)
                if warning:
                    yield warning
        if not settings.replay:
            Store(self.output.store_folder).prune(settings.store_max_mb * 1e6)
