"""Everything that can be told about a suite for free."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..errors import SetupError
from ..graders.base import Grader
from ..permissions.grants import Grants
from ..sandbox.sandbox import Sandbox
from ..settings import parse_settings
from ..suite.case import BrokenCase, Case
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import plural
from .estimate import estimate
from .graders import Findings
from .plugins import PluginFindings
from .portability import differences

_HOOK = "pytest_plugineval_graders"
_UNKNOWN_TYPE = "unknown grader type"


@dataclass
class Checkup:
    """What `check` prints: lines under titles, and a last line."""

    sections: dict[str, list[str]]
    summary: str
    has_errors: bool


def check_up(target: str, given: Mapping[str, Any]) -> Checkup:
    """Checks a target with the options that a run would be given."""
    undecided = not (given.get("scaffold") or given.get("no_scaffold"))
    settings = parse_settings({**given, "scaffold": given.get("scaffold") or undecided})
    suite = Suite([target], settings)
    if any(_UNKNOWN_TYPE in case.error for case in suite.cases if isinstance(case, BrokenCase)):
        suite.close()
        suite = Suite([target], settings, _installed_graders())
    with contextlib.closing(suite):
        cases = [planned.case for planned in suite.loaded]
        errors, unchecked = _errors(suite)
        findings, sandbox = asyncio.run(_probe(suite))
        plugins = PluginFindings(suite)
        errors = [*plugins.errors, *errors, *findings.errors]
        sections = {
            "Errors": errors,
            "Graders that cannot fail or cannot pass": findings.graders,
            "Skills that no case exercises": findings.unexercised,
            "Warnings": [*suite.warnings, *unchecked, *findings.warnings, *plugins.warnings],
            "The model is shown": list(plugins.shown),
            "The suite needs": list(_needs(suite.loaded, undecided)),
            "Sandbox": [sandbox],
            "Under `claude plugin eval`": [line for case in cases for line in differences(case)],
            "A pass makes": estimate(suite) if cases else [],
        }
    here = f"{Path.cwd()}{os.sep}"
    sections = {
        title: [line.replace(here, "") for line in each] for title, each in sections.items()
    }
    summary = f"{len(cases)} of {plural(len(suite.cases), 'case')} load; "
    return Checkup(sections, summary + plural(len(set(errors)), "error") + ".", bool(errors))


def _installed_graders() -> Iterator[type[Grader]]:
    """The grader types of installed pytest plugins."""
    for entry in entry_points(group="pytest11"):
        with contextlib.suppress(ImportError):
            yield from getattr(entry.load(), _HOOK, list)() or ()


def _errors(suite: Suite) -> tuple[list[str], list[str]]:
    """The errors, and what may only seem to be one because `check` reads no conftest.py."""
    errors = [] if suite.cases else [suite.why_empty]
    unchecked = []
    for case in suite.cases:
        if isinstance(case, PlannedCase):
            errors += (case.case.setup_error or "").splitlines()
            continue
        for error in case.errors:
            if _UNKNOWN_TYPE in error.problem and _registers_graders(case.location.evals):
                note = "a conftest.py may register this type, which then works under pytest only"
                unchecked.append(f"{error.path}:{error.line}: not checked; {note}")
            else:
                errors.append(str(error))
    return errors, unchecked


def _registers_graders(evals: Path) -> bool:
    files = (folder / "conftest.py" for folder in (evals, *evals.parents))
    return any(file.is_file() and _HOOK.encode() in file.read_bytes() for file in files)


async def _probe(suite: Suite) -> tuple[Findings, str]:
    settings = suite.settings
    findings = Findings(suite)
    sandbox = Sandbox(settings.sandbox, settings.environ, Grants(settings.allow_tools).domains)
    cases = [planned.case for planned in suite.loaded]
    needed = any(case.needs_sandbox or case.task.grants.lists("Bash") for case in cases)
    await findings.find()
    try:
        await sandbox.check()
        state = "is off" if settings.sandbox == "off" else f"works ({sandbox.backend})"
    except SetupError as error:
        state = f"does not work: {error}"
    return findings, f"The sandbox {state}" + ("" if needed else "; no case needs it")


def _needs(planned_cases: list[PlannedCase], undecided: bool) -> Iterator[str]:
    """The flags that these cases want."""
    cases = [planned.case for planned in planned_cases]
    wanting = [case for case in cases if case.ungranted]
    if wanting:
        tools = dict.fromkeys(tool for case in wanting for tool in case.ungranted)
        yield f"--allow-tools {shlex.join(tools)}, for {_some(wanting)}"
    for planned in planned_cases:
        yield from (f"{tool} {cure}" for tool, cure in planned.unserved.items())
    scaffolded = [case for case in cases if case.task.scaffold]
    if undecided and scaffolded:
        yield f"--scaffold (or --no-scaffold), for {_some(scaffolded)}"


def _some(cases: list[Case]) -> str:
    names = list(dict.fromkeys(case.dataset or case.name for case in cases))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
