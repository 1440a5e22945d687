"""Which files a plugin's skills, agents, hooks and manifest name, inside it and around it.

This reads text, so it errs towards finding too much. What a named script names counts as well.
"""

import json
import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..files import MIB, inside, real, walk
from .plugin import Plugin

_ENTRY_FILES = {"plugin.json", ".mcp.json", ".lsp.json", "settings.json"}
_ENTRY_FOLDERS = {"commands", "agents", "hooks", "bin", "output-styles", "monitors", "workflows"}
_PROSE = (".md", ".markdown", ".txt", ".rst")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_CACHES = {".git", "__pycache__", ".hypothesis", ".tox", ".nox"}
_SYSTEM = re.compile(
    r"/(bin|sbin|lib\w*|etc|dev|proc|sys|run|nix|snap|System|Library|Applications|private"
    r"|usr/(?!src/)\w+|var/(log|lib|run|cache)|opt/(homebrew|local)|home/linuxbrew)/"
)
_LARGEST_READ = 2 * MIB

_NAME = r"[\w.@+-]+"
_WORD = re.compile(_NAME)
_MAY_HOLD_PATH = re.compile("[/\"']")
_PATH = re.compile(rf"""(?<=["']){_NAME}(?=["'])|(?:{_NAME})?(?:/{_NAME})+/?|{_NAME}/""")
# A folder's name may hold spaces, so this takes in what follows, up to the next such path.
_CLIMB = re.compile(r"""\.\./(?:(?! \S*\.\./)[^\n"'`$*<>|;(){}\[\]\\])+""")
_FROM_ROOT = re.compile(r"""PLUGIN_ROOT\}?\\?["']?/\Z""")
_COMPUTED_CLIMB = re.compile(r"""\.\.[/"']|/\.\.|dirname|\.parent|show-toplevel|%/""")
_BUILT_PATH = re.compile(
    rf"""(?:[}})"']/|\$\w+/|["'](?=[\w.@+/-]+["'])|\b(?:import|from) +)({_NAME}(?:/{_NAME})*)"""
)
_IMPORT = re.compile(r"""(?m)(?:^\s*(?:import|from) +\.*|^pytest_plugins\W+)(\w+)""")
_ABSOLUTE = re.compile(rf"""(?:^|[\s"'=(:])((?:/{_NAME}){{2,}})""")
_WRITTEN_TO = re.compile(r"""(?:>|\btee(?: -a)?|\btouch)\s*\\?["']?[^\s"']+""")
# Programs that find an environment or a build without being told where it is.
_IMPLIED = {
    **dict.fromkeys(("uv", "poetry", "pdm"), ".venv"),
    **dict.fromkeys(("npm", "npx", "pnpm", "yarn"), "node_modules"),
    **dict.fromkeys(("dotenv", "load_dotenv"), ".env"),
    "cargo": "target",
}


@dataclass
class References:
    """What a plugin's text names."""

    words: set[str] = field(default_factory=set)
    """Every word that might be a file's name."""
    path_words: set[str] = field(default_factory=set)
    """The words that are written as part of a path, or alone in quotes."""
    own_words: set[str] = field(default_factory=set)
    """Those of them that code uses, or that follow the plugin's root. A skill's bare `dist/` is
    more likely the user's."""
    outside: set[Path] = field(default_factory=set)
    """What lies outside the plugin and is reached by a path relative to it."""
    absolute: set[Path] = field(default_factory=set)
    """The files and folders that its code names by their absolute paths."""
    link_targets: set[Path] = field(default_factory=set)
    """Where its links lead, even if nothing is there."""

    def names(self, path: Path) -> bool:
        """Whether the text names this file or folder. "Run the tests" names no folder."""
        if path.is_dir():
            return path.name in self.path_words
        return path.name in self.words or path.stem in self.words


def is_cache(name: str) -> bool:
    """Whether a folder of this name is a tool's own, and no part of what it works on."""
    return name in _CACHES or bool(re.fullmatch(r"\..*_cache|.*\.egg-info", name))


def is_installed(folder: Path) -> bool:
    """Whether a package manager or a compiler fills a folder. These can be very large."""
    marks = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")
    return folder.name == "node_modules" or any(os.path.exists(f"{folder}/{m}") for m in marks)


def is_prose(path: Path) -> bool:
    """Whether a file is for a model or a person to read, going by its name."""
    return path.name.lower().endswith(_PROSE) and not path.name.startswith("requirements")


def project_of(root: Path) -> Path | None:
    """The git checkout that holds a plugin, or else its marketplace."""
    folders = (root, *root.parents)
    for mark in (".git", ".claude-plugin/marketplace.json"):
        for folder in folders:
            if os.path.exists(folder / mark):
                return folder
    return None


def find_references(plugin: Plugin, is_left_out: Callable[[Path], bool]) -> References:
    """`is_left_out` tells the folders not to look into."""
    # These may be declared in a marketplace's entry, or in a file of any name.
    declared = [" ".join([hook.text, *(hook.args or ())]) for hook in plugin.all_hooks]
    declared += [json.dumps(server.config) for server in plugin.servers]
    declared += [json.dumps(plugin.entry)] if plugin.entry else []
    skills = [real(skill.path) for skill in plugin.skills]
    return _Reader(plugin.root, is_left_out).read(skills, "\n".join(declared))


def references_of_scripts(folder: Path, scripts: Iterable[Path]) -> References:
    """What scripts that belong to no plugin use, such as a case's, or a conftest.py in `folder`."""
    return _Reader(folder, lambda _: False).read_scripts(scripts)


class _Reader:
    """Starts at the plugin's components, and goes on to each file that has been named."""

    def __init__(self, root: Path, is_left_out: Callable[[Path], bool]) -> None:
        self._root = root
        self._is_left_out = is_left_out
        self._found = References()
        self._pending: list[Path] = []
        self._queued: set[Path] = set()
        self._indexed: set[Path] = set()
        self._seen_in_code: set[str] = set()
        self._seen_in_prose: set[str] = set()
        self._reached = cache(_reached)
        # The files that a word leads to: as a name, as a module, and as the end of a path.
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_module: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[str, list[Path]] = defaultdict(list)
        self._import_roots: list[Path] = []  # where Python may find a module with no help
        project = project_of(root)
        around = [each for each in root.parents if project and inside(each, project)]
        self._around = around or list(root.parents[:1])

    def read(self, skills: Iterable[Path], text: str) -> References:
        self._queue(skills)
        self._index(self._root, ())
        self._read_text(text, self._root / "plugin.json")
        return self._read_pending()

    def read_scripts(self, scripts: Iterable[Path]) -> References:
        self._queue(scripts)
        self._import_roots = [self._root, *self._around]
        return self._read_pending()

    def _read_pending(self) -> References:
        while self._pending:
            path = self._pending.pop()
            self._read_text(_text_of(path), path)
        return self._found

    def _queue(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self._queued:
                self._queued.add(path)
                self._pending.append(path)

    def _index(self, top: Path, known_as: tuple[str, ...]) -> None:
        """`known_as` is the path by which the plugin reaches `top`."""
        if top in self._indexed:
            return
        self._indexed.add(top)
        for name, entry in walk(top, lambda folder: self._enters(Path(folder))):
            parts = (*known_as, *name.split("/"))
            if entry.is_symlink():
                self._index_link(Path(entry), parts)
            elif entry.is_file():
                self._index_file(Path(entry), parts)

    def _enters(self, folder: Path) -> bool:
        return not (is_cache(folder.name) or is_installed(folder) or self._is_left_out(folder))

    def _index_link(self, link: Path, parts: tuple[str, ...]) -> None:
        target = real(link)
        self._found.link_targets.add(target)
        if inside(target, self._root):
            self._note_path(target.relative_to(self._root).parts)
        if target.is_file():
            self._index_file(target, parts)
        elif not inside(self._root, target) and self._enters(target):
            self._index(target, parts)

    def _index_file(self, path: Path, parts: tuple[str, ...]) -> None:
        name = parts[-1]
        if name != "SKILL.md":  # it may be another plugin's, in the same root
            self._by_name[name].append(path)
        for folder in parts[:-1]:
            self._by_folder[folder].append(path)
        if not is_prose(path):
            is_package = name.startswith(("index.", "__init__.", "__main__."))
            self._by_module[path.parent.name if is_package else path.stem].append(path)
        is_setting = name in _ENTRY_FILES and parts[:-1] in ((), (".claude-plugin",))
        if is_setting or parts[0] in _ENTRY_FOLDERS:
            self._queue([path])

    def _note_path(self, parts: Iterable[str], *, is_own: bool = True) -> None:
        for part in parts:
            if is_own:
                self._found.own_words.add(part)
            self._found.words.add(part)
            self._found.path_words.add(part)

    def _read_text(self, text: str, file: Path) -> None:
        is_code = not is_prose(file)
        # A large plugin repeats most of its words, and each need be looked at only once.
        seen = self._seen_in_code if is_code else self._seen_in_prose
        chunks = set(text.split()) - seen
        seen |= chunks
        self._read_words(" ".join(chunks), is_code)
        for path in self._climbs(text, file):
            self._add_outside(path)
        if is_code:
            for path in self._neighbours(text, file):
                self._add_outside(path)
            self._add_absolute(text)

    def _read_words(self, text: str, is_code: bool) -> None:
        words = {word.rstrip(".") for word in _WORD.findall(text)}
        self._found.words |= words
        if is_code:
            self._note_path(_IMPLIED[word] for word in words & _IMPLIED.keys())
        for word in words:
            self._queue(self._by_name.pop(word, ()))
            for module in word.split(".") if is_code else ():
                self._queue(self._by_module.pop(module, ()))
        for written in _PATH.findall(" ".join(filter(_MAY_HOLD_PATH.search, text.split()))):
            parts = written.strip("/").rstrip(".").split("/")
            is_anchored = written.startswith(("/", "../", "CLAUDE_"))
            self._note_path(parts, is_own=is_code or is_anchored)
            self._queue(self._by_folder.pop(parts[-1], ()))

    def _climbs(self, text: str, file: Path) -> Iterator[Path]:
        """What paths such as `../shared/lib.sh` lead to, from the file or a folder above it."""
        if "../" not in text:
            return
        above = [each for each in file.parents[1:] if inside(each, self._root)]
        for found in _CLIMB.finditer(text):
            is_from_root = _FROM_ROOT.search(text, max(0, found.start() - 20), found.start())
            starts = [self._root] if is_from_root else [file.parent, *above, self._root]
            reached = (self._reached(start, found[0]) for start in starts)
            path = next(filter(None, reached), None)
            if path:
                yield path

    def _neighbours(self, text: str, file: Path) -> Iterator[Path]:
        """What code may reach by a path that it computes, or by an import."""
        folders = [] if inside(file, self._root) else [file.parent]
        if _COMPUTED_CLIMB.search(text):
            folders += self._around
        for written in set(_BUILT_PATH.findall(text)) if folders else ():
            first = written.partition("/")[0]
            if not first.strip(".") or os.path.lexists(f"{self._root}/{first}"):
                continue
            for folder in folders:
                yield from filter(None, [self._reached(folder, written)])
        for module in set(_IMPORT.findall(text)) if self._import_roots else ():
            for folder in (file.parent, *self._import_roots):
                places = (f"{module}.py", f"{module}/__init__.py", f"src/{module}/__init__.py")
                found = (folder / place for place in places if os.path.exists(folder / place))
                yield from (each.parent if each.stem == "__init__" else each for each in found)
        if file.name.endswith(_JAVASCRIPT):
            self._note_path(["node_modules"])
            for folder in self._around:
                looked_up = (folder / "node_modules", folder / "package.json")
                yield from filter(os.path.exists, looked_up)

    def _add_outside(self, path: Path) -> None:
        target = real(path)
        is_own = inside(path, self._root) and not self._import_roots
        if is_own or path in self._found.outside or inside(self._root, target):
            return
        self._found.outside.add(path)
        if target.is_file():
            self._queue([target])
        elif self._enters(target):
            self._index(target, (target.name,))
            self._queue(each for each in self._by_folder[target.name] if not is_prose(each))

    def _add_absolute(self, text: str) -> None:
        for written in set(_ABSOLUTE.findall(_WRITTEN_TO.sub("", text))):
            path = real(written)
            if _SYSTEM.match(f"{written}/") or not path.exists():
                continue
            if path.is_file():
                self._found.absolute.add(path)
                self._queue([path])
            elif path.is_dir() and not self._is_too_wide(path):
                self._found.absolute.add(path)

    def _is_too_wide(self, folder: Path) -> bool:
        """A hook that guards the home, or ~/.ssh, names them without using them."""
        home = real(Path.home())
        is_setting = str(folder).startswith(f"{home}/.")
        held = (self._root.parent, home, real(tempfile.gettempdir()))
        return is_setting or any(inside(each, folder) for each in held)


def _reached(start: Path, written: str) -> Path | None:
    """As much of a written path as exists, if that is more than its leading `..`."""
    path = start
    reached = None
    for part in written.split("/"):
        if part in ("", ".", ".."):
            path = path.parent if part == ".." else path
            continue
        name = next((each for each in _spellings(part) if os.path.lexists(path / each)), None)
        if not name:
            break
        path = path / name
        reached = path
        if name != part and not name.startswith(part):  # the rest is other text
            break
    return reached


def _spellings(part: str) -> list[str]:
    """What a path's part may stand for, when a sentence or a command goes on after it."""
    words = part.split(" ")[:6]
    starts = [" ".join(words[:count]) for count in range(len(words), 0, -1)]
    starts += [words[0].rstrip(".,:!?"), re.split("[#,:]", words[0])[0]]
    modules = [starts[-1] + suffix for suffix in (".py", *_JAVASCRIPT, ".json")]
    return [name for name in (*starts, *modules) if name.strip(".") and "\0" not in name]


def _text_of(path: Path) -> str:
    """Empty for a file that is large, binary or unreadable."""
    try:
        if path.stat().st_size > _LARGEST_READ:
            return ""
        data = path.read_bytes()
    except OSError:
        return ""
    return "" if b"\0" in data else data.decode("utf-8", "replace")
