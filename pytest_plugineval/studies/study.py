"""What mutate, improve and calibrate share: a suite, one Runner under one ceiling, and a result."""

import concurrent.futures
import contextlib
import json
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

from .. import __version__
from ..clock import timestamp
from ..errors import Rejected, UsageError
from ..evaluation.evaluation import POLL_SECONDS
from ..evaluation.output import OutputPaths
from ..files import real, write_text
from ..llm.credentials import secrets
from ..processes.scratch import scratch_folder
from ..reports.wording import money
from ..results.document import PartialReason
from ..runner.budget import CeilingReached
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..runner.runner import Runner
from ..settings import Settings
from ..subject.plugin import Plugin
from ..suite.case import BrokenCase
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import plural, scrub
from . import costs, page
from .console import Console
from .result import StudyResult
from .variants import Edits, Original

T = TypeVar("T")


class Stopped(Exception):
    """No further run can be made. `outcomes` are those of the round that was cut short."""

    def __init__(self, reason: PartialReason, outcomes: Sequence[RunOutcome] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.outcomes = outcomes


class Study:
    """One invocation of a command. Do the work inside `until_stopped`, and then call `finish`.

    Nothing needs a key, or writes a file, before the first use of `runner`.
    """

    def __init__(self, command: str, target: str, settings: Settings) -> None:
        if len(settings.models) > 1:
            raise UsageError(f"{command} studies one model at a time; give --model just one")
        self.command = command
        self.settings = settings
        self.console = Console()
        self.stopped_by: PartialReason | None = None
        self._cleanup = contextlib.ExitStack()
        self.suite = Suite([target], settings)
        self._cleanup.callback(self.suite.close)
        self.warnings: list[str] = []
        self.output = self._output_paths()
        self._started = time.monotonic()
        self._counts = StudyResult()
        self._originals: dict[Plugin, Original] = {}
        self._runner: Runner | None = None
        self._signal = signal.SIGINT

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.console.clear()
        self._cleanup.close()

    @cached_property
    def cases(self) -> list[PlannedCase]:
        """The selected cases. Raises UsageError if there is none, or if one cannot run."""
        if not self.suite.cases:
            raise UsageError(self.suite.why_empty)
        errors = [
            case.error if isinstance(case, BrokenCase) else case.case.setup_error
            for case in self.suite.cases
        ]
        if any(errors):
            raise UsageError("\n".join(dict.fromkeys(filter(None, errors))))
        return self.suite.loaded

    @property
    def runner(self) -> Runner:
        """Raises UsageError if no run could work, or if its results could not be written."""
        if not self._runner:
            self._runner = Runner(
                replace(self.settings, store=self.output.store_folder),
                hidden=[*self.suite.hidden, *self.output.private],
                outputs=self._outputs,
            )
            self._cleanup.callback(self._runner.close)
            self.output.open()
            self.output.open_store()
        return self._runner

    def file(self, suffix: str) -> Path:
        """One of the study's own files: `.json`, `.html` or `.patch`."""
        return self.output.folder / f"{self.command}{suffix}"

    def say(self, text: str = "") -> None:
        """Prints a line, with control characters and keys taken out."""
        self.console.say(scrub(text, secrets(self.settings.environ)))

    def announce(self, runs: Mapping[PlannedCase, float], extra_usd: float = 0) -> None:
        """States the likely cost of about so many runs of each case, and the ceiling."""
        advisories = [advice for planned in runs for advice in planned.advisories]
        for note in dict.fromkeys([*self.suite.warnings, *advisories]):
            self.say(f"Note: {note}")
        estimate = costs.estimate(self.suite, runs)
        size = f"About {plural(round(sum(runs.values())), 'run')}"
        basis = "at a guess" if estimate.is_guess else "going by earlier results"
        usd = None if estimate.usd is None else estimate.usd + extra_usd
        self.announce_cost(size, usd, basis)

    def announce_cost(self, size: str, usd: float | None, basis: str = "at a guess") -> None:
        """The same for work of another kind, such as "90 judge calls"."""
        likely = "at an unknown price" if usd is None else f"likely {money(usd)} {basis}"
        stored = ", less what is stored" if self.settings.reuse else ""
        self.say(f"{size}: {likely}{stored}.")
        ceiling = self.settings.max_cost_usd
        if ceiling is not None:
            may_stop = ", which may be before the end" if usd and usd > ceiling else ""
            self.say(f"It stops at {money(ceiling)} (--max-cost-usd){may_stop}.")

    def changed(self, plugin: Plugin, edits: Edits) -> Plugin:
        """A copy of a plugin with these edits. If they broke it, it has a `problem`."""
        return self._original(plugin).changed(edits, self._new_folder())

    def run(self, plans: Sequence[RunPlan]) -> list[RunOutcome]:
        """Makes and grades runs concurrently, or takes them from the store. Raises Stopped."""
        futures = self.runner.submit(plans, self._count)
        # The Runner has just copied the originals. An edit from now on must reach neither arm.
        for plugin in self._plugins.intersection(p for plan in plans for p in plan.arm.plugins):
            self._original(plugin)
        outcomes = self.wait([futures[plan.id] for plan in plans])
        for outcome in outcomes:
            if outcome.partial_reason:
                raise Stopped(outcome.partial_reason, outcomes)
        return outcomes

    def wait(self, futures: Iterable[Future[T]]) -> list[T]:
        """Shows progress until all have ended."""
        awaited = list(futures)
        for future in awaited:
            while concurrent.futures.wait([future], POLL_SECONDS).not_done:
                self.console.show(self.runner.progress)
        return [future.result() for future in awaited]

    @contextlib.contextmanager
    def until_stopped(self) -> Iterator[None]:
        """Leaves the block quietly at the ceiling, a refused account, SIGINT or SIGTERM."""
        try:
            with self._terminating_as_interrupt():
                yield
        except Stopped as stop:
            self.stopped_by = stop.reason
        except CeilingReached:
            self.stopped_by = "cost_ceiling"
        except Rejected as error:
            self.stopped_by = "auth_failed"
            self.warnings.append(str(error))
        except KeyboardInterrupt:
            self.stopped_by = "interrupted"

    def finish(self, result: StudyResult, *, has_failed: bool = False, **context: Any) -> int:
        """Writes the JSON and the page, and returns the exit code. `context` is for the page."""
        if self._runner:
            self._runner.close()
            self.warnings += self.output.prune_store()
        self.output.open()
        self._complete(result)
        keys = secrets(self.settings.environ)
        text = json.dumps(scrub(result.model_dump(mode="json"), keys), indent=2) + "\n"
        for path in filter(None, [self.file(".json"), self.output.copy]):
            write_text(path, text)
        write_text(self.output.report, scrub(page.render(result, **context), keys))
        self._conclude(result)
        if self.stopped_by == "interrupted":
            return 128 + self._signal
        return 2 if self.stopped_by else int(has_failed)

    @property
    def _outputs(self) -> list[Path]:
        return [*self.output.files, *map(self.file, (".json", ".patch"))]

    def _output_paths(self) -> OutputPaths:
        stamp = timestamp().replace(":", "-").replace(".", "-")
        folder = self.settings.output_dir or self.suite.results / f"{self.command}-{stamp}"
        output = OutputPaths(self.suite, folder.absolute())
        if not self.settings.report:  # a pass may have left its report in the same folder
            output.report = output.folder / f"{self.command}.html"
        return output

    @cached_property
    def _scratch(self) -> Path:
        return real(self._cleanup.enter_context(scratch_folder()))

    @cached_property
    def _plugins(self) -> set[Plugin]:
        return set(self.suite.plugins)

    def _original(self, plugin: Plugin) -> Original:
        if plugin not in self._originals:
            hidden = [*self.suite.hidden, *map(real, self._outputs)]
            keys = secrets(self.settings.environ)
            self._originals[plugin] = Original(plugin, self._new_folder(), hidden, keys)
        return self._originals[plugin]

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch))

    def _count(self, outcome: RunOutcome) -> RunOutcome:
        self.warnings += [each for each in outcome.warnings if each not in self.warnings]
        run = outcome.result
        if run:
            self._counts.runs += 1
            self._counts.reused_runs += bool(run.reused)
            self._counts.lost_runs += bool(run.lost)
            if run.lost:
                self.warnings.append(f"a run was lost, and counts for nothing: {run.error}")
        return outcome

    def _complete(self, result: StudyResult) -> None:
        result.command = self.command
        result.plugineval_version = __version__
        result.started_at = self.output.started_at
        result.duration_seconds = round(time.monotonic() - self._started)
        result.cost_usd = self._runner.progress.cost_usd if self._runner else 0
        result.max_cost_usd = self.settings.max_cost_usd
        result.runs = self._counts.runs
        result.reused_runs = self._counts.reused_runs
        result.lost_runs = self._counts.lost_runs
        result.partial = self.stopped_by is not None
        result.partial_reason = self.stopped_by
        result.warnings = list(dict.fromkeys([*result.warnings, *self.warnings]))

    def _conclude(self, result: StudyResult) -> None:
        for warning in result.warnings:
            self.say(f"Warning: {warning}")
        if self.stopped_by:
            how = "the same command" if self.settings.reuse else "the command without --fresh"
            self.say(f"{page.WHY_STOPPED[self.stopped_by]} To go on from here, run {how}.")
        runs = f" on {plural(result.runs, 'run')}, {result.reused_runs} of them reused"
        self.say(f"Spent {money(result.cost_usd)}{runs if result.runs else ''}.")
        self.say(f"Page: {self.output.report}")

    @contextlib.contextmanager
    def _terminating_as_interrupt(self) -> Iterator[None]:
        def interrupt(*_: object) -> NoReturn:
            self._signal = signal.SIGTERM
            raise KeyboardInterrupt

        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                earlier = signal.signal(signal.SIGTERM, interrupt)
                stack.callback(signal.signal, signal.SIGTERM, earlier)
            yield
