"""Sorts a plugin's files by what they are to a run: the plugin itself, incidental, or private."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..files import MIB, inside, real
from ..layout import private_folders_of
from ..subject.loading import load_plugin
from ..subject.plugin import Plugin
from ..subject.references import References, find_references, is_cache, is_installed, project_of
from .digests import file_digest
from .private import is_env_file, is_private_file, is_private_folder

_LARGEST_COPIED = 64 * MIB
_OUTPUTS_DEPTH = 2
_LITTER = re.compile(r"__pycache__|\.(DS_Store|.+\.sw[a-p]|#.+|[0-9a-f]{32}\.partial)|.+~")
_INCIDENTAL_FILE = re.compile(
    r"(?i)(readme|change_?log|changes|history|licen[cs]e|copying|notice)([._-][\w-]+)?"
    r"(\.(md|markdown|txt|rst))?|\.coverage|.*\.log"
)
_SCRIPT = re.compile(r".*\.(py|sh|[cm]?js|ts|rb|json|ya?ml)")
_INCIDENTAL_FOLDERS = {"test", "tests", "__tests__", "LICENSES", ".vscode", ".idea"}
_MATERIAL = {"templates", "template", "assets", "examples", "references", "fixtures", "samples"}


@dataclass
class Contents:
    """A plugin's files, and those around it that it refers to. Each path is the original's."""

    root: Path
    references: References
    folders: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    links: list[Path] = field(default_factory=list)
    in_place: list[Path] = field(default_factory=list)
    """What runs use where it lies: installed packages, builds, huge files and far ones."""
    incidental: list[Path] = field(default_factory=list)
    """What runs may read and the plugin does not name, such as its README or its tests."""
    private: list[Path] = field(default_factory=list)
    """What no agent may read."""
    for_hooks: list[Path] = field(default_factory=list)
    """Those of the private ones that the plugin's own programs use."""
    linked: list[Path] = field(default_factory=list)
    """The targets of its links that lie outside it, and that an agent may read as part of it."""

    @property
    def leads_to_original(self) -> bool:
        """Whether a program in a copy of the plugin could end up in the original's files."""
        return bool(self.references.absolute or self.in_place)

    def digest(self, place_of: Callable[[Path], Path] = lambda path: path) -> str:
        """Of the files and links that are the plugin itself. It is the same in any checkout.

        `place_of` says where to read a file.
        """
        found = {self.name_of(file): file_digest(place_of(file)) for file in self._own(self.files)}
        found |= {self.name_of(link): self._destination(link) for link in self._own(self.links)}
        return hashlib.sha256(json.dumps(found, sort_keys=True).encode()).hexdigest()

    def name_of(self, path: Path) -> str:
        """A path relative to the plugin, which may begin with `..`."""
        if inside(path, self.root):
            return str(path)[len(str(self.root)) + 1 :]
        return os.path.relpath(path, self.root)

    def _own(self, paths: list[Path]) -> list[Path]:
        incidental = tuple(f"{path}/" for path in self.incidental)
        return [path for path in paths if not f"{path}/".startswith(incidental)]

    def _destination(self, link: Path) -> str:
        target = real(link)
        if not target.exists():
            return "nowhere"
        return "in place" if target in self.in_place else self.name_of(target)


def survey(plugin: Plugin, hidden: Iterable[Path] = (), secrets: Sequence[str] = ()) -> Contents:
    """`hidden` is what is known to be private."""
    return _Survey(plugin, hidden, secrets).contents


def text_digest(root: Path, hidden: Iterable[Path] = ()) -> str:
    """Tells one text of a plugin from another, in any checkout. Builds and packages are no text."""
    return survey(load_plugin(root), hidden).digest()


def is_litter(name: str) -> bool:
    """Whether Python, an editor or a file manager leaves files of this name as it works."""
    return bool(_LITTER.fullmatch(name))


def outline(plugin: Plugin) -> list[object]:
    """What a plugin's files may not say of it, since a marketplace's entry can."""
    return [plugin.name, plugin.is_project, plugin.manifest and plugin.manifest.fields]


class _Survey:
    """Walks a plugin, the targets of its links, and what it refers to."""

    def __init__(self, plugin: Plugin, hidden: Iterable[Path], secrets: Sequence[str]) -> None:
        root = plugin.root
        self._root = root
        self._hidden = {*hidden, *private_folders_of(root)}
        self._secrets = [os.fsencode(secret) for secret in secrets]
        self._project = project_of(root)
        self._seen = {root}
        self._plugin = plugin
        self._references = find_references(plugin, self._is_private_folder)
        self.contents = Contents(root, self._references)
        self._add_folder(root)
        for path in sorted(self._references.outside):
            self._add_reference(path)
        far = [path for path in sorted(self._references.absolute) if not inside(path, root)]
        self.contents.in_place += [path for path in far if not self._lies_in_private(path)]

    def _add(self, path: Path, beside: Sequence[str] = ()) -> None:
        if path in self._seen or is_litter(path.name):
            return
        self._seen.add(path)
        if self._is_private(path, beside):
            self._add_private(path)
        elif path.is_symlink() and not is_installed(path):
            self._add_link(path)
        elif path.is_dir():
            self._add_folder(path)
        elif path.is_file():
            self._add_file(path)

    def _add_folder(self, folder: Path) -> None:
        contents = self.contents
        is_root = folder == self._root
        if not is_root and (is_installed(folder) or is_cache(folder.name)):
            is_used = folder.name == "node_modules" or self._references.names(folder)
            (contents.in_place if is_used else contents.incidental).append(folder)
            holds_packages = folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()
            self._find_private(real(folder), 1 if holds_packages else _OUTPUTS_DEPTH)
            return
        if self._is_anothers_skill(folder):
            contents.incidental.append(folder)
        is_top = folder.parent == self._root
        if is_top and folder.name in _INCIDENTAL_FOLDERS and self._is_unnamed(folder):
            contents.incidental.append(folder)
        contents.folders.append(folder)
        names = _names_in(folder)
        for name in names:
            self._add(folder / name, names)

    def _find_private(self, folder: Path, depth: int) -> None:
        """Near the top of a folder too large to walk. Results are often written to `target/`."""
        names = _names_in(folder)
        for path in (folder / name for name in names):
            if path.is_symlink():
                continue
            if self._is_private(path, names):
                self.contents.private.append(path)
            elif depth > 1 and path.is_dir():
                self._find_private(path, depth - 1)

    def _is_anothers_skill(self, folder: Path) -> bool:
        """Several entries of a marketplace may share one root, each with some of its skills."""
        plugin = self._plugin
        if not (plugin.entry and inside(folder, self._root) and (folder / "SKILL.md").is_file()):
            return False
        is_own = any(inside(real(skill.path), folder) for skill in plugin.skills)
        is_below_own = any(inside(folder, real(skill.path).parent) for skill in plugin.skills)
        return not (is_own or is_below_own or self._references.names(folder))

    def _add_file(self, file: Path) -> None:
        contents = self.contents
        size = file.stat().st_size
        if file.name == ".gitignore" and size == len("*\n"):  # a pass leaves one in its folder
            return
        if size > _LARGEST_COPIED:
            contents.in_place.append(file)
            return
        contents.files.append(file)
        is_catalog = file == self._root / ".claude-plugin/marketplace.json"  # `outline` covers it
        if is_catalog or (file.parent == self._root and self._is_incidental(file, size)):
            contents.incidental.append(file)

    def _is_incidental(self, file: Path, size: int) -> bool:
        # A shell's `>` leaves an empty file until the pass has something to say.
        is_awaited = not size and file.suffix in (".json", ".xml", ".html", ".txt", ".out", ".md")
        is_paperwork = _INCIDENTAL_FILE.fullmatch(file.name) and not _SCRIPT.fullmatch(file.name)
        return bool(is_awaited or is_paperwork) and self._is_unnamed(file)

    def _is_unnamed(self, path: Path) -> bool:
        return not (self._references.names(path) or (path / "SKILL.md").exists())

    def _add_link(self, link: Path) -> None:
        contents = self.contents
        target = real(link)
        if self._lies_in_private(target):
            self._add_private(link)
            return
        contents.links.append(link)
        if link.parent == self._root and self._is_incidental(link, size=1):
            contents.incidental.append(link)  # such as a link to the marketplace's licence
        if not target.exists() or inside(target, self._root) or inside(self._root, target):
            return
        if link in contents.incidental:
            return
        if self._is_shared(target):
            contents.linked.append(target)
            self._add(target)
        elif target.is_file() or target.is_dir():
            contents.in_place.append(target)

    def _is_shared(self, target: Path) -> bool:
        """A link must not open up any folder of the machine, such as ~/.ssh."""
        if (target / "SKILL.md").is_file():
            return True
        if not (self._project and inside(target, self._project)):
            return False
        parts = target.relative_to(self._project).parts
        return not (inside(Path.home(), self._project) and parts[0].startswith("."))

    def _add_reference(self, path: Path) -> None:
        """With the links on the way to it, so that the same relative path leads to its copy."""
        target = real(path)
        if self._lies_in_private(target):
            self._add_private(target)
            return
        for step in filter(os.path.islink, (path, *path.parents)):
            link = real(step.parent) / step.name
            if link not in self._seen and not is_installed(link):
                self._seen.add(link)
                self.contents.links.append(link)
        steps = [each for each in (path, *path.parents) if not inside(self._root, each)]
        self._add(next(filter(is_installed, reversed(steps)), target))

    def _add_private(self, path: Path) -> None:
        self.contents.private.append(real(path))
        is_wanted = is_env_file(path) or path.name == "settings.local.json"
        if is_wanted and path.name in self._references.words:
            self.contents.for_hooks.append(path)

    def _lies_in_private(self, path: Path) -> bool:
        steps = (each for each in (path, *path.parents) if not inside(self._root, each))
        return any(self._is_private(each) for each in steps)

    def _is_private(self, path: Path, beside: Sequence[str] = ()) -> bool:
        if path in self._hidden or self._holds_secret(path):
            return True
        if path.is_dir():
            is_private = self._is_private_folder(path)
        else:
            is_private = path.is_file() and is_private_file(path, beside)
        return is_private and not self._is_material(path)

    def _is_private_folder(self, folder: Path) -> bool:
        return folder in self._hidden or is_private_folder(folder, _names_in(folder))

    def _is_material(self, path: Path) -> bool:
        """Whether it is a skill's own: a sample that it hands out, or its scripts' settings."""
        folders = Path(self.contents.name_of(path)).parts[:-1]
        is_in_material = not _MATERIAL.isdisjoint(folders) and path.name != ".git"
        is_skills_setting = is_env_file(path) and folders[:1] == ("skills",)
        return (is_in_material or is_skills_setting) and self._references.names(path)

    def _holds_secret(self, path: Path) -> bool:
        if not (path.name.startswith(".env") and path.is_file() and os.access(path, os.R_OK)):
            return False
        content = path.read_bytes()
        return any(secret in content for secret in self._secrets)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
