"""The process that calls Python graders.

It serves from inside a pytest session of its own, which is the public way to have `assert`
rewritten and explained exactly as in a test. Each grader is called in a fork, so that no module,
path or variable passes from one run to the next.
"""

import contextlib
import io
import numbers
import os
import pdb
import sys
import traceback
from pathlib import Path
from typing import Any

import pytest

from ..processes.serve import in_a_fork, serve, take_pipes
from ..text import Json, cut_middle
from ..workspace.folders import git_precautions
from .python_call import PACKAGE, call_grader, import_grader


def _grade_apart(job: Json) -> Json:
    try:
        answer = in_a_fork(lambda: _grade_watched(job))
    except OSError as error:
        return {"no_room": error.strerror}
    return answer or {"broke": "its process ended without an answer"}


def _grade_watched(job: Json) -> Json:
    """Sends what it prints to the job's files, and passes over its breakpoints."""
    for number, name in enumerate(job["streams"], 1):
        os.dup2(os.open(name, os.O_WRONLY | os.O_APPEND), number)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    notes = {}

    def note_breakpoint(*_: object, **__: object) -> None:
        notes["met_breakpoint"] = True

    if os.environ.get("PYTHONBREAKPOINT") != "0":
        sys.breakpointhook = note_breakpoint
    pdb.set_trace = note_breakpoint
    pytest.set_trace = note_breakpoint
    answer = _grade(job)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):  # the grader may have closed it
            stream.flush()
    return answer | notes


def _grade(job: Json) -> Json:
    path = Path(job["file"])
    called = False
    try:
        module = import_grader(path)
        called = True
        return _scored(call_grader(module, job["run"]))
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(str(path.parent))]
        where = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
        message = cut_middle(str(error), 3000, 1000)
        if called and isinstance(error, AssertionError | pytest.fail.Exception):
            return {"score": 0, "explanation": where + message, "raised": True}
        if isinstance(error, FileNotFoundError):
            message += "; if the agent was to write it, first assert that it exists"
        return {"broke": f"{where}{type(error).__name__}: {message}", "raised": True}


def _scored(result: Any) -> Json:
    if type(result).__module__ == "numpy" and not result.shape:
        result = result.item()
    if result is None or (isinstance(result, numbers.Real) and 0 <= float(result) <= 1):
        score = 1 if result is None else float(result)
        explanation = "its checks held" if result is None else f"grade(run) returned {result}"
        return {"score": score, "explanation": explanation}
    return {"broke": f"it returned {result!r:.200}; return None, a bool or a number from 0 to 1"}


class _Serving(pytest.Item):
    """The session's one test, which serves jobs for as long as they come."""

    def runtest(self) -> None:
        pytest.register_assert_rewrite(PACKAGE)
        serve(_grade_apart, *_PIPES)


class _Plugin:
    """Makes that test the only one."""

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = [_Serving.from_parent(session, name="graders")]
        return True


if __name__ == "__main__":
    _PIPES = take_pipes()
    # No __pycache__ in a case's folder, from here or from a Python that a grader starts.
    sys.dont_write_bytecode = True
    os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
    os.environ.update(git_precautions(os.environ))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    options = ["-c", os.devnull, "--noconftest", "-s", "-p", "no:cacheprovider"]
    pytest.main([*options, "-o", "verbosity_assertions=1"], plugins=[_Plugin()])
