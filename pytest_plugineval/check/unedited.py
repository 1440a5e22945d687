"""Prompts and rubrics that are still as `plugineval init` wrote them."""

from collections.abc import Iterator

from ..graders.judged import Llm
from ..suite.case import Case
from ..suite.starter_text import is_stand_in_prompt, is_stand_in_rubric


def unedited_parts(case: Case) -> Iterator[str]:
    """A line for each, with its cure."""
    if is_stand_in_prompt(case.task.prompt):
        path, line = case.origin.lines.get("prompt") or case.origin.line_of("")
        if case.is_probe:
            path, line = case.grading.sources[case.graders[0].name]
        cure = "write a request in a real user's words, or try `plugineval init --draft`"
        yield f"{path}:{line}: the prompt is still init's unedited text; {cure}"
    for grader in case.graders:
        if isinstance(grader, Llm) and is_stand_in_rubric(grader.criteria):
            path, line = case.grading.sources[grader.name]
            cure = "say what a good answer has and a bad one lacks"
            yield f"{path}:{line}: the rubric is still init's unedited text; {cure}"
