"""Entries in pytest's reports that are no items, since nobody knew of them at collection."""

from collections.abc import Mapping

import pytest

from ..evaluation.ledger import Ledger
from ..results.document import RunResult
from ..runner.outcome import RunOutcome
from ..suite.planned import PlannedCase
from ..text import printable
from .items import ItemSpec, run_properties


def report_entry(session: pytest.Session, call: pytest.TestReport) -> None:
    """Reports a test that was never collected, as if it had just run."""
    hook = session.config.hook
    teardown = pytest.TestReport(
        call.nodeid,
        call.location,
        {},
        "passed",
        None,
        "teardown",
        user_properties=call.user_properties,
    )
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=call.nodeid, location=call.location)
    hook.pytest_runtest_logreport(report=call)
    hook.pytest_runtest_logreport(report=teardown)
    hook.pytest_runtest_logfinish(nodeid=call.nodeid, location=call.location)


def report_added_runs(
    session: pytest.Session, selected: Mapping[str, ItemSpec], ledger: Ledger
) -> None:
    """An entry for each run that the gate or `--eval-confirm` added. None of them fails."""
    cases = {spec.key: (nodeid.partition("::")[0], spec) for nodeid, spec in selected.items()}
    for key, outcomes in ledger.by_case().items():
        if key not in cases:
            continue
        file, spec = cases[key]
        planned = spec.case
        if not isinstance(planned, PlannedCase):
            continue
        # A probe's item stands for the run that settles its split.
        last_with_item = planned.most_runs if planned.case.is_probe else planned.runs
        for outcome in outcomes:
            if outcome.result and outcome.id.number > last_with_item:
                report_entry(session, _report(file, planned, outcome, outcome.result))


def _report(
    file: str, planned: PlannedCase, outcome: RunOutcome, result: RunResult
) -> pytest.TestReport:
    purpose = "confirming" if outcome.id.number > planned.most_runs else "further"
    case_name = " ".join(printable(planned.case.name).replace("::", ":").split())
    name = f"{case_name}[{outcome.id.label}]"
    properties = run_properties(planned, outcome, result)
    report = pytest.TestReport(
        f"{file}::{name}",
        (file, 0, name),
        {},
        "passed",
        None,
        "call",
        duration=result.seconds or 0,
        user_properties=[*properties, ("added", purpose)],
    )
    if not result.is_sample:
        report.outcome = "skipped"
        report.longrepr = (file, 1, printable(f"a {purpose} run was lost: {result.error}"))
    elif not result.passed:
        report.outcome = "skipped"
        report.wasxfail = f"a {purpose} run, which scored {result.score:.2f}"
    return report
