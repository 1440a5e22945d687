"""Expected outputs, and datasets: one case for each example."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...errors import FileError, FileErrors
from ...files import read_json
from ...graders.built_in import traits_of
from ...graders.grading import Grading
from ...llm.replay import REPLIES_NAME
from ...runs.task import Task
from ..case import BrokenCase, Case
from .arguments import Arguments
from .graderfiles import GraderFiles


def example_names(folder: Path) -> list[str] | None:
    """None when the case has no dataset."""
    try:
        with os.scandir(folder / "dataset" / "examples") as entries:
            folders = [entry.name for entry in entries if entry.is_dir()]
    except OSError:
        return None
    return sorted(name for name in folders if not name.startswith("."))


def with_expected(grading: Grading, folder: Path) -> Grading:
    """With the expected output and meta.json that a folder holds, in place of any before."""
    # Paths are text here, since pathlib would double the time that a large dataset takes.
    files = {"expected": f"{folder}/expected/output.json", "meta": f"{folder}/meta.json"}
    found = {key: read_json(Path(path)) for key, path in files.items() if os.path.exists(path)}
    return replace(grading, **found) if found else grading


def check_expected(grading: Grading, folder: Path) -> None:
    """Raises FileError if a grader needs an expected output, and there is none."""
    if grading.expected is not None:
        return
    for grader in grading.graders:
        if traits_of(grader).needs_expected:
            path = folder / "expected" / "output.json"
            if not path.exists():  # it may hold `null`
                raise FileError(path, 1, f"`{grader.name}` compares with this file; create it")


def example_folder(case_folder: Path, name: str) -> Path:
    """Where one example's files lie."""
    return case_folder / f"dataset/examples/{name}"


def examples(case: Case, names: list[str], files: GraderFiles) -> Iterator[Case | BrokenCase]:
    """A case for each of these examples, with its prompts and graders filled in."""
    for name in names:
        full_name = f"{case.name}/{name}"
        folder = example_folder(case.location.folder, name)
        try:
            arguments = Arguments(folder)
            task = _filled(case.task, full_name, folder, arguments)
            grading = with_expected(_own_grading(case.grading, files, arguments), folder)
            check_expected(grading, folder)
            yield replace(case, name=full_name, task=task, grading=grading)
        except FileError as error:
            yield BrokenCase(full_name, case.location, case.tags, [error], case.name)
        except FileErrors as several:
            yield BrokenCase(full_name, case.location, case.tags, several.errors, case.name)


def usable_arguments(files: GraderFiles, names: list[str]) -> Arguments | None:
    """Those of an example with which the graders load, so that a bad one stops no other."""
    arguments = None
    for name in names if files.has_templates else ():
        with contextlib.suppress(FileError):
            arguments = Arguments(example_folder(files.folder, name))
            _, _, errors = files.build(arguments)
            if not errors:
                break
    return arguments


def _own_grading(shared: Grading, files: GraderFiles, arguments: Arguments) -> Grading:
    if not files.has_templates:
        return shared
    graders, _, errors = files.build(arguments)
    if errors:
        raise FileErrors(errors)
    return replace(shared, graders=graders)


def _filled(task: Task, name: str, folder: Path, arguments: Arguments) -> Task:
    messages = [arguments.fill(message) for message in task.messages]
    if not all(message.strip() for message in messages):
        raise FileError(arguments.path, 1, "these arguments leave a prompt blank; fill them in")
    with os.scandir(f"{folder}/input") as entries:
        inputs = sorted(Path(entry.path) for entry in entries if entry.is_dir())
    return replace(
        task,
        name=name,
        prompt=messages[0],
        follow_ups=messages[1:],
        user=task.user and task.user.filled(arguments.fill),
        inputs=inputs,
        replies_file=folder / REPLIES_NAME,
    )
