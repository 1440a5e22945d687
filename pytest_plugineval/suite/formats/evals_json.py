"""skill-creator's evals.json, in the variants that people write."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...graders.grading import Grading
from ...graders.tools import ToolUsed, skill_pattern
from ...parsing.yamlfile import Map, SourceLine
from ...permissions.grants import READERS, Grants, Rule
from ...subject.components import Skill, find_skill, words
from ..case import BrokenCase, Case, Location
from ..subjects import Subject, Subjects, answers_to
from .checks import Sourced, graders_of, has_expectations
from .entries import (
    CaseMaker,
    as_entry,
    label_in,
    no_skill,
    origin_at,
    prompt_in,
    read_entries,
    switch_in,
    tags_in,
    task_in,
)
from .input_files import InputFiles
from .probes import Query, probe_case

FORMAT = "evals_json"
THRESHOLD = 0.7
# The file cannot set limits, and its tasks were written for an agent that has none.
MAX_TURNS = 40
TIMEOUT_SECONDS = 900


class EvalsFile:
    """Turns one file's entries into cases. Raises FileError if it has none to read."""

    def __init__(self, location: Location, subjects: Subjects, warnings: list[str]) -> None:
        self._location = location
        self._warnings = warnings
        self._top, self._entries = read_entries(location.file)
        self._names = skill_names(self._top, self._entries)
        self._subject = subjects.of(location, self._names)

    def cases(self, maker: CaseMaker) -> Iterator[Case | BrokenCase]:
        for position, (value, place) in enumerate(self._entries.located(), 1):
            tags = tags_in(value, "tags", "category")
            build = partial(self._case, value, place, tags)
            yield from maker.make(self._location, self._names_of(value, position), tags, build)

    def _names_of(self, entry: Any, position: int) -> list[str]:
        """A number alone would not tell one skill's cases from another's."""
        skill = self._subject.skill
        owner = skill.id.rpartition(":")[2] if skill else next(iter(self._names), "")
        identifier = label_in(entry, "id", "eval_id") or str(position)
        identifier = re.sub(r"^(\d+)\.0$", r"\1", identifier)
        numbered = f"eval-{identifier}"
        is_number = re.fullmatch(r"[\d.]+", identifier)
        by_id = f"{owner}/{numbered}".lstrip("/") if is_number else identifier
        return [label_in(entry, "name", "eval_name") or by_id, by_id, identifier, numbered, owner]

    def _case(self, value: Any, place: SourceLine, tags: list[str], name: str) -> Case:
        entry = as_entry(value, place)
        prompt = prompt_in(entry)
        subject = self._checked_subject()
        query = _query(entry, prompt, subject)
        inputs = InputFiles(entry, prompt, self._location, subject)
        if inputs.left_out:
            self._warnings.append(
                f"{self._location.file}: `files` lists the skill's own files, which are kept out "
                "of the workspace so that the arm without the skill does not get them"
            )
        description = label_in(entry, "description") or None
        if query and not has_expectations(entry):
            probe = probe_case(name, query, self._location, subject.plugins, tags)
            task = replace(probe.task, files=inputs.files)
            return replace(probe, task=task, description=description)

        graders = graders_of(entry, prompt)
        is_invoked = _is_invoked(prompt, subject)
        if query and not is_invoked:
            graders += _firing_graders(query, subject, [grader.name for grader, _ in graders])
        handed = None if query or is_invoked else subject.skill
        task = replace(
            task_in(self._location, name, prompt),
            max_turns=MAX_TURNS,
            timeout_seconds=TIMEOUT_SECONDS,
            grants=_grants(subject.skill),
            files=inputs.files,
            handed_skill=handed.id if handed else None,
            lists_own_skills=bool(query),
        )
        sources = {grader.name: line for grader, line in graders}
        return Case(
            name=name,
            task=task,
            grading=Grading([grader for grader, _ in graders], sources=sources),
            threshold=THRESHOLD,
            origin=origin_at(self._location, FORMAT, place),
            description=description,
            tags=tags,
            plugins=subject.plugins,
            may_want_shell=True,
        )

    def _checked_subject(self) -> Subject:
        """A file with no one skill is about a whole plugin, unless it names a missing skill."""
        subject = self._subject
        named = label_in(self._top, "skill_name")
        is_whole_plugin = subject.may_be_whole and named in ("", subject.plugins[0].name)
        if not (subject.skill or is_whole_plugin):
            place = self._top.places.get("skill_name", self._top.place)
            raise no_skill(place, self._names, subject.plugins)
        return subject


def skill_names(top: Map, entries: list[Any]) -> list[str]:
    """What a file calls the skill that it is about."""
    expected = [label_in(entry, "expected_skill") for entry in entries]
    names = [label_in(top, "skill_name", "skill"), *expected]
    return list(dict.fromkeys(filter(None, names)))[:1]


def _query(entry: Map, prompt: str, subject: Subject) -> Query | None:
    """What an entry says about triggering; None if it says nothing."""
    should_trigger = switch_in(entry, "should_trigger")
    if should_trigger is None and "expected_skill" not in entry:
        return None
    place = entry.places.get("expected_skill") or entry.places["should_trigger"]
    expected = label_in(entry, "expected_skill")
    skill = subject.skill
    if expected and expected.lower() != "none":
        skills = [each for plugin in subject.plugins for each in plugin.skills]
        skill = next((each for each in skills if answers_to(each, expected)), None)
        if not skill and subject.skill:
            # It belongs to a skill that is not here, so this one must leave it alone.
            return Query(prompt, subject.skill.id, False, place)
    elif "expected_skill" in entry and not should_trigger:
        return Query(prompt, None, False, place)
    if not skill:
        raise no_skill(place, [expected] if expected else [], subject.plugins)
    return Query(prompt, skill.id, should_trigger is not False, place)


def _is_invoked(prompt: str, subject: Subject) -> bool:
    """Whether the prompt starts a skill by itself, as `/review main` does."""
    skills = [skill for plugin in subject.plugins for skill in plugin.skills]
    return prompt.startswith("/") and bool(find_skill(skills, prompt.split()[0]))


def _firing_graders(query: Query, subject: Subject, taken: list[str]) -> list[Sourced]:
    skills = [skill for plugin in subject.plugins for skill in plugin.skills]
    pattern = skill_pattern([skill for skill in skills if query.skill in (None, skill.id)])
    name = "skill-fired" if query.should_trigger else "skill-not-fired"
    while name in taken:
        name += "-too"
    if query.should_trigger:
        return [(ToolUsed(name=name, tool="Skill", input_match=pattern), query.place)]
    return [
        (ToolUsed(name=name, tool="Skill", input_match=pattern, max=0, arm="both"), query.place)
    ]


def _grants(skill: Skill | None) -> Grants:
    """A shell is only listed, which grants nothing and has `check` name its flag."""
    listed = [*READERS, "Skill"]
    if skill and not skill.is_command:
        tools = [Rule.parse(text).tool for text in words(skill.front, "allowed-tools") or []]
        if "Bash" in tools or (skill.path.parent / "scripts").is_dir():
            listed.append("Bash")
    return Grants(allowed=("Write", "Edit"), listed=listed)
