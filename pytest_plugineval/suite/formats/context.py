"""Finds the files and folders that a case's settings name."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ...files import inside, read_text, real
from ...runs.task import Task
from ...text import Json
from ..case import Origin
from .casefile import CaseFile
from .graderfiles import path_of
from .history import history_in
from .seeds import seeded_files
from .session_file import SessionFile


def with_context(
    task: Task,
    written: CaseFile,
    origin: Origin,
    *,
    skip_scaffold: bool,
    warn: Callable[[str], None] = warnings.warn,
) -> Task:
    """The task with its files, folders, history, instructions and scaffold. Raises FileError."""
    context = written.context
    instructions = written.execution.instructions
    for name, value in task.env.items():
        if not re.fullmatch(r"EVAL_[A-Z0-9_]*", name) or "\0" in value:
            raise origin.line_of("env").error(f"rename `{name}` to EVAL_ and capital letters")
    found: Json = {"add_dirs": [_added_folder(origin, name) for name in context.add_dirs]}
    if context.history_file:
        session = SessionFile(_within(origin, "history_file", context.history_file))
        found["history"] = history_in(session)
        if session.warning:
            warn(session.warning)
    if context.files:
        found["files"] = {**seeded_files(context.files, origin), **task.files}
    if instructions:
        found["instructions"] = read_text(_within(origin, "instructions", instructions))
    if context.scaffold_script and not skip_scaffold:
        found["scaffold"] = _within(origin, "scaffold_script", context.scaffold_script)
    return replace(task, **found)


def _within(origin: Origin, key: str, name: str, kind: Literal["file", "folder"] = "file") -> Path:
    folder = real(origin.location.folder)
    path = path_of(name, folder)
    exists = path.is_dir() if kind == "folder" else path.is_file()
    if not (exists and inside(path, folder)):
        raise origin.line_of(key).error(f"`{key}`: {name} must be a {kind} inside {folder}")
    return path


def _added_folder(origin: Origin, name: str) -> Path:
    path = _within(origin, "add_dirs", name, "folder")
    if _holds_answers(path, real(origin.location.folder)):
        problem = f"`add_dirs`: {name} would show the agent how it is graded; name a subfolder"
        raise origin.line_of("add_dirs").error(problem)
    return path


def _holds_answers(path: Path, case: Path) -> bool:
    if path in (case, case / "dataset"):
        return True
    if inside(path, case / "graders") or inside(path, case / "dataset" / "examples"):
        return True
    return path == case / "expected" and (path / "output.json").exists()
