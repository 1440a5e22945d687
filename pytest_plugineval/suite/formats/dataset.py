"""Expected outputs, and datasets: one case for each example."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...errors import FileError
from ...files import read_json
from ...graders.built_in import traits_of
from ...graders.grading import Grading
from ...llm.replay import REPLIES_NAME
from ...mocks.guards import MISSING, lookup
from ...mocks.template import INPUT
from ...runs.task import Task
from ...text import as_text
from ..case import BrokenCase, Case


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


def examples(case: Case, names: list[str]) -> Iterator[Case | BrokenCase]:
    """A case for each of these examples, with its prompts filled in."""
    top = case.location.folder / "dataset" / "examples"
    for name in names:
        full_name = f"{case.name}/{name}"
        folder = top / name
        try:
            task = _filled(case.task, full_name, folder)
            grading = with_expected(case.grading, folder)
            check_expected(grading, folder)
            yield replace(case, name=full_name, task=task, grading=grading)
        except FileError as error:
            yield BrokenCase(full_name, case.location, case.tags, [error], case.name)


def _filled(task: Task, name: str, folder: Path) -> Task:
    path = Path(f"{folder}/input/arguments.json")
    arguments = read_json(path)

    def value(found: re.Match[str]) -> str:
        given = lookup(arguments, found[1])
        if given is MISSING:
            raise FileError(path, 1, f"the prompt uses {found[0]}; add the field `{found[1]}`")
        return as_text(given)

    messages = [re.sub(INPUT, value, message) for message in task.messages]
    if not all(message.strip() for message in messages):
        raise FileError(path, 1, "these arguments leave a prompt blank; fill them in")
    with os.scandir(f"{folder}/input") as entries:
        inputs = sorted(Path(entry.path) for entry in entries if entry.is_dir())
    return replace(
        task,
        name=name,
        prompt=messages[0],
        follow_ups=messages[1:],
        inputs=inputs,
        replies_file=folder / REPLIES_NAME,
    )
