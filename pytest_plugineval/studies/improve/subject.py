"""The skill that is to be improved, with its own cases and those that it could harm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ...errors import UsageError
from ...graders.trigger import Trigger
from ...reports.wording import listing
from ...runner.outcome import RunOutcome
from ...subject.components import Skill
from ...subject.plugin import Plugin
from ...suite.planned import PlannedCase
from ...suite.subjects import answers_to
from ...text import plural
from ...transcript import ToolCall, Transcript, read_lines
from .split import FEWEST_CASES, Example, are_enough

MORE_CASES = "write more, or have `plugineval init --draft` draft some"


@dataclass(frozen=True, eq=False)
class Subject:
    """One skill's description or its body."""

    plugin: Plugin
    skill: Skill
    own: Sequence[PlannedCase]
    """The cases that a better wording should do better on."""
    rest: Sequence[PlannedCase]

    @property
    def examples(self) -> list[Example]:
        return [
            Example(planned.key, "\n".join(planned.case.task.messages), wants_skill(planned))
            for planned in self.own
        ]

    def was_loaded(self, planned: PlannedCase, outcome: RunOutcome) -> bool:
        """Whether a run had the skill's text before it."""
        task = planned.case.task
        if task.handed_skill == self.skill.id:
            return True
        names = {self.skill.bare_id, *self.skill.aliases}
        agents = [agent for agent in self.plugin.agents if names.intersection(agent.skills)]
        if task.agent and any(agent.answers_to(task.agent) for agent in agents):
            return True
        alone = replace(self.plugin, skills=[self.skill], agents=agents, servers=[])
        arm = replace(planned.candidate, plugins=[alone], neighbours=0)
        return bool(arm.has_fired(replace(task, handed_skill=None), calls_in(outcome)))

    def without(self, cases: Sequence[PlannedCase]) -> Self:
        """With these cases among the rest."""
        own = [planned for planned in self.own if planned not in cases]
        return replace(self, own=own, rest=[*self.rest, *cases])


def calls_in(outcome: RunOutcome) -> list[ToolCall]:
    """The tool calls of a run."""
    return Transcript(read_lines(outcome.trace)).tool_calls


def trigger_of(planned: PlannedCase) -> Trigger | None:
    """What a trigger query expects. None for any other case."""
    return next((each for each in planned.case.graders if isinstance(each, Trigger)), None)


def wants_skill(planned: PlannedCase) -> bool:
    """False for a query on which a skill should stay out."""
    trigger = trigger_of(planned)
    return not trigger or trigger.should_trigger


def subjects_in(cases: Sequence[PlannedCase], name: str | None, *, body: bool) -> list[Subject]:
    """The skills that have enough cases to hold some out. Raises UsageError if there is none."""
    plugins = dict.fromkeys(plugin for each in cases for plugin in each.candidate.under_test)
    skills = [(plugin, skill) for plugin in plugins for skill in plugin.skills]
    if not skills:
        raise UsageError("these cases test no skill; name its plugin with --plugin PATH")
    if name:
        known = listing([skill.id for _, skill in skills], 20)
        skills = [(plugin, skill) for plugin, skill in skills if answers_to(skill, name)]
        if len(skills) != 1:
            raise UsageError(f"--skill {name} must name exactly one of {known}")
    if not body:
        skills = [(plugin, skill) for plugin, skill in skills if skill.model_may_invoke]
        if not skills:
            problem = "with disable-model-invocation, no description is shown to the model"
            raise UsageError(f"{problem}; pass --body to improve the text")
    subjects = [_subject(plugin, skill, cases, body=body) for plugin, skill in skills]
    enough = [subject for subject in subjects if are_enough(subject.examples)]
    if not enough:
        raise UsageError(_too_few(max(subjects, key=lambda each: len(each.own)), body=body))
    return enough


def _subject(plugin: Plugin, skill: Skill, cases: Sequence[PlannedCase], *, body: bool) -> Subject:
    reached = [planned for planned in cases if plugin in planned.candidate.plugins]
    if body:  # a probe ends before any body is read
        reached = [planned for planned in reached if not planned.case.is_probe]
        own = [each for each in reached if each.case.task.handed_skill in (None, skill.id)]
    else:
        own = [planned for planned in reached if _is_query_of(skill, planned)]
    return Subject(plugin, skill, own, [planned for planned in reached if planned not in own])


def _is_query_of(skill: Skill, planned: PlannedCase) -> bool:
    trigger = trigger_of(planned)
    return bool(trigger and (trigger.skill == skill.id or skill.id in trigger.under_test))


def _too_few(subject: Subject, *, body: bool) -> str:
    count = len({example.request for example in subject.examples})
    has = f"{count} trigger {'query' if count == 1 else 'queries'}"
    needs = f"{FEWEST_CASES}, two of which it should take"
    if body:
        has = plural(count, "graded case")
        needs = f"{FEWEST_CASES} with different prompts"
    problem = f"too few cases to hold any out: {subject.skill.id} has {has}, and needs {needs}"
    return f"{problem}; {MORE_CASES}. Nothing was spent"
