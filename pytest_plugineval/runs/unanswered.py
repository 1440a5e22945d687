"""Warns of questions that a task leaves nobody to answer."""

from collections.abc import Iterable, Iterator

from ..subject.plugin import Plugin
from .task import Task
from .user import ASK_TOOL


def unanswered_notes(task: Task, plugins: Iterable[Plugin]) -> Iterator[str]:
    """A warning for each of their skills that wants AskUserQuestion, if the task has no user.

    A probe ends before any question, and a task that withholds the tool means to go without.
    """
    if task.user or task.ends_at_choice or task.grants.withholds(ASK_TOOL):
        return
    for skill in (skill for plugin in plugins for skill in plugin.skills):
        if ASK_TOOL in skill.body or ASK_TOOL in str(skill.front.get("allowed-tools")):
            yield (
                f"the skill {skill.id} wants {ASK_TOOL}, which a case without a `user` does not "
                "offer; add `execution.user` to such cases, or list the tool in their "
                "`disallowed_tools`"
            )
