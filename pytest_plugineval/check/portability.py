"""What in a case `claude plugin eval` would refuse, ignore or read otherwise."""

import re
from collections.abc import Iterator

from ..graders.base import Grader
from ..graders.built_in import traits_of
from ..graders.file_exists import FileExists
from ..graders.tools import ToolUsed
from ..suite.case import Case
from ..suite.formats.graderfiles import EVALUATORS_NAME

_OTHER_TOOLS_FORMATS = ("evals_json", "triggers")  # it reads nothing of these files
_REFUSED = "the case would not load"


def differences(case: Case) -> Iterator[str]:
    """A line for each, starting with its file."""
    if case.origin.format in _OTHER_TOOLS_FORMATS:
        yield from case.origin.differences
        return
    if case.dataset:
        yield f"{case.location.folder}/dataset: ignored, so the prompt would run once, unfilled"
    yield from case.origin.differences
    for grader in case.graders:
        path, line = case.grading.sources[grader.name]
        difference = _of_grader(grader)
        if path.suffix == ".py" or path.name == EVALUATORS_NAME:
            yield f"{path}: ignored, so the score would leave it out"
        elif difference:
            yield f"{path}:{line}: {difference}"


def _of_grader(grader: Grader) -> str | None:
    if not traits_of(grader).in_reference:
        return f"{_REFUSED}: it has no grader type `{grader.type}`"
    if grader.description:
        return f"{_REFUSED}: its graders take no `description`"
    if isinstance(grader, ToolUsed) and grader.max == 0 and grader.min is None:
        return "`max: 0` alone would never pass; add `min: 0`"
    if isinstance(grader, ToolUsed) and grader.tool == "Task":
        return "`Task` would never match; write `Agent`"
    if isinstance(grader, FileExists) and re.search(r"^\./|\{.*,.*\}", grader.path):
        return "a leading ./ and braces would be taken literally"
    return None
