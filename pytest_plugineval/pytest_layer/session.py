"""The plugin object of a pytest session that has eval cases, or tests that use `eval_agent`."""

import contextlib
import signal
import threading
from collections.abc import Generator, Sequence
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any

import pytest

from ..suite.discovery import find_target
from ..suite.suite import Suite, as_written
from ..text import printable
from . import compat, uses_fixture
from .collect import CaseCollector, load_suite, register_marks, specs_by_file
from .exiting import hasten_exit
from .functions import FunctionTests, suite_of_no_cases
from .items import RUN_SOURCE, EvalItem, ItemSpec, RunItem
from .selection import Selection
from .usage import as_usage_error

if TYPE_CHECKING:  # these load the runner, which collecting does not need
    from ..evaluation.evaluation import Evaluation
    from .prefetch import Prefetcher
    from .summary import SessionSummary
    from .xdist import Controller, Worker


class EvalSession:
    """Collects the selected cases, has their runs made, and has the result published.

    With no `selection`, it serves only test functions. `named` are the plugins that those may test.
    """

    def __init__(
        self, config: pytest.Config, selection: Selection | None, named: list[str]
    ) -> None:
        self.functions: FunctionTests | None = None
        self.evaluation: Evaluation | None = None
        self.summary: SessionSummary | None = None
        self.signal: int | None = None
        self._config = config
        self._selection = selection
        self._named = named
        self._suite: Suite | None = None
        self._files: dict[str, list[ItemSpec]] = {}
        self._tags: dict[str, Any] = {}
        self._prefetcher: Prefetcher | None = None
        self._controller: Controller | None = None
        self._worker: Worker | None = None
        self._is_ending = False
        self._users_markers = list(config.getini("markers"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.open(session)

    def open(self, session: pytest.Session) -> None:
        """Loads the suite, and takes over the signals."""
        config = self._config
        cleanup = contextlib.ExitStack()
        config.add_cleanup(cleanup.close)
        with as_usage_error():
            suite = load_suite(config, self._selection) if self._selection else None
            if not suite and self._named:
                self._selection = None
                suite = suite_of_no_cases(config, self._named)
            if not suite:
                return
            self._suite = suite
            cleanup.callback(hasten_exit, session)
            cleanup.callback(suite.close)
            if self._selection:
                self._files = specs_by_file(config, suite, self._selection)
            if self._named:
                targets = [find_target(name, suite.settings) for name in self._named]
                self.functions = FunctionTests(config, suite, targets, self._shared_evaluation)
                config.pluginmanager.register(self.functions)
        self._tags = register_marks(config, suite, self._users_markers)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier_handler = signal.signal(number, self._on_signal)
                cleanup.callback(signal.signal, number, earlier_handler)
        if compat.is_xdist_controller(config):
            self._become_controller(suite)
        elif compat.worker_input(config):
            from .xdist import channel_to_controller

            # Or the controller would wait for a worker that a signal stopped before it began.
            channel = channel_to_controller(config)
            if channel:
                cleanup.callback(channel.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        given = self._config.args
        if self._selection:
            args = self._selection.test_args
            option = self._config.option
            # Tests may need their conftest.py, and whoever names paths has chosen already.
            if self.functions and not (option.file_or_dir or option.noconftest):
                args = [*args, *self.functions.files_beside(args)]
            self._config.args = args
        try:
            return (yield)
        finally:
            self._config.args = given

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and report.passed:
            for nodeid, specs in self._files.items():
                path = as_written(specs[0].case).location.file
                report.result.append(
                    CaseCollector.from_parent(
                        collector, path=path, nodeid=nodeid, specs=specs, tags=self._tags
                    )
                )
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        # Even a test that -m then deselects shows that -k was not meant for a case.
        tests = [item for item in items if not isinstance(item, EvalItem)]
        yield
        cases = [item for item in items if isinstance(item, EvalItem)]
        may_yield = self._selection and self._selection.yields_to_tests and cases
        if may_yield and compat.fits_keyword_option(self._config, tests):
            self._config.hook.pytest_deselected(items=cases)
            items[:] = [item for item in items if not isinstance(item, EvalItem)]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        option = self._config.option
        has_errors = session.testsfailed and not option.continue_on_collection_errors
        if not self._suite or option.collectonly or option.setuponly or has_errors:
            return (yield)
        was_stopped = True
        try:
            if not self._controller:
                self._begin(session, self._suite)
            result = yield
            self._finish()
            was_stopped = False
            return result
        finally:
            self._is_ending = True
            self._end(session, was_stopped)
            self._is_ending = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, EvalItem) and self._worker:
            self._worker.attach(report)
        if not (isinstance(item, RunItem) and self._prefetcher) or report.when == "teardown":
            return report
        # An item's time is its run's, not its wait.
        report.duration = 0
        is_last = report.when == "call" or not report.passed
        if is_last and item.result:
            report.duration = item.result.seconds or 0
        elif is_last:
            self._prefetcher.pass_over(item.plans)
        if self._worker:
            self._worker.attach(report)
        return report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.summary or not self._selection or (self.functions and self.functions.has_tests):
            return
        if self._suite and not self._suite.cases:
            for line in (*self._suite.warnings, self._suite.why_empty):
                terminalreporter.write_line(f"plugineval: {printable(line)}", yellow=True)

    @cached_property
    def _specs(self) -> dict[str, ItemSpec]:
        """By node id."""
        files = self._files.items()
        return {f"{file}::{spec.name}": spec for file, specs in files for spec in specs}

    @property
    def _outputs(self) -> list[Path]:
        """What pytest itself writes."""
        junit = self._config.getoption("xmlpath", None)
        return [Path(junit).expanduser()] if junit else []

    @property
    def _hidden(self) -> list[Path]:
        return self.functions.private if self.functions else []

    def _shared_evaluation(self) -> "Evaluation":
        """For a test function. A session with no case may have none yet."""
        from ..evaluation.evaluation import Evaluation
        from .xdist import NOT_ON_EACH

        assert self._suite
        if self._worker and self._worker.repeats_others:
            pytest.fail(NOT_ON_EACH, pytrace=False)
        if not self.evaluation:
            self.evaluation = Evaluation(self._suite, outputs=self._outputs, hidden=self._hidden)
        return self.evaluation

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        """Only the first one interrupts, so that no other cuts short the writing of results."""
        if self.signal is None:
            self.signal = number
            if not self._is_ending:
                raise KeyboardInterrupt

    def _become_controller(self, suite: Suite) -> None:
        from ..evaluation.evaluation import Evaluation
        from .xdist import Controller

        self.evaluation = Evaluation(suite, outputs=self._outputs, hidden=self._hidden)
        self._controller = Controller(self._config, self.evaluation, self._specs, self._summarise)
        self._config.pluginmanager.register(self._controller)

    def _begin(self, session: pytest.Session, suite: Suite) -> None:
        """Gets ready to make runs. None starts until its first item is reached."""
        from ..evaluation.evaluation import Evaluation, may_be_empty
        from .prefetch import Prefetcher
        from .xdist import Worker

        ids = [item.nodeid for item in session.items if isinstance(item, EvalItem)]
        is_worker = compat.worker_input(self._config)
        if not (ids or may_be_empty(suite) or (is_worker and self.functions)):
            if self.functions and any(map(uses_fixture, session.items)):
                self._shared_evaluation()  # now, before a test can change the current directory
            return
        items = [item for item in session.items if isinstance(item, RunItem)]
        with as_usage_error():
            if is_worker:
                self._worker = Worker(session, suite, items, self._outputs, self._hidden)
                self.evaluation = self._worker.evaluation
                self._prefetcher = self._worker.prefetcher
            else:
                self.evaluation = Evaluation(suite, outputs=self._outputs, hidden=self._hidden)
                self._prefetcher = Prefetcher(self._config, self.evaluation, items)
                self.evaluation.prepare(self._prefetcher.plans)
                self._summarise(ids)
                self._prefetcher.announce()
        self._config.stash[RUN_SOURCE] = self._prefetcher

    def _summarise(self, ids: Sequence[str]) -> None:
        """Arranges for the pass over these items to be published at the end."""
        from .summary import SessionSummary

        assert self.evaluation
        selected = {nodeid: self._specs[nodeid] for nodeid in ids if nodeid in self._specs}
        self.summary = SessionSummary(self._config, self.evaluation, selected)
        self._config.pluginmanager.register(self.summary)
        if self._controller:
            from .prefetch import announce_gate
            from .progress import Display

            announce_gate(Display(self._config), self.evaluation)

    def _finish(self) -> None:
        """Makes the runs that have no item: further ones that none waited for, and the gate's."""
        from .progress import Display

        evaluation = self.evaluation
        if not evaluation:
            return
        if self._controller:
            self._controller.stop()
        with Display(self._config).waiting() as show:

            def meanwhile() -> None:
                show(evaluation.progress)

            evaluation.wait_for_all(meanwhile)
            if self.summary:
                evaluation.confirm(self.summary.wanted_cases(), meanwhile)

    def _end(self, session: pytest.Session, was_stopped: bool) -> None:
        if self.functions:
            self.functions.close()
        if self._worker:
            self._worker.stop()
        if self._controller:
            self._controller.stop()
        if self.evaluation:
            self.evaluation.close()
            if self.evaluation.function_cases and not self.summary:
                self._summarise([])
        if self.summary:
            interrupted = bool(self.signal) or (was_stopped and not session.shouldfail)
            self.summary.write(session, interrupted=interrupted)
