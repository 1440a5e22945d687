"""Warns of questions that a task leaves nobody to answer."""

from collections.abc import Iterable, Iterator

from ..subject.components import Skill
from ..text import compact
from .task import Task
from .user import ASK_TOOL


def unanswered_notes(task: Task, skills: Iterable[Skill]) -> Iterator[str]:
    """A warning for each of these skills that wants AskUserQuestion, if the task has no user.

    A probe ends before any question, and a task that withholds the tool means to go without.
    """
    if task.user or task.ends_at_choice or task.grants.withholds(ASK_TOOL):
        return
    for skill in skills:
        if ASK_TOOL in skill.body or ASK_TOOL in compact(skill.front.get("allowed-tools")):
            yield (
                f"the skill {skill.id} wants {ASK_TOOL}, which a case without a `user` does not "
                "offer; add `execution.user` to such cases, or list the tool in their "
                "`disallowed_tools`"
            )
