"""pytest-xdist: whole cases in fixed groups on the workers, one document on the controller.

A worker is shown its items one or two at a time, which would leave nothing to run concurrently. So
both sides work out the same groups, and a worker starts a whole group on meeting its first item.

Outcomes travel in the items' reports. A channel to each worker carries the rest: what each has
spent, so that all share one ceiling, the order to stop, and a worker's last outcomes.
"""

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..evaluation.evaluation import Evaluation, SharedPass, may_be_empty
from ..evaluation.functions import FunctionCase
from ..runner.budget import Spend, sum_of_spends
from ..runner.outcome import RunOutcome
from ..suite.suite import Suite
from ..text import Json
from . import compat
from .items import ItemSpec, RunItem
from .prefetch import Prefetcher
from .usage import as_usage_error

STOP_SECONDS = 15
NOT_ON_EACH = "--dist each would pay for every run on every worker"
_INPUT = "plugineval"
_OUTCOMES = "plugineval_outcomes"


def deal(keys: Iterable[str], workers: int) -> dict[str, int]:
    """The group of each case."""
    return {key: index % workers for index, key in enumerate(sorted(set(keys)))}


def channel_to_controller(config: pytest.Config) -> Any:
    """A worker's end of the channel; None in any other process."""
    return (compat.worker_input(config) or {}).get(_INPUT, {}).get("channel")


class Worker:
    """Makes the runs of one xdist worker, and sends their outcomes to the controller."""

    def __init__(
        self,
        session: pytest.Session,
        suite: Suite,
        items: Sequence[RunItem],
        outputs: list[Path],
        hidden: list[Path],
    ) -> None:
        given = (compat.worker_input(session.config) or {})[_INPUT]
        self._session = session
        self._channel = given["channel"]
        self._unsent: list[str] = []
        self._lock = threading.Lock()
        groups = deal((item.spec.key for item in items), given["workers"])
        self.repeats_others: bool = given["each"]
        """Whether every worker is given every test."""
        shared = SharedPass(
            given["pass"],
            Path(given["folder"]),
            given["neighbours"],
            self._keep,
            self._tell_of_spending,
        )
        self.evaluation = Evaluation(suite, outputs=outputs, hidden=hidden, shared=shared)
        self.prefetcher = Prefetcher(session.config, self.evaluation, items, groups)
        self.evaluation.prepare(self.prefetcher.plans)
        self._channel.setcallback(self._on_message, endmarker=None)

    def attach(self, report: pytest.TestReport) -> None:
        """Each report carries every run that has ended since the last, whosever it is."""
        setattr(report, _OUTCOMES, self._take())

    def stop(self) -> None:
        """Runs that ended with no report left to carry them go over the channel."""
        self.evaluation.close()
        with contextlib.suppress(OSError):
            self._channel.send({"outcomes": self._take()})

    def _on_message(self, message: list[float] | str | None) -> None:
        """What the other workers have spent. Anything else means stop."""
        if not isinstance(message, list):
            self._session.shouldstop = self._session.shouldstop or "the controller stopped"
            self.stop()
        else:
            self.evaluation.spent_elsewhere(Spend(*message))

    def _tell_of_spending(self, spend: Spend) -> None:
        with contextlib.suppress(OSError):
            self._channel.send({"spend": list(spend)})

    def _keep(self, news: RunOutcome | FunctionCase) -> None:
        kind = "outcome" if isinstance(news, RunOutcome) else "case"
        with self._lock:
            self._unsent.append(json.dumps({kind: news.model_dump()}))

    def _take(self) -> list[str]:
        with self._lock:
            taken = self._unsent
            self._unsent = []
        return taken


class Controller:
    """A pytest plugin that deals the cases to xdist's workers, and gathers their outcomes.

    `specs` has every item by node id. `on_collected` is told the ids of those that will be run.
    """

    def __init__(
        self,
        config: pytest.Config,
        evaluation: Evaluation,
        specs: Mapping[str, ItemSpec],
        on_collected: Callable[[Sequence[str]], None],
    ) -> None:
        self._config = config
        self._evaluation = evaluation
        self._specs = specs
        self._on_collected = on_collected
        self._has_begun = False
        self._has_spending = False
        self._workers = 0
        self._is_local = True
        self._groups: dict[str, int] = {}
        self._channels: list[tuple[Any, threading.Event]] = []
        self._spends: dict[Any, Spend] = {}  # by channel
        self._spends_lock = threading.Lock()

    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._workers = len(specs)
        self._is_local = all(spec.popen for spec in specs)

    def pytest_configure_node(self, node: Any) -> None:
        channel = node.gateway.newchannel()
        answered = threading.Event()

        def on_message(message: Json | None) -> None:
            if message and "spend" in message:
                self._has_spending = True
                self._share_spending(channel, Spend(*message["spend"]))
                return
            # It has ended or crashed, so nothing of its is in flight any more.
            self._share_spending(channel, Spend(self._spends[channel].spent))
            self._record(message["outcomes"] if message else [])
            answered.set()

        self._channels.append((channel, answered))
        self._share_spending(channel, Spend())  # one that replaces a crashed one starts late
        channel.setcallback(on_message, endmarker=None)
        node.workerinput[_INPUT] = {
            "channel": channel,
            "folder": str(self._evaluation.output.folder),
            "pass": self._evaluation.pass_id,
            "workers": self._workers,
            "each": self._config.getoption("dist") == "each",
            "neighbours": self._workers if self._is_local else 1,
        }

    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        specs = [self._specs[nodeid] for nodeid in ids if nodeid in self._specs]
        evaluation = self._evaluation
        if self._has_begun or not (specs or may_be_empty(evaluation.suite)):
            return
        if self._config.getoption("dist") == "each":
            raise pytest.UsageError(NOT_ON_EACH)
        plans = [spec.plan for spec in specs if spec.plan]
        self._groups = deal((plan.task.name for plan in plans), self._workers)
        with as_usage_error():
            # Workers on other machines have credentials of their own.
            evaluation.prepare(plans if self._is_local else [])
        evaluation.concurrency = evaluation.suite.settings.concurrency or evaluation.concurrency
        evaluation.concurrency *= self._workers
        self._has_begun = True
        self._on_collected(ids)

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if not self._specs:
            return None
        return compat.xdist_scheduler(config, log, self._scope_of)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._record(report.__dict__.pop(_OUTCOMES, []))
        maxfail = self._config.getoption("maxfail")
        if report.failed and maxfail and compat.xdist_failure_count(self._config) + 1 >= maxfail:
            self._ask_to_stop()  # or each worker would finish its whole group first

    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """Another worker takes the item up, from the store if its run had finished."""
        if crashitem in self._specs:
            report.outcome = "skipped"
            report.longrepr = (crashitem, 1, "its worker crashed, so another takes it up")

    def stop(self) -> None:
        """Stops the workers, and waits for their last outcomes."""
        self._ask_to_stop()
        if self._has_begun or self._has_spending or self._evaluation.function_cases:
            for _, answered in self._channels:
                answered.wait(STOP_SECONDS)

    def _share_spending(self, source: Any, spend: Spend) -> None:
        """Tells each worker the sum of the others'. The gate's runs here come after them all."""
        if self._evaluation.suite.settings.max_cost_usd is None:
            self._spends[source] = spend
            return
        with self._spends_lock:
            self._spends[source] = spend
            for channel in self._spends:
                others = [each for other, each in self._spends.items() if other is not channel]
                with contextlib.suppress(OSError):
                    channel.send(list(sum_of_spends(others)))
            self._evaluation.spent_elsewhere(sum_of_spends(self._spends.values()))

    def _scope_of(self, nodeid: str) -> str | None:
        spec = self._specs.get(nodeid)
        if spec and spec.key in self._groups:
            return f"plugineval-{self._groups[spec.key]}"
        return None

    def _ask_to_stop(self) -> None:
        for channel, _ in self._channels:
            with contextlib.suppress(OSError):
                channel.send("stop")

    def _record(self, outcomes: list[str]) -> None:
        for news in map(json.loads, outcomes):
            if "case" in news:
                self._evaluation.add_function_case(FunctionCase.model_validate(news["case"]))
                continue
            try:
                self._evaluation.record(RunOutcome.model_validate(news["outcome"]))
            except OSError:
                self._ask_to_stop()
