"""Finds the skill that a file is about, and the plugin that gives it its name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..files import inside, real
from ..layout import MARKETPLACE, holds_skills, is_skill, manifest_path
from ..subject.components import Skill
from ..subject.loading import load_plugin, marketplace_plugins
from ..subject.plugin import Plugin
from .case import Location
from .skill_discovery import skills_under

_PLUGIN_ABOVE_SKILL = 5  # folders, as in plugins/NAME/skills/GROUP/SKILL
_PROJECT_ABOVE_FILE = 4
_OTHER_PARTS = ("commands", "agents", "hooks/hooks.json", ".mcp.json")


class Subject(NamedTuple):
    """The plugins that a file tests, and the one skill of theirs that it is about, if known."""

    plugins: Sequence[Plugin]
    skill: Skill | None = None
    may_be_whole: bool = False
    """The file belongs to no one skill, and there is one plugin that it may be about."""


class Subjects:
    """Loads each plugin once. With `named`, which the user gave, it looks for no others."""

    def __init__(
        self, load: Callable[[Path], Plugin] = load_plugin, named: Sequence[Plugin] = ()
    ) -> None:
        self._named = named
        self._load = cache(load)
        self._load_as_project = cache(lambda root: load_plugin(root, as_project=True))
        self._marketplace = cache(self._listed_in)
        self._by_file = cache(_skills_by_file)
        self._under = cache(self._plugins_under)

    def at(self, root: Path) -> list[Plugin]:
        """What a folder offers: itself, its marketplace's plugins, or the skills under it."""
        if self._named:
            return list(self._named)
        if manifest_path(root):
            return [self._load(real(root))]
        if is_skill(root):
            return [self.holder_of(root)]
        return self._marketplace(root) or self._under(root)

    def around(self, location: Location) -> list[Plugin]:
        """What the nearest folder above a file offers."""
        return next(filter(None, map(self.at, _tops(location))), [])

    def within_reach(self, location: Location) -> Iterator[Plugin]:
        """Every plugin that a file may mean by a name, the nearest first."""
        if self._named:
            yield from self._named
            return
        for top in _tops(location):
            yield from self.at(top)
            yield from self._marketplace(top)
            yield from self._under(top)

    def of(self, location: Location, names: Sequence[str]) -> Subject:
        """The subject of a file about one skill. `names` are what the file calls that skill."""
        nearest = next(filter(holds_skills, _tops(location)), None)
        own = self._skill_at(nearest) if nearest and is_skill(nearest) else None
        if own and own.skill and (not names or any(answers_to(own.skill, n) for n in names)):
            return own
        folders = [folder.name.removesuffix("-workspace") for folder in location.file.parents[:3]]
        # A skill's own file may name it loosely, so only its own plugin is searched for a better.
        pool = list(own.plugins if own else self.within_reach(location))
        for name in [*names, *([] if own else folders)]:
            for plugin in pool:
                skill = next((each for each in plugin.skills if answers_to(each, name)), None)
                if skill:
                    return Subject(self._named or [plugin], skill)
        if own:
            return own
        plugins = self.around(location)
        skills = [skill for plugin in plugins for skill in plugin.skills if not skill.is_command]
        return Subject(plugins, skills[0] if len(skills) == 1 else None, len(plugins) == 1)

    def holder_of(self, folder: Path) -> Plugin:
        """The plugin that a skill is part of; failing any, the skill alone."""
        for above in (folder, *folder.parents[:_PLUGIN_ABOVE_SKILL]):
            own = [self._load(real(above))] if manifest_path(above) else []
            for plugin in (*own, *self._marketplace(above)):
                is_broken_home = plugin.problem and above / "skills" == folder.parent
                if is_broken_home or self._skill_in([plugin], folder):
                    return plugin
            if (above / ".git").exists():
                break
        if folder.parent.name != "skills":
            return self._load(real(folder))
        top = folder.parent.parent
        if not top.name.startswith(".") and any((top / part).exists() for part in _OTHER_PARTS):
            return self._load(real(top))  # a plugin needs no manifest
        return self._load_as_project(real(folder.parent))

    def _skill_at(self, folder: Path) -> Subject | None:
        plugins = self._named or [self.holder_of(folder)]
        skill = self._skill_in(plugins, folder)
        return Subject(plugins, skill) if skill or not self._named else None

    def _skill_in(self, plugins: Iterable[Plugin], folder: Path) -> Skill | None:
        file = real(folder / "SKILL.md")
        return next(filter(None, (self._by_file(each).get(file) for each in plugins)), None)

    def _listed_in(self, folder: Path) -> list[Plugin]:
        if not (folder / MARKETPLACE).is_file():
            return []
        listed = marketplace_plugins(real(folder))
        return [self._load(each.root) if manifest_path(each.root) else each for each in listed]

    def _plugins_under(self, top: Path) -> list[Plugin]:
        return list(dict.fromkeys(map(self.holder_of, skills_under(top))))


def subjects_of(root: Path) -> list[Plugin]:
    """The plugins and skills that a folder offers, under the names that Claude Code gives them."""
    return Subjects().at(root)


def _tops(location: Location) -> Iterator[Path]:
    """The folders in which a file's skill may lie. Above the target, only a project's top does."""
    for number, folder in enumerate(location.file.parents):
        is_repository = (folder / ".git").exists()
        if inside(folder, location.root):
            yield folder
        elif number > _PROJECT_ABOVE_FILE or folder == Path.home():
            return
        elif is_repository or holds_skills(folder):
            yield folder
        if is_repository:
            return


def _skills_by_file(plugin: Plugin) -> dict[Path, Skill]:
    return {real(skill.path): skill for skill in plugin.skills}


def answers_to(skill: Skill, name: str) -> bool:
    """Whether an author may mean this skill by a name: its id, its own name or its folder's."""
    known = [*skill.aliases, skill.id.rpartition(":")[2]]
    if not skill.is_command:
        known.append(skill.path.parent.name)
    return name.strip().removeprefix("/").lower() in map(str.lower, known)
