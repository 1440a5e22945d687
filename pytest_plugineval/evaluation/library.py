"""Runs a suite from Python, without pytest."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ..errors import UsageError
from ..graders.base import Grader
from ..results.document import Document
from ..runner.runner import Progress
from ..settings import parse_settings
from ..suite.suite import Suite
from .evaluation import Ending, Evaluation, may_be_empty
from .shards import set_aside_earlier_result


def run_suite(
    target: str | os.PathLike[str],
    *,
    on_progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
    graders: Iterable[type[Grader]] = (),
    environ: Mapping[str, str] | None = None,
    **options: Any,
) -> Document:
    """Runs the target's cases, writes the results as pytest would, and returns the document.

    `options` are the `--eval-` options, as `runs=1` or `allow_tools=["Write"]`. `on_progress` is
    called on the caller's thread whenever the progress changes. Setting `cancel` from any thread
    stops the suite and returns what has finished. Raises UsageError when nothing can run.
    """
    if options.get("shard"):
        set_aside_earlier_result(options.get("output_dir"))
    settings = parse_settings(options, environ)
    with contextlib.closing(Suite([os.fspath(target)], settings, graders)) as suite:
        if not (suite.cases or may_be_empty(suite)):
            raise UsageError(suite.why_empty)
        evaluation = Evaluation(suite)
        plans = [plan for planned in suite.loaded for plan in planned.plans]
        evaluation.prepare(plans)
        cancel = cancel or threading.Event()
        ending: Ending = "interrupted"
        try:
            if not cancel.is_set():
                evaluation.start(plans)
                ending = _follow(evaluation, on_progress, cancel)
        finally:
            evaluation.close()
            document = evaluation.document(ending=ending)
            evaluation.publish(document)
        return document


class _Cancelled(Exception):
    """The caller's event has been set."""


def _follow(
    evaluation: Evaluation, on_progress: Callable[[Progress], None] | None, cancel: threading.Event
) -> Ending:
    """Waits for every run and then for the gate's, reporting progress meanwhile."""
    shown = None

    def report() -> None:
        nonlocal shown
        if on_progress and evaluation.progress != shown:
            shown = evaluation.progress
            on_progress(shown)

    def meanwhile() -> None:
        report()
        if cancel.is_set():
            raise _Cancelled

    try:
        evaluation.wait_for_all(meanwhile)
        evaluation.confirm(evaluation.suite.loaded, meanwhile)
    except _Cancelled:
        return "interrupted"
    report()
    return "finished"
