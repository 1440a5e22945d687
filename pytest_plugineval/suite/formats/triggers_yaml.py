"""triggers.yaml: under each skill's name, the requests that it should take."""

from collections.abc import Iterator, Sequence
from functools import partial

import yaml

from ...errors import FileError
from ...files import read_text
from ...parsing.validation import unknown
from ...parsing.yamlfile import SourceLine, read_yaml
from ...runs.skill_list import OWN_SKILLS
from ...subject.plugin import Plugin
from ..case import BrokenCase, Case, Location
from ..subjects import Subjects, answers_to
from .entries import CaseMaker, no_skill, slug
from .probes import NONE, TAG, Query, probe_case

_Item = tuple[str | None, SourceLine]
"""A query's text, or None for something that is not text, and its line."""


class TriggersFile:
    """Turns the file's queries into cases. Raises FileError if it has none, or no plugin."""

    def __init__(
        self, location: Location, subjects: Subjects, neighbours: Sequence[Plugin]
    ) -> None:
        self._location = location
        self._neighbours = neighbours
        self._data = read_yaml(location.file)
        self._items = _items_by_key(location)
        if not any(self._items.values()):
            raise self._data.place.error("this lists no query; write `SKILL: [a request, ...]`")
        self._plugins = list(subjects.around(location))
        for key in self._items:
            if key.lower() != NONE and not _ids_for(key, [*self._plugins, *neighbours]):
                others = (each for each in subjects.within_reach(location) if _ids_for(key, [each]))
                self._plugins += list(others)[:1]
        if not self._plugins or any(plugin.problem for plugin in self._plugins):
            raise no_skill(self._data.place, list(self._items), self._plugins)
        self._wanted_by_text: dict[str, Query] = {}

    def cases(self, maker: CaseMaker) -> Iterator[Case | BrokenCase]:
        for key, items in self._items.items():
            try:
                skill = self._skill(key)
            except FileError as error:
                yield from maker.make(self._location, [key], [TAG], partial(_refuse, error))
                continue
            for text, place in items:
                query = Query(text or "", skill, skill is not None, place)
                names = query.names if text else [f"{slug(key)}/line-{place.line}"]
                self._wanted_by_text.setdefault(query.text, query)
                yield from maker.make(self._location, names, [TAG], partial(self._case, query))

    def _case(self, query: Query, name: str) -> Case:
        if not query.text:
            raise query.place.error("this is not a request; write what the user says, in quotes")
        first = self._wanted_by_text[query.text]
        if first.skill != query.skill:
            problem = f"line {first.place.line} gives the same request to `{first.group}`"
            raise query.place.error(f"{problem}; keep one")
        return probe_case(name, query, self._location, self._plugins, [TAG])

    def _skill(self, key: str) -> str | None:
        """The id that a key stands for. Raises FileError."""
        if key.lower() == NONE:
            return None
        place = self._data.places.get(key, self._data.place)
        ids = _ids_for(key, self._plugins) or _ids_for(key, self._neighbours)
        if len(ids) > 1:
            raise place.error(f"`{key}` may be {' or '.join(ids)}; write one of these in full")
        if ids or key in OWN_SKILLS:
            return ids[0] if ids else key
        known = [skill.id for plugin in self._plugins for skill in plugin.skills]
        known += [agent.id for plugin in self._plugins for agent in plugin.agents]
        short = dict.fromkeys([*(each.rpartition(":")[2] for each in known), NONE])
        raise place.error(unknown("skill", key, short))


def _refuse(error: FileError, name: str) -> Case:
    raise error


def _ids_for(key: str, plugins: Sequence[Plugin]) -> list[str]:
    """The skills and commands that a key may mean or, failing any, the agents."""
    skills = [skill for plugin in plugins for skill in plugin.skills]
    agents = [agent for plugin in plugins for agent in plugin.agents]
    ids = (
        [skill.id for skill in skills if skill.id == key]
        or [skill.id for skill in skills if answers_to(skill, key)]
        or [agent.id for agent in agents if agent.answers_to(key)]
    )
    return list(dict.fromkeys(ids))


def _items_by_key(location: Location) -> dict[str, list[_Item]]:
    """From the nodes of a file that is known to be valid, since only they have every line."""
    text = read_text(location.file)
    top = next(yaml.compose_all(text, yaml.CSafeLoader), None)
    items: dict[str, list[_Item]] = {}
    for key, value in top.value if isinstance(top, yaml.MappingNode) else []:
        nodes = value.value if isinstance(value, yaml.SequenceNode) else [value]
        is_empty = isinstance(value, yaml.ScalarNode) and not value.value
        items[" ".join(key.value.split())] = [
            (_request(node, text), SourceLine(location.file, node.start_mark.line + 1))
            for node in nodes
            if not is_empty
        ]
    return items


def _request(node: yaml.Node, text: str) -> str | None:
    """What the author meant, where YAML reads `Fix this: it fails` or `Close #12` otherwise."""
    line = text.split("\n")[node.start_mark.line]
    before = line[: node.start_mark.column]
    is_whole_line = before.strip() == "-"
    as_typed = line[len(before) :].strip()
    if isinstance(node, yaml.ScalarNode):
        after = line[node.end_mark.column :].strip()
        is_cut = not node.style and node.end_mark.line == node.start_mark.line
        is_reference = after.startswith("#") and after[1:2].isdecimal()
        return as_typed if is_whole_line and is_cut and is_reference else node.value.strip()
    if isinstance(node, yaml.MappingNode) and len(node.value) == 1 and is_whole_line:
        key, value = node.value[0]
        is_one_line = value.end_mark.line == node.start_mark.line
        if is_one_line and not node.flow_style and key.value not in ("query", "prompt"):
            return as_typed
    return None
