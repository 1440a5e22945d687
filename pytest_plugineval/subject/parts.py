"""Finds a plugin's skills, commands, agents and styles, under the names that Claude Code gives."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..errors import FileError
from ..files import real, walk
from ..layout import manifest_path
from ..parsing.partfile import PartFile, parse_part, read_part
from ..parsing.yamlfile import SourceLine
from ..text import Json
from .components import EFFORTS, Agent, Skill, effort_in, switch, text
from .hooks import DeclaredHooks
from .ordering import Collated, collated
from .reading import Reading

_SKILL_FILE = "SKILL.md"
_DEFAULT_FOLDERS = {"commands": "commands", "agents": "agents", "outputStyles": "output-styles"}
# The keys of a command in the manifest, as its frontmatter would have them.
_COMMAND_KEYS = {"description": "description", "model": "model", "allowedTools": "allowed-tools"}


def read_parts(reading: Reading) -> None:
    """Commands come first, so that one hides the skill of its name."""
    reader = _PartsReader(reading)
    if not reading.plugin.is_project:
        reader.read_commands()
        reader.read_agents()
        reader.read_styles()
    reader.read_skills()


class _PartsReader:
    """Reads a plugin's parts from where its manifest and Claude Code's defaults put them."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._plugin = reading.plugin
        self._root = reading.root
        self._skills_by_file: dict[Path, Skill] = {}

    def read_commands(self) -> None:
        inline = self._reading.fields.get("commands")
        if isinstance(inline, dict):
            for name, command in inline.items():
                self._read_inline_command(name, command)
        for top in self._tops("commands"):
            self._read_commands_at(top)

    def read_agents(self) -> None:
        agents: dict[str, tuple[Agent, Path]] = {}
        for segments, part in self._parts("agents"):
            agent = Agent.from_file(self._plugin.name, segments, part.front, part.body)
            if agent.id in agents:
                self._warn_hidden(agents[agent.id][1], agent.id, part.path)
            if not agent.description and not part.slips:
                self._warn(part.path, f"{agent.id} is listed without a `description`; add one")
            agents[agent.id] = (agent, part.path)
        self._plugin.agents = [agent for agent, _ in agents.values()]

    def read_styles(self) -> None:
        styles = (part for _, part in self._parts("outputStyles"))
        self._plugin.styles = [s.body for s in styles if switch(s.front, "force-for-plugin")]

    def read_skills(self) -> None:
        for top in self._skill_tops():
            if top.is_file():
                self._warn(top, "this is left out: `skills` takes folders; name the one it is in")
            elif _is_skill(top):
                self._read_lone_skill(top)
            else:
                for entry in sorted(_entries_of(top), key=_skill_order):
                    self._read_listed_skill(entry)
        for name in ("skills", "commands", "agents", "hooks"):
            misplaced = self._root / ".claude-plugin" / name
            if misplaced.is_dir() and ".claude-plugin" not in str(self._reading.fields.get(name)):
                self._warn(
                    misplaced, "Claude Code does not look here; move it to the plugin's root"
                )

    def _skill_tops(self) -> list[Path]:
        """The folders that are a skill, or hold some."""
        plugin = self._plugin
        default = self._root / "skills"
        named = self._reading.paths("skills")
        if named and plugin.entry and plugin.entry["source"].rstrip("/") == ".":
            return named  # a marketplace's plugins divide its skills among them
        if default.is_dir() and not (plugin.is_project and self._root.name == "skills"):
            if _is_skill(self._root) and self._root not in named:
                cure = 'add "skills": "./" to the manifest, or move it into skills/'
                self._warn(self._root / _SKILL_FILE, f"this is hidden by skills/; {cure}")
            return list(dict.fromkeys([default, *named]))
        if "skills" in self._reading.fields:
            return named
        if _is_skill(self._root):
            return [self._root]
        is_bare = not (plugin.manifest or manifest_path(self._root))
        plugin.is_skill_folder = is_bare and any(map(_is_skill, _entries_of(self._root)))
        return [self._root] if plugin.is_skill_folder else []

    def _read_lone_skill(self, folder: Path) -> None:
        part = self._file(folder / _SKILL_FILE)
        if part:
            own_name = self._plugin.origin.name if folder == self._root else folder.name
            self._add_skill(_plain(text(part.front, "name") or own_name), part)
        if folder == self._root / "skills" and any(map(_is_skill, _entries_of(folder))):
            self._warn(folder / _SKILL_FILE, "this hides the skills beside it; give it a folder")

    def _read_listed_skill(self, entry: Path) -> None:
        if _is_skill(entry):
            part = self._file(entry / _SKILL_FILE)
            if part:
                self._add_skill(entry.name if self._plugin.is_project else _plain(entry.name), part)
        elif entry.is_symlink() and not entry.exists():
            self._warn(entry, "this link leads nowhere, so no skill is loaded; mend it")
        elif any(each.name.lower() == "skill.md" for each in _entries_of(entry)):
            self._warn(entry, "this is not a skill until its file is named SKILL.md exactly")
        elif entry.parent != self._root / "skills":
            return
        elif entry.suffix == ".md" and entry.is_file() and _reads_like_a_skill(entry):
            self._warn(entry, f"this is not a skill until it is moved to {entry.stem}/SKILL.md")
        elif any(map(self._is_unnamed_skill, _entries_of(entry))):
            cure = f'add "./skills/{entry.name}" to the manifest\'s `skills`'
            self._warn(entry, f"the skills in here lie too deep to be found; {cure}")

    def _is_unnamed_skill(self, folder: Path) -> bool:
        named = {self._root / str(written) for _, written in self._reading.entries("skills")}
        return _is_skill(folder) and not named & {folder, folder.parent}

    def _read_inline_command(self, name: str, command: Json) -> None:
        if command.get("source"):
            path = self._reading.path(("commands", name, "source"), command["source"])
            if path and path.is_dir():
                self._read_commands_at(path)
            part = self._file(path) if path and path.is_file() else None
        else:
            part = parse_part(self._reading.manifest_path, command["content"])
        if part:
            for key, front_key in _COMMAND_KEYS.items():
                if command.get(key):
                    part.front.put(front_key, command[key], SourceLine(part.path, 1))
            self._add_skill(name, part, is_command=True, among_commands=True)

    def _read_commands_at(self, top: Path) -> None:
        """A folder with a SKILL.md is one skill, and nothing else in it is a command."""
        folders: dict[Path, list[Path]] = {}
        for path in self._markdown_at(top):
            folders.setdefault(path.parent, []).append(path)
        skill_files = {
            folder: path
            for folder, paths in folders.items()
            for path in paths
            if path.name.lower() == "skill.md" and path != top
        }
        for folder, paths in folders.items():
            holders = [each for each in (folder, *folder.parents) if each in skill_files]
            skill_file = skill_files[holders[-1]] if holders else None
            for path in paths:
                is_skill = path == skill_file
                if skill_file and not is_skill:
                    if _reads_like_a_skill(path):
                        owner = os.path.relpath(skill_file, self._root)
                        self._warn(path, f"this is no command but a file of {owner}; move it out")
                    continue
                part = self._file(path)
                if part:
                    name = ":".join(_segments(folder if is_skill else path, top))
                    self._add_skill(name, part, is_command=not is_skill, among_commands=True)

    def _add_skill(
        self, name: str, part: PartFile, *, is_command: bool = False, among_commands: bool = False
    ) -> None:
        plugin = self._plugin
        declared = DeclaredHooks(plugin.name, part.path)
        if part.front.get("hooks"):
            declared.read_events(part.front["hooks"], ("hooks",))
        for slip in declared.fatal or declared.ignored:
            place = part.front.places["hooks"]
            self._reading.warn(place.error(slip.problem), "these hooks are ignored: ")
        skill = Skill(
            id=name if plugin.is_project else f"{plugin.name}:{name}",
            plugin=plugin.name,
            path=part.path,
            front=part.front,
            body=part.body,
            hooks=[] if declared.fatal else declared.hooks,
            is_command=is_command,
            among_commands=among_commands,
        )
        if part.path.suffix != ".json":  # the manifest may hold several
            first = self._skills_by_file.setdefault(real(part.path), skill)
            if first is not skill:
                if first.path != skill.path:
                    self._warn(part.path, f"this is left out: it is the same file as {first.id}")
                return
        self._note_if_unseen(skill, is_explained=bool(part.slips))
        plugin.skills.append(skill)

    def _note_if_unseen(self, skill: Skill, *, is_explained: bool) -> None:
        if not skill.model_may_invoke:
            return
        rivals = (s for s in self._plugin.skills if s.id == skill.id and s.model_may_invoke)
        rival = next(rivals, None)
        if rival:
            self._warn_hidden(skill.path, skill.id, rival.path)
        elif not skill.summary:
            cure = "mend its frontmatter" if is_explained else "give it a `description`, as text"
            self._warn(skill.path, f"{skill.id} is not listed to the model; {cure}")

    def _tops(self, key: str) -> list[Path]:
        """The manifest's paths replace the default folder."""
        default = self._root / _DEFAULT_FOLDERS[key]
        if key not in self._reading.fields:
            return [default]
        tops = self._reading.paths(key)
        named = tops + [skill.path for skill in self._plugin.skills]
        for name, entry in sorted(walk(default), key=lambda found: found[0]):
            path = Path(entry.path)
            if name.endswith(".md") and not any(path.is_relative_to(top) for top in named):
                self._warn(path, f"this is left out: the manifest's `{key}` does not name it")
        return tops

    def _parts(self, key: str) -> Iterator[tuple[list[str], PartFile]]:
        for top in self._tops(key):
            for path in self._markdown_at(top):
                part = self._file(path)
                if part:
                    yield _segments(path, top), part

    def _markdown_at(self, top: Path) -> list[Path]:
        """`top` itself may be a link, and nothing below it."""
        if top.is_file():
            return [top] if top.suffix == ".md" else []
        found = []
        for name, entry in sorted(walk(top), key=lambda each: collated(each[0])):
            is_markdown = name.lower().endswith(".md")
            if entry.is_symlink() and (is_markdown or os.path.isdir(entry)):
                self._warn(top / name, "Claude Code follows no link here; put a copy in its place")
            elif is_markdown and entry.is_file(follow_symlinks=False):
                found.append(top / name)
        return found

    def _file(self, path: Path) -> PartFile | None:
        try:
            part = read_part(path)
        except FileError as error:
            self._reading.warn(error, "this file is left out: ")
            return None
        for slip in part.slips:
            self._reading.warn(slip)
        if text(part.front, "effort") and not effort_in(part.front):
            cure = f"use one of {', '.join(EFFORTS)}"
            self._reading.warn(part.front.places["effort"].error(f"`effort` is ignored; {cure}"))
        return part

    def _warn_hidden(self, path: Path, name: str, winner: Path) -> None:
        other = os.path.relpath(winner, self._root)
        self._warn(path, f"this is hidden by {other}, which is also named {name}; rename one")

    def _warn(self, path: Path, problem: str) -> None:
        self._reading.warn(FileError(path, 1, problem))


def _entries_of(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _skill_order(folder: Path) -> tuple[Collated, bool, Collated]:
    """By the skill's name. Of two folders that give one name, that which spells it comes first."""
    name = _plain(folder.name)
    return collated(name), name != folder.name, collated(folder.name)


def _is_skill(folder: Path) -> bool:
    """Only the exact spelling counts, also where the file system takes any."""
    file = folder / _SKILL_FILE
    return os.path.isfile(file) and file in _entries_of(folder)


def _reads_like_a_skill(path: Path) -> bool:
    try:
        return "description" in read_part(path).front
    except FileError:
        return False


def _segments(path: Path, top: Path) -> list[str]:
    """The folders and the stem that name a part."""
    *folders, last = path.relative_to(top).parts or [top.name]
    return [*folders, last.removesuffix(".md")]


def _plain(name: str) -> str:
    """A skill's name has a dash for each other UTF-16 unit than these."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda odd: "--" if ord(odd[0]) > 0xFFFF else "-", name)
