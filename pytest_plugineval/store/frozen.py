"""The copies of plugins that runs are given, so that no edit reaches a run or its key."""

import contextlib
import json
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ..files import inside, real
from ..subject.loading import load_copy
from ..subject.plugin import Plugin
from ..subject.references import is_installed, project_of
from ..transcript import ToolCall
from .contents import Contents, survey
from .digests import stamp_of

_LONG_AGO = (1, 2)  # an access time before the modification time is updated even under relatime


class FrozenCopy:
    """A plugin's folder as it was when the pass began, less all that is private.

    It lies in a `mirror` of the folders above it, so relative paths lead where they did. With no
    mirror nothing is copied, and it only says what the key would be.
    """

    def __init__(self, contents: Contents, mirror: Path | None) -> None:
        self.contents = contents
        self.mirror = mirror
        origin = contents.root
        parts = [*contents.folders, *contents.files, *contents.links, *contents.references.outside]
        outside = [part.parent for part in parts if not inside(part, origin)]
        self._top = Path(
            os.path.commonpath([origin.parent, project_of(origin) or origin, *outside])
        )
        self._passages: list[Path] = []
        self._is_surrounded = False
        self._stamp = stamp_of(contents.files)
        if mirror:
            self._copy()
        self.root = self.place_of(origin)
        self.digest = contents.digest(self.place_of)

    def place_of(self, path: Path) -> Path:
        """Where the copy of one of the original's paths lies."""
        if not self.mirror:
            return path
        return Path(f"{self.mirror}/{str(path)[len(str(self._top)) :]}")

    @cached_property
    def shown(self) -> list[Path]:
        """What an agent may read besides the copy. A history may name the original."""
        linked = self.contents.linked
        origin = self.contents.root
        packages = [real(path) for path in self.contents.in_place if is_installed(path)]
        return [origin, *linked, *map(self.place_of, linked), *packages]

    @cached_property
    def for_hooks(self) -> list[Path]:
        """What the plugin's own programs may read besides."""
        contents = self.contents
        return [*filter(None, [self.mirror]), *contents.in_place, *contents.for_hooks]

    @property
    def is_original_edited(self) -> bool:
        return stamp_of(self.contents.files) != self._stamp

    def surround(self) -> None:
        """Links all else in the folders above, for a program that finds it in some unseen way."""
        if self._is_surrounded or not self.mirror:
            return
        self._is_surrounded = True
        origin = self.contents.root
        parts = [origin, *self.contents.references.outside, *self.contents.linked]
        above = {folder for part in parts for folder in real(part).parents}
        for folder in above - {*self.contents.folders}:
            if inside(folder, self._top) and not self.place_of(folder).is_symlink():
                with contextlib.suppress(OSError):
                    self._add_passages(folder)
        if os.path.lexists(origin / ".git") and "git" in self.contents.references.words:
            self._link(origin / ".git", origin / ".git")

    def passage_taken(self) -> Path | None:
        """A path that `surround` linked and that has been used, as far as the disk records it."""
        for link in self._passages:
            with contextlib.suppress(OSError):
                if link.lstat().st_atime > max(_LONG_AGO):
                    return link.readlink()
        return None

    def show(self, folder: Path) -> Path | None:
        """Links a folder that was left out, such as a case's fixtures, into the copy.

        Returns the link, or None for a folder that has no place there.
        """
        if not (self.mirror and inside(folder, self.contents.root)):
            return None
        self._link(folder, folder)
        return self.place_of(folder)

    def incidentals_read(self, calls: Sequence[ToolCall]) -> list[Path]:
        """Those of the incidental files and folders that a run's tools may have read."""
        given = "\n".join(json.dumps(call.input, ensure_ascii=False) for call in calls)
        roots = "|".join(re.escape(str(root)) for root in (self.root, self.contents.root))
        # Each as far as its first wildcard, and relative to the plugin.
        reached = set(re.findall(rf"""(?:{roots})/?([^\s"'\\*?\[{{;|&)]*)""", given))
        if not reached:
            return []
        starts = tuple("" if ".." in path else path.removeprefix("./") for path in reached)
        copied = {*self.contents.files, *self.contents.folders}
        return [
            path
            for path in self.contents.incidental
            if path.name in given
            or (path in copied and self.contents.name_of(path).startswith(starts))
        ]

    def _copy(self) -> None:
        contents = self.contents
        for folder in contents.folders:
            os.makedirs(self.place_of(folder), exist_ok=True)
        for file in contents.files:
            copy = self.place_of(file)
            if not inside(file, contents.root):
                copy.parent.mkdir(parents=True, exist_ok=True)
            # A file that has gone, or may not be read, is no more readable for being left out.
            with contextlib.suppress(FileNotFoundError, PermissionError):
                shutil.copy2(file, copy)
        for link in contents.links:
            self._link(link, self._destination(link))
        for path in (*contents.in_place, *contents.incidental, *contents.for_hooks):
            if inside(path, self._top):
                self._link(path, path)

    def _destination(self, link: Path) -> Path:
        target = real(link)
        if not inside(target, self._top):
            return target
        return Path(os.path.relpath(target, link.parent))

    def _link(self, path: Path, destination: Path) -> bool:
        """Puts a link in a path's place, unless something is there."""
        link = self.place_of(path)
        if os.path.lexists(link) or real(link.parent) != link.parent:
            return False  # nothing may be written through a link, into the user's folders
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(destination)
        return True

    def _add_passages(self, folder: Path) -> None:
        for path in folder.iterdir():
            is_added = not inside(self.root, path) and self._link(path, path)
            # Git and Claude Code look for their own dot files in every folder above.
            if is_added and not path.name.startswith((".git", ".claude", ".mcp", ".ignore", ".rg")):
                os.utime(self.place_of(path), _LONG_AGO, follow_symlinks=False)
                self._passages.append(self.place_of(path))


class Freezer:
    """Copies each plugin once, when it is first asked for. Any thread may ask.

    `hidden` gives what is known to be private. With no `new_folder`, nothing is copied.
    """

    def __init__(
        self,
        hidden: Callable[[], Iterable[Path]],
        secrets: Sequence[str],
        new_folder: Callable[[], Path] | None,
    ) -> None:
        self._hidden = hidden
        self._secrets = secrets
        self._new_folder = new_folder
        self._copies: dict[tuple[Path, str], FrozenCopy] = {}
        self._plugins: dict[Plugin, Plugin] = {}
        self._lock = threading.RLock()

    def copy_of(self, plugin: Plugin) -> FrozenCopy:
        with self._lock:
            key = (plugin.root, plugin.name)
            if key not in self._copies:
                contents = survey(plugin, self._hidden(), self._secrets)
                mirror = self._new_folder() if self._new_folder else None
                self._copies[key] = FrozenCopy(contents, mirror)
            return self._copies[key]

    def loaded(self, plugin: Plugin) -> Plugin:
        """The plugin as read from its copy."""
        with self._lock:
            if plugin not in self._plugins:
                self._plugins[plugin] = load_copy(plugin, self.copy_of(plugin).root)
            return self._plugins[plugin]
