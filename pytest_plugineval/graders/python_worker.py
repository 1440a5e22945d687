"""The process that calls Python graders.

It serves from inside a pytest session of its own, which is the public way to have `assert`
rewritten and explained exactly as in a test.
"""

import asyncio
import contextlib
import importlib
import inspect
import numbers
import os
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from ..processes.serve import serve, take_pipes
from ..text import Json, cut_middle
from ..transcript import ToolCall
from .run import Run

PACKAGE = "plugineval_graders"


@contextlib.contextmanager
def _imported(path: Path) -> Iterator[types.ModuleType]:
    """Imports afresh each time, since two cases may both have a `_helpers.py`."""
    folder = str(path.parent)
    package = types.ModuleType(PACKAGE)
    sys.modules[PACKAGE] = package
    package.__path__ = [folder]
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    before = set(sys.modules)
    pytest.register_assert_rewrite(*(each.stem for each in path.parent.glob("_*.py")))
    try:
        yield importlib.import_module(f"{PACKAGE}.{path.stem}")
    finally:
        sys.path.remove(folder)
        for name in set(sys.modules) - before:
            if (getattr(sys.modules[name], "__file__", None) or "").startswith(folder + os.sep):
                del sys.modules[name]


def _grade(job: Json) -> Json:
    path = Path(job["file"])
    given = job["run"]
    calls = [ToolCall(**call) for call in given["tool_calls"]]
    run = Run(**given | {"workspace": Path(given["workspace"]), "tool_calls": calls})
    called = False
    try:
        with _imported(path) as module, contextlib.chdir(run.workspace):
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
        serve(_grade, *_PIPES)


class _Plugin:
    """Makes that test the only one."""

    def pytest_collection(self, session: pytest.Session) -> bool:
        session.items = [_Serving.from_parent(session, name="graders")]
        return True


if __name__ == "__main__":
    _PIPES = take_pipes()
    sys.dont_write_bytecode = True  # no __pycache__ in a case's folder
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(variable, None)
    options = ["-c", os.devnull, "--noconftest", "-s", "-p", "no:cacheprovider"]
    pytest.main([*options, "-o", "verbosity_assertions=1"], plugins=[_Plugin()])
