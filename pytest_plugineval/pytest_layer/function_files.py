"""Finds a plugin's own files of test functions, without importing any."""

import contextlib
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from ..layout import NEVER_ENTERED, is_case
from ..suite.discovery import SuiteTarget
from . import FIXTURE


def function_files(config: pytest.Config, target: SuiteTarget) -> Iterator[Path]:
    """The test files under a target that name the fixture. An installed plugin's are not run."""
    if target.is_installed:
        return
    passed_over = [*NEVER_ENTERED, *config.getini("norecursedirs")]
    patterns = config.getini("python_files")
    for top, folders, names in os.walk(target.only or target.root):
        if "pyvenv.cfg" in names or is_case(Path(top)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not _fits(name, passed_over))
        for name in sorted(names):
            path = Path(top, name)
            if name.endswith(".py") and _fits(name, patterns) and _names_fixture(path):
                yield path


def _fits(name: str, patterns: list[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _names_fixture(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and FIXTURE.encode() in path.read_bytes()
    return False
