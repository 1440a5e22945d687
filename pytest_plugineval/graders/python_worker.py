"""The process that calls Python graders.

It serves from inside a pytest session of its own, which is the public way to have `assert`
rewritten and explained exactly as in a test. Each grader is called in a fork, so that no module,
path or variable passes from one run to the next.
"""

import asyncio
import importlib
import inspect
import numbers
import os
import sys
import traceback
import types
from pathlib import Path
from typing import Any

import pytest

from ..processes.serve import in_a_fork, serve, take_pipes
from ..text import Json, cut_middle
from ..transcript import ToolCall
from ..workspace.folders import git_precautions
from .run import Run

PACKAGE = "plugineval_graders"


def _import(path: Path) -> types.ModuleType:
    """As a module of a package, so that it can import its neighbours by either kind of name."""
    package = types.ModuleType(PACKAGE)
    package.__path__ = [str(path.parent)]
    sys.modules[PACKAGE] = package
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    pytest.register_assert_rewrite(*(each.stem for each in path.parent.glob("_*.py")))
    return importlib.import_module(f"{PACKAGE}.{path.stem}")


def _grade_apart(job: Json) -> Json:
    try:
        answer = in_a_fork(lambda: _grade(job))
    except OSError as error:
        return {"no_room": error.strerror}
    return answer or {"broke": "its process ended without an answer"}


def _grade(job: Json) -> Json:
    path = Path(job["file"])
    given = job["run"]
    calls = [ToolCall(**call) for call in given["tool_calls"]]
    run = Run(**given | {"workspace": Path(given["workspace"]), "tool_calls": calls})
    called = False
    try:
        module = _import(path)
        os.chdir(run.workspace)
        called = True
        result = module.grade(run)
        return _scored(asyncio.run(result) if inspect.iscoroutine(result) else result)
    except BaseException as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(str(path.parent))]
        where = f"{Path(own[-1].filename).name}:{own[-1].lineno}: " if own else ""
        message = cut_middle(str(error), 3000, 1000)
        if called and isinstance(error, AssertionError | pytest.fail.Exception):
            return {"score": 0, "explanation": where + message}
        if isinstance(error, FileNotFoundError):
            message += "; if the agent was to write it, first assert that it exists"
        return {"broke": f"{where}{type(error).__name__}: {message}"}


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
