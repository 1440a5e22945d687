"""skill-creator's trigger sets: queries that one skill should take, or should leave."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...errors import FileError
from ...layout import EVALS_FILE
from ...parsing.yamlfile import SourceLine
from ..case import BrokenCase, Case, Location
from ..subjects import Subjects
from .entries import (
    CaseMaker,
    as_entry,
    no_skill,
    prompt_in,
    read_entries,
    switch_in,
    tags_in,
)
from .evals_json import skill_names
from .probes import TAG, Query, probe_case


class TriggerSet:
    """Turns one file's queries into cases. Raises FileError if it has none, or no skill."""

    def __init__(self, location: Location, subjects: Subjects) -> None:
        self._location = location
        top, self._entries = read_entries(location.file)
        names = skill_names(top, self._entries) or _names_beside(location)
        subject = subjects.of(location, names)
        if not subject.skill:
            raise no_skill(top.places.get("skill_name", top.place), names, subject.plugins)
        self._skill = subject.skill.id
        self._plugins = subject.plugins

    def cases(self, maker: CaseMaker) -> Iterator[Case | BrokenCase]:
        for position, (value, place) in enumerate(self._entries.located(), 1):
            tags = [TAG, *tags_in(value, "tags", "category", "split")]
            try:
                names = self._query(value, place).names
            except FileError:
                names = [f"{self._location.file.stem}/query-{position}"]
            build = partial(self._case, value, place, tags)
            yield from maker.make(self._location, names, tags, build)

    def _case(self, value: Any, place: SourceLine, tags: list[str], name: str) -> Case:
        return probe_case(name, self._query(value, place), self._location, self._plugins, tags)

    def _query(self, value: Any, place: SourceLine) -> Query:
        entry = as_entry(value, place)
        should_trigger = switch_in(entry, "should_trigger")
        if should_trigger is None:
            raise place.error("`should_trigger` is missing; add it as true or false")
        return Query(prompt_in(entry), self._skill, should_trigger, place)


def _names_beside(location: Location) -> list[str]:
    """A bare list names no skill, but the evals.json beside it may."""
    with contextlib.suppress(FileError):
        return skill_names(*read_entries(location.folder / EVALS_FILE))
    return []
