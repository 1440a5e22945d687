"""The end of a pytest session: the document, the suite-level entry, the table, the exit code."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pytest

from ..errors import UsageError
from ..evaluation.evaluation import Ending, Evaluation
from ..reports.wording import gate_title, why_partial
from ..results.contrast import WITH_WITHOUT
from ..results.document import DOCUMENT_NAME, Document
from ..runner.plan import RunPlan
from ..suite.planned import PlannedCase
from ..text import Json, printable
from . import compat
from .entries import report_added_runs, report_entry
from .items import ItemSpec

SUITE_ID = "plugineval::suite"
_SELECTING_OPTIONS = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "lf": "--lf"}


class SessionSummary:
    """A pytest plugin that publishes the pass. `selected` has the items to be run, by node id."""

    def __init__(
        self, config: pytest.Config, evaluation: Evaluation, selected: Mapping[str, ItemSpec]
    ) -> None:
        self.document: Document | None = None
        self._config = config
        self._evaluation = evaluation
        self._selected = selected
        self._write_error: str | None = None
        self._passed_over: set[str] = set()  # items that ended without asking for a run
        self._counted: set[str] = set()  # items whose runs decided another item's outcome

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        spec = self._selected.get(report.nodeid)
        if not spec:
            return
        if report.when == "teardown" and "case" not in dict(report.user_properties):
            self._passed_over.add(report.nodeid)
        if report.when == "call" and not report.passed and spec.plan:
            self._note_verdict(spec.plan)

    def wanted_cases(self) -> list[PlannedCase]:
        """The cases that had an item that asked for its run."""
        cases = (spec.case for spec in self._settle_items())
        return list(dict.fromkeys(case for case in cases if isinstance(case, PlannedCase)))

    def write(self, session: pytest.Session, *, interrupted: bool) -> None:
        """Publishes the document, and adds a failing entry if the suite as a whole fell short."""
        evaluation = self._evaluation
        wanted = self._settle_items()
        ending: Ending = "finished"
        if interrupted or not all(self._has_ended(spec) for spec in wanted):
            is_maxfail = session.shouldfail and not interrupted
            ending = "stopped at failure" if is_maxfail else "interrupted"
        keys = {spec.key for spec in wanted}
        cases = [case for case in evaluation.suite.cases if evaluation.suite.key(case) in keys]
        document = evaluation.document(cases, ending=ending, selection=self._selection())
        self.document = document
        self._write_error = evaluation.ledger.write_error
        try:
            evaluation.publish(document)
        except UsageError as error:
            self._write_error = str(error)

        problems = [self._write_error] if self._write_error else []
        if document.outcome in ("partial", "interrupted"):
            problems.append(why_partial(document))
        failed_gates = [gate for gate in document.gates or [] if not gate.passed]
        problems += [f"{gate_title(gate)}: {gate.explanation}" for gate in failed_gates]
        report_added_runs(session, self._selected, evaluation.ledger)
        if problems:
            self._fail_suite(session, "\n".join(problems))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        codes = pytest.ExitCode
        if not self.document or session.exitstatus in (codes.INTERNAL_ERROR, codes.USAGE_ERROR):
            return
        if self.document.outcome in ("partial", "interrupted"):
            session.exitstatus = codes.INTERRUPTED
        elif session.exitstatus == codes.NO_TESTS_COLLECTED:
            session.exitstatus = codes.OK  # a shard may be empty

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        from ..reports import terminal

        if not self.document:
            return
        writer = self._config.get_terminal_writer()
        table = terminal.summary(self.document, width=writer.fullwidth, color=writer.hasmarkup)
        terminalreporter.write_sep("=", "plugin eval")
        terminalreporter.write_line(table.rstrip())
        if self._write_error:
            terminalreporter.write_line(printable(self._write_error), red=True)
            return
        output = self._evaluation.output
        terminalreporter.write_line(printable(f"Report: {output.report}"))
        terminalreporter.write_line(printable(f"Result: {output.folder / DOCUMENT_NAME}"))
        runs = [run for case in self.document.cases for run in case.all_runs]
        for kept in {os.path.dirname(run.kept_temp) for run in runs if run.kept_temp}:
            terminalreporter.write_line(printable(f"Temporary folders: {kept}"))

    def _note_verdict(self, plan: RunPlan) -> None:
        """A run that fell short was judged by its whole arm, as that stood at the time."""
        if plan.arm.side == WITH_WITHOUT.candidate:
            arm = self._items_by_arm[plan.task.name, plan.arm.name]
            self._counted.update(nodeid for nodeid in arm if nodeid not in self._passed_over)

    @cached_property
    def _items_by_arm(self) -> dict[tuple[str, str], list[str]]:
        by_arm = defaultdict(list)
        for nodeid, spec in self._selected.items():
            if spec.plan:
                by_arm[spec.key, spec.plan.arm.name].append(nodeid)
        return by_arm

    def _settle_items(self) -> list[ItemSpec]:
        """The items that wanted a run. That of a skipped one was paid for, but does not count.

        One that had decided another item's outcome by then stays, so that the document agrees
        with the exit code.
        """
        wanted = []
        for nodeid, spec in self._selected.items():
            if nodeid not in self._passed_over:
                wanted.append(spec)
            elif spec.plan and nodeid not in self._counted:
                self._evaluation.ledger.disregard(spec.plan.id)
        return wanted

    def _has_ended(self, spec: ItemSpec) -> bool:
        if not spec.plan:
            return True
        outcome = self._evaluation.ledger.outcomes.get(spec.plan.id)
        return bool(outcome and (outcome.result or outcome.partial_reason))

    def _selection(self) -> Json:
        found = {
            spelling: self._config.getoption(name, None)
            for name, spelling in _SELECTING_OPTIONS.items()
        }
        targets = self._evaluation.suite.targets
        found["paths"] = [str(target.only) for target in targets if target.only]
        return {spelling: value for spelling, value in found.items() if value}

    def _fail_suite(self, session: pytest.Session, message: str) -> None:
        location = ("plugineval", None, "suite")
        failure = pytest.TestReport(SUITE_ID, location, {}, "failed", printable(message), "call")
        report_entry(session, failure)
        # It never passes, so it would stay among the failures, and --lf would rerun everything.
        compat.last_failed(self._config).pop(compat.last_failed_key(failure), None)
