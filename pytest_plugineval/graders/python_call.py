"""Imports a Python grader and calls it: in a worker's fork, or in pytest for a debugger."""

import asyncio
import importlib
import inspect
import os
import sys
import types
from pathlib import Path

import pytest

from ..text import Json
from ..transcript import ToolCall
from .run import Run

PACKAGE = "plugineval_graders"


def import_grader(path: Path) -> types.ModuleType:
    """As a module of a package, so that it can import its neighbours by either kind of name."""
    package = types.ModuleType(PACKAGE)
    package.__path__ = [str(path.parent)]
    sys.modules[PACKAGE] = package
    sys.path.insert(0, str(path.parent))
    importlib.invalidate_caches()
    pytest.register_assert_rewrite(*(each.stem for each in path.parent.glob("_*.py")))
    return importlib.import_module(f"{PACKAGE}.{path.stem}")


def call_grader(module: types.ModuleType, given: Json) -> object:
    """What `grade` returns for a run that is given as JSON. It moves into the workspace."""
    calls = [ToolCall(**call) for call in given["tool_calls"]]
    given = given | {"workspace": Path(given["workspace"]), "tool_calls": calls}
    run = Run(**given)
    os.chdir(run.workspace)
    result = module.grade(run)
    return asyncio.run(result) if inspect.iscoroutine(result) else result
