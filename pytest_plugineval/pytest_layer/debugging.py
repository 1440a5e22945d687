"""Calls a Python grader a second time, inside pytest, where a debugger can reach it.

Its verdict is the worker's. A worker has no terminal, and many graders run at once.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import TracebackType
from unittest import mock

import pytest

from ..files import inside
from ..graders.python_call import PACKAGE, call_grader, import_grader
from ..graders.python_calls import PythonCall
from ..llm.credentials import without_credentials
from ..workspace.folders import git_precautions


def call_again(calls: Sequence[PythonCall]) -> TracebackType | None:
    """Stops at their breakpoints. Returns where the first of them raised, if one did."""
    for job in (call.job for call in calls if call.job):
        path = Path(job["file"])
        with _as_in_a_worker(path.parent):
            try:
                call_grader(import_grader(path), job["run"])
            except pytest.exit.Exception:  # the user has quit the debugger
                raise
            except (Exception, SystemExit, pytest.fail.Exception, pytest.skip.Exception) as error:
                return error.__traceback__
    return None


@contextlib.contextmanager
def _as_in_a_worker(folder: Path) -> Iterator[None]:
    """Without credentials, and leaving no module, path or variable behind."""
    environ = dict(without_credentials(os.environ))
    environ |= git_precautions(environ)
    before = set(sys.modules)
    pytest.register_assert_rewrite(PACKAGE)
    with (
        contextlib.chdir(Path.cwd()),
        mock.patch.dict(os.environ, environ, clear=True),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.object(sys, "dont_write_bytecode", True),
    ):
        try:
            yield
        finally:
            for name in set(sys.modules) - before:
                file = getattr(sys.modules[name], "__file__", None)
                if name == PACKAGE or (file and inside(Path(file), folder)):
                    del sys.modules[name]
