"""The parts of a plugin that can be removed one at a time."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ...errors import FileError
from ...files import inside, real
from ...layout import MANIFESTS
from ...llm.tokens import tokens_in
from ...parsing.partfile import read_part
from ...store.contents import survey
from ...subject.components import Agent, Skill
from ...subject.hooks import Hook
from ...subject.plugin import Plugin
from ...text import one_line
from ..variants import Edits
from .footprint import Footprint
from .handlers import source_without
from .sections import Section, body_start, lines_of, read_source, sections_of

Kind = Literal["section", "reference", "agent", "hook"]

_PROSE = (".md", ".markdown", ".mdx", ".txt", ".rst")
_DATA = (".json", ".yaml", ".yml", ".toml", ".csv", ".tsv", ".xml", ".html", ".sql", ".tex")
_SCRIPTS = ("", ".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
# A command that runs as a skill loads, or a file that it mentions with @.
_INCLUSION = re.compile(r"(?s)```!.*?```|!`[^`]+`|@\S+")
_NOT_REFERENCES = re.compile(
    r"(?i)(licen[cs]e|notice|requirements|package|tsconfig|pyproject|plugin|hooks|settings)"
    r"(-lock|-dev)?\.(txt|json|toml)|licen[cs]e\.md|skill\.md"
)


@dataclass(frozen=True, eq=False)
class Removable:
    """One part, and how to do without it."""

    kind: Kind
    plugin: Plugin
    path: Path
    name: str
    edits: Edits | None
    """None if it cannot be removed."""
    is_loaded_in: Callable[[Footprint], bool]
    tokens: int | None = None
    """What it adds to a run that loads it, where its text tells."""
    section: Section | None = None
    source: str = ""
    """The text of a section's whole file."""
    speaks_first: bool = False
    """It is a hook that runs before the first request."""

    @property
    def file(self) -> str:
        return os.path.relpath(self.path, self.plugin.root)

    @property
    def acts_on_probes(self) -> bool:
        """A trigger query's run ends before any skill's text is loaded."""
        return self.kind in ("agent", "hook")


def parts_of(plugin: Plugin, hidden: Iterable[Path], leads: Collection[str]) -> list[Removable]:
    """`hidden` is what no run may see. `leads` names the agents that lead a conversation."""
    contents = survey(plugin, hidden)
    files = [
        file
        for file in contents.files
        if not any(inside(file, incidental) for incidental in contents.incidental)
    ]
    agents = list(_agents(plugin, files, leads))
    components = {real(each.path) for each in plugin.skills} | {each.path for each in agents}
    components |= {real(hook.source) for hook in plugin.hooks}
    references = _References(plugin, [file for file in files if real(file) not in components])
    sections = [part for skill in plugin.skills for part in _sections(plugin, skill)]
    hooks = [_hook(plugin, hook, None) for hook in plugin.hooks]
    hooks += [_hook(plugin, hook, skill) for skill in plugin.skills for hook in skill.hooks]
    return [*sections, *references.parts(), *agents, *hooks]


def _sections(plugin: Plugin, skill: Skill) -> Iterator[Removable]:
    if skill.path.suffix == ".json":  # a command that is written in the manifest
        return
    source = read_source(skill.path)
    lines = lines_of(source)
    for section in sections_of(source):
        yield Removable(
            kind="section",
            plugin=plugin,
            path=skill.path,
            name=section.heading or "(opening text)",
            edits={skill.path: "".join(lines[: section.cut_from] + lines[section.end :])},
            is_loaded_in=partial(Footprint.has_skill, skill=skill),
            tokens=tokens_in("".join(lines[section.cut_from : section.end])),
            section=section,
            source=source,
        )


def _agents(plugin: Plugin, files: list[Path], leads: Collection[str]) -> Iterator[Removable]:
    for path in files:
        agent = _agent_in(plugin, path)
        if not agent:
            continue
        edits: Edits = {path: None, **_manifest_without(plugin, path)}
        if any(agent.answers_to(name) for name in leads):
            # No run could start without it, so it only loses its prompt.
            source = read_source(path)
            edits = {path: "".join(lines_of(source)[: body_start(source)])}
        yield Removable(
            kind="agent",
            plugin=plugin,
            path=path,
            name=f"agent {agent.id}",
            edits=edits,
            is_loaded_in=partial(Footprint.has_agent, agent=agent),
            tokens=tokens_in([agent.description, agent.prompt]),
        )


def _manifest_without(plugin: Plugin, agent_file: Path) -> Edits:
    """No edit, unless the plugin's own manifest names this very file."""
    if not plugin.manifest or plugin.entry:
        return {}
    named = [entry for _, entry in plugin.manifest.entries("agents")]
    kept = [entry for entry in named if real(plugin.root / str(entry)) != real(agent_file)]
    if kept == named:
        return {}
    return {plugin.root / MANIFESTS[0]: json.dumps(plugin.manifest.fields | {"agents": kept})}


def _agent_in(plugin: Plugin, path: Path) -> Agent | None:
    if not plugin.agents or path.suffix.lower() != ".md":
        return None
    try:
        part = read_part(path)
    except FileError:
        return None
    read = Agent.from_file(plugin.name, [path.stem], part.front, part.body)
    for agent in plugin.agents:
        is_alike = agent.prompt == read.prompt and agent.description == read.description
        if is_alike and agent.answers_to(read.id.removeprefix(f"{plugin.name}:")):
            return agent
    return None


def _hook(plugin: Plugin, hook: Hook, skill: Skill | None) -> Removable:
    def is_loaded_in(run: Footprint) -> bool:
        return run.has_met(hook) and (skill is None or run.has_skill(skill))

    remainder = source_without(hook)
    event = f"{hook.event}({hook.matcher})" if hook.matcher else hook.event
    action = one_line(" ".join([hook.text or hook.type, *(hook.args or ())]), 80)
    return Removable(
        kind="hook",
        plugin=plugin,
        path=hook.source,
        name=f"{event} hook: {action}",
        edits=None if remainder is None else {hook.source: remainder},
        is_loaded_in=is_loaded_in,
        speaks_first=not skill and hook.event in ("SessionStart", "UserPromptSubmit"),
    )


class _References:
    """The documents in skills' folders, and those elsewhere that a skill or an agent names."""

    def __init__(self, plugin: Plugin, files: list[Path]) -> None:
        self._plugin = plugin
        self._files = files
        self._scripts = {file: _text_of(file) for file in files if file.suffix in _SCRIPTS}
        prompts = [skill.body for skill in plugin.skills]
        prompts += [agent.prompt for agent in plugin.agents]
        self._prompts = "\n".join(prompts)

    def parts(self) -> Iterator[Removable]:
        for file in self._files:
            if file.suffix.lower() not in (*_PROSE, *_DATA) or _NOT_REFERENCES.fullmatch(file.name):
                continue
            path = self._as_named(file)
            if not path:
                continue
            relative = path.relative_to(self._plugin.root)
            if any(step.startswith(".") for step in relative.parts):
                continue
            yield Removable(
                kind="reference",
                plugin=self._plugin,
                path=path,
                name="(whole file)",
                edits={path: None},
                is_loaded_in=partial(self._is_loaded, relative),
                tokens=tokens_in(_text_of(file)),
            )

    def _as_named(self, file: Path) -> Path | None:
        """Its path through its skill's folder, which may be a link. None for no reference."""
        for skill in self._plugin.skills:
            folder = skill.path.parent
            if not skill.is_command and inside(file, real(folder)):
                return folder / file.relative_to(real(folder))
        is_named = file.name in self._prompts or f"/{file.parent.name}/" in self._prompts
        return file if is_named and inside(file, self._plugin.root) else None

    def _is_loaded(self, relative: Path, run: Footprint) -> bool:
        """By a tool, or out of the trace's sight: by a script, a hook or a skill's own command."""
        folder = relative.parent.name
        if run.has_opened(relative.as_posix()) or (folder and run.has_run(f"{folder}/*")):
            return True
        # A script may be started by another, so any that ran may have led to the one that reads it.
        is_scripted = any(relative.stem in script for script in self._scripts.values())
        starters = [script.name for script in self._scripts] if is_scripted else []
        hooks = filter(run.has_met, self._plugin.all_hooks)
        commands = [word for hook in hooks for word in (hook.text, *(hook.args or ()))]
        for skill in self._plugin.skills:
            if run.has_skill(skill):
                commands += _INCLUSION.findall(skill.body)
        if is_scripted:
            commands += [str(server.config) for server in self._plugin.servers]
        is_started = any(name in each for name in [relative.name, *starters] for each in commands)
        return is_started or any(map(run.has_run, starters))


def _text_of(file: Path) -> str:
    with contextlib.suppress(OSError):
        return read_source(file)
    return ""
