"""The one wiring of a suite, a Runner and a document."""

import concurrent.futures
import contextlib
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
from ..results.document import Confirmation, Document, PartialReason
from ..results.scoring import total_cost
from ..runner.assemble import unstartable_outcome
from ..runner.budget import Spend
from ..runner.held import HeldRun
from ..runner.outcome import RunOutcome, stopped_outcome
from ..runner.plan import RunPlan
from ..runner.runner import Progress, Runner
from ..runs.agent_run import RunId
from ..suite.case import BrokenCase
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import Json, scrub
from .assemble import case_result, suite_info
from .commit import commit_of
from .confirm import Confirmer
from .functions import FunctionCase, add_subjects
from .further import FurtherRuns
from .ledger import Ledger
from .output import OutputPaths, trace_file
from .recording import record
from .shards import shard_digests

logger = logging.getLogger(__name__)

Ending = Literal["finished", "interrupted", "stopped at failure"]
POLL_SECONDS = 0.05


class SharedPass(NamedTuple):
    """What makes an Evaluation one of several that share a pass, as an xdist worker's does."""

    pass_id: str
    folder: Path
    neighbours: int
    """How many of them share this machine."""
    forward: Callable[[RunOutcome | FunctionCase], None]
    """Takes each outcome and test function's case to the Evaluation that writes the results."""
    on_spending: Callable[[Spend], None]
    """Tells the others where this one stands."""


class Evaluation:
    """One pass over a suite. Runs may be added until it is closed, all under one ceiling.

    Call `prepare`, `start` runs and wait for their `futures`, then `close` it and ask for the
    `document`. Nothing but the runs themselves is written until `publish`. `outputs` are further
    files that the caller writes, such as JUnit's, and `hidden` further ones that no agent may read.
    """

    def __init__(
        self,
        suite: Suite,
        *,
        outputs: Iterable[Path] = (),
        hidden: Iterable[Path] = (),
        shared: SharedPass | None = None,
    ) -> None:
        self.suite = suite
        self.pass_id = shared.pass_id if shared else uuid.uuid4().hex
        self.output = OutputPaths(suite, shared.folder if shared else None)
        self.ledger = Ledger(self.output.folder, suite.results)
        self.futures: dict[RunId, Future[RunOutcome]] = {}
        self.runner: Runner | None = None
        self.concurrency = 1
        self._cases = {planned.key: planned for planned in suite.loaded}
        self.function_cases: dict[tuple[str, str], FunctionCase] = {}  # by folder and name
        self._outputs = list(outputs)
        self._hidden = list(hidden)
        self._is_output_open = False
        self._is_store_open = False
        self._shared = shared
        self._started = time.monotonic()
        written = [suite.results, *self.output.files, *self._outputs]
        self._commit = None if shared else commit_of(suite.root, suite.settings.environ, written)
        # Both are taken now, since files may be edited while the pass goes on.
        is_shard = suite.settings.shard and not shared
        self._shard_digests = shard_digests(suite, written) if is_shard else {}
        self._unstartable = 0
        self._spent_elsewhere = Spend()
        self._next_report = time.monotonic() + POLL_SECONDS
        self._is_closed = False
        self._further = FurtherRuns(self.futures, self.start)
        self._confirmer: Confirmer | None = None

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
        if not (self._shared or self._is_output_open):
            self.output.open()
            self._is_output_open = True
        if self.runner and self.runner.store and not self._is_store_open:
            self.output.open_store()
            self._is_store_open = True

    def hold(self, plans: Sequence[RunPlan]) -> list[HeldRun]:
        """Starts a test function's runs, which it must `record` and release. Raises UsageError."""
        runner = self._open_runner()
        self.open_results()
        if self._is_closed:
            runner.close()
        held = runner.hold(plans)
        self.concurrency = max(self.concurrency, runner.concurrency)
        return held

    def add_function_case(self, case: FunctionCase) -> None:
        """Call it before recording the case's runs. A later attempt replaces an earlier one."""
        if self._shared:
            self._shared.forward(case)
            return
        with contextlib.suppress(UsageError):  # saving its first run will say so
            self.open_results()
        name = (case.case.dir, case.case.name)
        earlier = self.function_cases.get(name)
        if earlier and earlier.key == case.key:  # the same test on another model
            case.models += earlier.models
            case.has_failed |= earlier.has_failed
        self.function_cases[name] = case

    def start(self, plans: Sequence[RunPlan]) -> None:
        """Starts those of these runs that have not been started, and returns at once."""
        startable = []
        for plan in plans:
            if plan.id in self.futures:
                continue
            self._further.watch(self._cases[plan.task.name], plan)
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

    def wait(self, ids: Iterable[RunId], meanwhile: Callable[[], None]) -> list[RunOutcome]:
        """The outcomes of runs that have been started. Calls `meanwhile` now and then till then."""
        futures = [self.futures[run_id] for run_id in ids]
        for future in futures:
            while not future.done():
                has_ended = not concurrent.futures.wait([future], POLL_SECONDS).not_done
                self._further.advance()
                if not has_ended or time.monotonic() > self._next_report:
                    self._next_report = time.monotonic() + POLL_SECONDS
                    meanwhile()
        return [future.result() for future in futures]

    def wait_for_further(self, plan: RunPlan, meanwhile: Callable[[], None]) -> list[RunOutcome]:
        """The runs that are added to this run's arm, once it will get no more."""
        planned = self._cases[plan.task.name]
        arm = plan.arm.name
        started = [each.id for each in planned.plans_in(arm) if each.id in self.futures]
        while True:
            added = self._further.added_to(planned.key, arm, planned.runs)
            outcomes = self.wait([*started, *added], meanwhile)
            if not self._further.is_open(planned.key, arm):
                return outcomes[len(started) :]
            self._further.advance()

    def wait_for_all(self, meanwhile: Callable[[], None]) -> None:
        """Until every run has ended, and no arm will get another."""
        self.wait(list(self.futures), meanwhile)
        while not self._further.is_finished:
            self._further.advance()
            self.wait(list(self.futures), meanwhile)

    def confirm(self, cases: Sequence[PlannedCase], meanwhile: Callable[[], None]) -> None:
        """Under the no-regression gate, tests the suspects among these cases on fresh runs."""

        def make_runs(plans: Sequence[RunPlan]) -> list[RunOutcome]:
            self.start(plans)
            return self.wait([plan.id for plan in plans], meanwhile)

        if not self.is_gated:
            return
        self._confirmer = Confirmer(cases, self.ledger, self.suite.settings)
        try:
            self._confirmer.confirm(make_runs)
        except UsageError as error:  # as for a controller whose workers have the credentials
            self._confirmer.ran_out_of = "usable runs"
            self.suite.warnings.append(f"the gate could make no run: {error}")

    @property
    def is_gated(self) -> bool:
        """Whether the no-regression gate may add runs. A replay has none to add."""
        return self.suite.settings.no_regression and not self.suite.settings.replay

    def spent_elsewhere(self, others: Spend) -> None:
        """Counts what the Evaluations that share this pass have spent against the ceiling."""
        self._spent_elsewhere = others
        if self.runner:
            self.runner.hear_of_spending(others)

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
            commit=self._commit,
            replay=suite.settings.replay or None,
            warnings=self._warnings(),
            confirmations=self._confirmations(loaded),
        )
        if document.suite.shard:
            document.suite.shard.digests = self._shard_digests
        functions = [self.function_cases[name] for name in sorted(self.function_cases)]
        document.cases += [each.result(by_case[each.key], suite.settings) for each in functions]
        add_subjects(document.suite, functions)
        conclude(document)
        if document.outcome == "passed" and any(each.has_failed for each in functions):
            document.outcome = "failed"
        return document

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
                hidden=[*self.suite.hidden, *self._hidden, *self.output.private],
                outputs=[*self.output.files, *self._outputs],
                pass_id=self.pass_id,
                neighbours=self._shared.neighbours if self._shared else 1,
            )
            self.runner.hear_of_spending(self._spent_elsewhere)
            if self._shared:  # it may be taking over from one that crashed
                self.runner.recover_runs()
                self.runner.budget.on_change = self._shared.on_spending
        return self.runner

    def _setup_error(self, plan: RunPlan) -> str | None:
        return self._cases[plan.task.name].case.setup_error

    def _settle(self, outcome: RunOutcome) -> None:
        """For a run that is not handed to the Runner."""
        self.futures[outcome.id] = Future()
        self.futures[outcome.id].set_result(self.record(outcome))
        self._unstartable += 1

    def _confirmations(self, cases: Sequence[PlannedCase]) -> list[Confirmation] | None:
        if not self.is_gated:
            return None
        # A pass that was stopped before its gate began leaves every suspect in doubt.
        confirmer = self._confirmer or Confirmer(cases, self.ledger, self.suite.settings)
        return confirmer.confirmations()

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
            by_case = self.ledger.by_case()
            for key, planned in self._cases.items():
                warning = record(planned, by_case[key], self.output)
                if warning:
                    yield warning
        if not settings.replay:
            yield from self.output.prune_store()


def may_be_empty(suite: Suite) -> bool:
    """Whether having no case to run is a result: in a shard, or when nothing has changed."""
    return suite.is_shard or bool(suite.unchanged)
