"""Puts files that are about to be written through what `plugineval check` does."""

import contextlib
import os
from collections.abc import Iterator

from ..check.graders import Findings
from ..files import real
from ..processes.scratch import scratch_folder
from ..settings import Settings
from ..subject.plugin import Plugin
from ..suite.case import BrokenCase
from ..suite.suite import Suite
from .writing import Files, write_new_folder

_FOLDER = "evals/trial"


def problems_of(files: Files, plugin: Plugin) -> list[str]:
    """What would keep one folder's cases from loading or starting."""
    with _suite_of(files, plugin) as suite:
        return _relative(_errors(suite), suite)


async def flaws_of(files: Files, plugin: Plugin) -> list[str]:
    """The same, and the graders that cannot fail or cannot pass."""
    try:
        with _suite_of(files, plugin) as suite:
            findings = Findings(suite)
            await findings.find()
            return _relative([*_errors(suite), *findings.errors, *findings.graders], suite)
    except OSError as error:
        return [f"its files cannot be written ({error.strerror})"]


@contextlib.contextmanager
def _suite_of(files: Files, plugin: Plugin) -> Iterator[Suite]:
    with scratch_folder() as scratch:
        write_new_folder(scratch / _FOLDER, files)
        suite = Suite([str(real(scratch))], Settings(plugin=(plugin.root,)))
        with contextlib.closing(suite):
            yield suite


def _errors(suite: Suite) -> list[str]:
    errors = [
        case.error if isinstance(case, BrokenCase) else case.case.setup_error
        for case in suite.cases
    ]
    return list(filter(None, errors)) if suite.cases else ["it holds no case"]


def _relative(lines: list[str], suite: Suite) -> list[str]:
    return [line.replace(f"{suite.root / _FOLDER}{os.sep}", "") for line in lines]
