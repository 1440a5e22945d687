"""The case of one query in a trigger test."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...graders.grading import Grading
from ...graders.trigger import Trigger
from ...parsing.yamlfile import SourceLine
from ...permissions.grants import Grants
from ...subject.plugin import Plugin
from ..case import Case, Location
from .entries import origin_at, slug, task_in

FORMAT = "triggers"
TAG = "triggers"
NONE = "none"
PROBES = 2
TIMEOUT_SECONDS = 300


class Query(NamedTuple):
    """A request, and the skill that should take it or should not. With no skill, none should."""

    text: str
    skill: str | None
    should_trigger: bool
    place: SourceLine

    @property
    def group(self) -> str:
        """Such as `semgrep`, `not-semgrep` or `none`."""
        if not self.skill:
            return NONE
        short = self.skill.rpartition(":")[2]
        return short if self.should_trigger else f"not-{short}"

    @property
    def names(self) -> list[str]:
        """Its own name, and others that select it."""
        return [f"{self.group}/{slug(self.text)}", self.group]


def probe_case(
    name: str, query: Query, location: Location, plugins: Sequence[Plugin], tags: Sequence[str]
) -> Case:
    """Listing Skill lets the model choose a skill that sets tools or hooks."""
    task = replace(
        task_in(location, name, query.text),
        timeout_seconds=TIMEOUT_SECONDS,
        grants=Grants(listed=("Skill",)),
        lists_own_skills=True,
        ends_at_choice=True,
        family=f"{location.file} probes",
    )
    ids = [skill.id for plugin in plugins for skill in plugin.skills]
    ids += [agent.id for plugin in plugins for agent in plugin.agents]
    grader = Trigger(
        name="trigger",
        skill=query.skill,
        should_trigger=query.should_trigger,
        under_test=frozenset() if query.skill else frozenset(ids),
    )
    return Case(
        name=name,
        task=task,
        grading=Grading([grader], sources={grader.name: query.place}),
        threshold=0.5,
        origin=origin_at(location, FORMAT, query.place),
        tags=tags,
        runs=PROBES,
        plugins=plugins,
        is_probe=True,
    )
