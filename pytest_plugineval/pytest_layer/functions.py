"""Test functions that use `eval_agent`: which of them run, and how each one's end is reported."""

import contextlib
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from concurrent.futures import wait as wait_for_futures
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..files import inside, real
from ..suite.arms import model_contrasts
from ..suite.discovery import SuiteTarget
from ..suite.filters import CaseFilter
from ..suite.functions import FunctionPlanner, OtherPlugin, replies_folder
from ..suite.suite import Suite
from ..text import cut_middle, printable, scrub
from . import FIXTURE, compat, uses_fixture
from .collect import MARK
from .function_files import function_files
from .ini import read_settings

if TYPE_CHECKING:  # these load the runner, which collecting does not need
    from ..evaluation.evaluation import Evaluation
    from ..evaluation.functions import FunctionEnding
    from .agent import EvalAgent
    from .progress import Display

POLL_SECONDS = 0.05


def suite_of_no_cases(config: pytest.Config, named: list[str]) -> Suite:
    """For a pass of test functions alone, in which a gate would have nothing to compare."""
    settings = replace(
        read_settings(config), against=None, changed=None, min_delta=None, no_regression=False
    )
    return Suite(named, settings, loads_cases=False)


class FunctionTests:
    """A pytest plugin. `targets` are those that were named, and `evaluation` gives the pass."""

    def __init__(
        self,
        config: pytest.Config,
        suite: Suite,
        targets: Sequence[SuiteTarget],
        evaluation: Callable[[], "Evaluation"],
    ) -> None:
        self._config = config
        self._suite = suite
        self._targets = targets
        self._evaluation = evaluation
        self._added: set[Path] = set()  # files that are collected only for their eval tests
        self._collected: set[Path] = set()
        self._attempts: Counter[str] = Counter()
        self._agent: EvalAgent | None = None
        self._ending: FunctionEnding | None = None
        self._is_error_reported = False

    @property
    def private(self) -> list[Path]:
        """What would tell an agent how it is tested."""
        files = sorted({*self._own_files, *self._collected})
        return [*files, *map(replies_folder, files)]

    @property
    def has_tests(self) -> bool:
        return bool(self._collected or self._own_files)

    def files_beside(self, args: Sequence[str]) -> list[str]:
        """The plugins' own files of test functions that pytest would not find from `args`."""
        here = self._config.invocation_params.dir
        covered = [real(here / arg) for arg in args]
        files = [path for path in self._own_files if not any(inside(path, up) for up in covered)]
        self._added = set(files)
        return list(map(str, files))

    def parametrize(self, metafunc: pytest.Metafunc) -> None:
        """With several models, a test runs once on each."""
        if self._model_ids:
            indices = range(len(self._model_ids))
            metafunc.parametrize(FIXTURE, indices, indirect=True, ids=self._model_ids)

    @contextlib.contextmanager
    def agent_for(self, request: pytest.FixtureRequest) -> Iterator["EvalAgent"]:
        """The fixture's value, from a test's setup to its teardown."""
        from .agent import EvalAgent, FunctionIdentity

        item = request.node
        if self._config.option.setuponly:  # another fixture might call it
            compat.skip_at_item("--setup-only starts no run")
        try:
            location = self._planner.location_of(real(item.path))
        except OtherPlugin as reason:
            compat.skip_at_item(printable(str(reason)))
        root = self._suite.root
        top = root if inside(location.file, root) else real(self._config.rootpath)
        self._attempts[item.nodeid] += 1
        test = FunctionIdentity(
            location,
            folder=os.path.relpath(location.folder, top),
            name=self._name_of(item),
            model=getattr(request, "param", 0) if self._model_ids else 0,
            attempt=self._attempts[item.nodeid],
        )
        self._ending = None
        self._is_error_reported = False
        self._agent = EvalAgent(test, self._evaluation(), self._planner, self._wait)
        try:
            yield self._agent
        finally:
            self.close()

    def close(self) -> None:
        """Ends the test that is running, if any. An interrupted pass cannot wait for teardown."""
        if self._agent:
            self._agent.close(self._ending or self._undecided("it was interrupted"))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        unwanted = set()
        for item in items:
            if uses_fixture(item):
                self._collected.add(real(item.path))
                if not self._is_wanted(item):
                    unwanted.add(item)
                item.add_marker(MARK)
            elif self._added and real(item.path) in self._added:
                unwanted.add(item)
        if unwanted:
            self._config.hook.pytest_deselected(items=[each for each in items if each in unwanted])
            items[:] = [item for item in items if item not in unwanted]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        agent = self._agent
        if not agent:
            return report
        if report.when == "teardown":
            self._agent = None
        if agent.error and not self._is_error_reported:
            self._is_error_reported = True
            self._ending = self._ending or self._undecided(agent.error)
            _make_error(report, agent.error)
        elif report.when != "teardown" and not (report.when == "setup" and report.passed):
            # With subtests there are several reports, of which the first to fall short decides.
            if not self._ending or self._ending.kind == "passed":
                self._ending = self._ending_of(report, call)
            description = agent.describe() if report.failed else None
            if description and hasattr(report.longrepr, "addsection"):
                report.longrepr.addsection(FIXTURE, description)  # type: ignore[union-attr]
        return report

    @cached_property
    def _planner(self) -> FunctionPlanner:
        return FunctionPlanner(self._suite.settings, self._targets)

    @cached_property
    def _own_files(self) -> list[Path]:
        found = (path for target in self._targets for path in function_files(self._config, target))
        return list(dict.fromkeys(map(real, found)))

    @cached_property
    def _model_ids(self) -> list[str]:
        """Empty with one model."""
        contrasts = model_contrasts(self._suite.settings).values()
        ids = [f"model={contrast.candidate.partition('-')[2]}" for contrast in contrasts]
        return ids if len(ids) > 1 else []

    @cached_property
    def _display(self) -> "Display":
        from .progress import Display

        return Display(self._config)

    def _name_of(self, item: pytest.Item) -> str:
        """The same on every model, and with or without an xdist group."""
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        name = "::".join([*classes, item.name])
        for model in map(re.escape, self._model_ids):
            name = re.sub(rf"\[{model}\]$|(?<=\[){model}-|-{model}(?=[-\]])", "", name, count=1)
        return scrub(name)

    def _is_wanted(self, item: pytest.Item) -> bool:
        """By the options that choose among cases. A test's marks are its tags."""
        settings = self._suite.settings
        name = self._name_of(item)
        whole_name = f"{item.path.name}::{name}"
        if settings.shard:
            index, count = settings.shard
            if zlib.crc32(whole_name.encode()) % count != index - 1:
                return False
        marks = [mark.name for mark in item.iter_markers()]
        wanted = CaseFilter(settings.case, settings.tag, settings.exclude)
        return wanted.selects(marks, whole_name, name, getattr(item, "originalname", name))

    def _wait(self, futures: Sequence[Future[Any]]) -> None:
        from ..runner.runner import Progress

        with self._display.waiting() as show:
            while True:
                pending = wait_for_futures(futures, POLL_SECONDS).not_done
                if not pending:
                    return
                whole = self._evaluation().progress
                done = len(futures) - len(pending)
                show(Progress(done, len(futures), len(pending), whole.cost_usd, whole.trouble))

    def _undecided(self, reason: str) -> "FunctionEnding":
        from ..evaluation.functions import FunctionEnding

        return FunctionEnding("undecided", self._fit_for_results(reason), is_error=True)

    def _ending_of(
        self, report: pytest.TestReport, call: pytest.CallInfo[None]
    ) -> "FunctionEnding":
        from ..evaluation.functions import FunctionEnding

        error = call.excinfo
        if not error:
            return FunctionEnding("passed", "its assertions held", is_error=report.failed)
        explanation = self._fit_for_results(error.exconly(tryshort=True))
        if hasattr(report, "wasxfail"):
            return FunctionEnding("failed", explanation, is_expected=True)
        if report.skipped:
            return FunctionEnding("undecided", explanation)
        has_failed = error.errisinstance((AssertionError, pytest.fail.Exception))
        return FunctionEnding("failed" if has_failed else "broke", explanation)

    def _fit_for_results(self, text: str) -> str:
        from ..llm.credentials import secrets

        return cut_middle(scrub(text, secrets(self._suite.settings.environ)), 3000, 1000)


def _make_error(report: pytest.TestReport, reason: str) -> None:
    """Even if the test caught it, or is marked xfail. pytest calls a failure in setup an error."""
    report.outcome = "failed"
    report.longrepr = reason
    report.__dict__.pop("wasxfail", None)
    if report.when == "call":
        report.when = "setup"
