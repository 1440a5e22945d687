"""Digests of files by name, content and mode, which are the same in any checkout."""

import hashlib
import os
import stat
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..files import MIB, walk
from ..workspace.folders import Folders

_MOST_HASHED = 512 * MIB
_CACHES = ("__pycache__", ".cache")
# A commit's id holds its time, so a scaffold's repository is compared by content instead.
_GIT_STATE = (
    "git log --all --topo-order --format='%T %an %D %B' | LC_ALL=C sort; "
    "git log --format=%T; git symbolic-ref HEAD; git ls-files --stage"
)


def file_digest(path: Path | str) -> str:
    """Of a file's content, and of whether it can be run."""
    try:
        with open(path, "rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
            return f"{content}{os.fstat(file.fileno()).st_mode & 0o100}"
    except OSError:
        return "unreadable"


def stamp_of(paths: Iterable[Path | str]) -> str:
    """Changes whenever one of these files is written to, even if the edit is then undone."""
    digest = hashlib.sha256()
    for path in paths:
        try:
            status = os.stat(path)
            digest.update(f"{status.st_ino} {status.st_size} {status.st_ctime_ns}\n".encode())
        except OSError:
            digest.update(b"gone\n")
    return digest.hexdigest()


class Snapshot(NamedTuple):
    """A file or a folder at one time."""

    digest: str
    stamp: str
    taken: float
    """When the look at it began, by the monotonic clock."""


class Trees:
    """Digests the files and folders that runs read where they lie, and notices their edits."""

    def __init__(self) -> None:
        self._left_out: set[str] = set()
        self._snapshots: dict[Path, Snapshot] = {}
        self._locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)

    def leave_out(self, paths: Iterable[Path]) -> None:
        """These will not count as part of a folder."""
        self._left_out.update(map(str, paths))

    def digest(self, root: Path) -> str:
        return self.snapshot(root).digest

    def snapshot(self, root: Path, *, after: float = 0) -> Snapshot:
        """The last one, unless it was taken before `after`. So runs share the cost of a look."""
        with self._locks[root]:
            last = self._snapshots.get(root)
            if last and last.taken >= after:
                return last
            taken = time.monotonic()
            files = dict(_files(str(root), "", self._left_out, set()))
            stamp = stamp_of(files.values())
            digest = last.digest if last and last.stamp == stamp else _digest(files, stamp)
            self._snapshots[root] = Snapshot(digest, stamp, taken)
            return self._snapshots[root]


def _files(
    path: str, name: str, left_out: Collection[str], entered: set[str]
) -> Iterator[tuple[str, str]]:
    """Each file's name and path. Follows links, as the agent's tools and hooks would."""
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode) and not (name and path in left_out):
            yield name, path
        if not stat.S_ISDIR(mode):
            return
        folder = os.path.realpath(path)
        if folder in entered or (name and folder in left_out):
            return
        entered.add(folder)
        children = sorted(os.listdir(folder))
    except OSError:
        return
    for child in children:
        if child not in _CACHES:
            yield from _files(f"{folder}/{child}", f"{name}/{child}", left_out, entered)


def _digest(files: dict[str, str], stamp: str) -> str:
    size = sum(os.path.getsize(path) for path in files.values() if os.path.exists(path))
    if size > _MOST_HASHED:  # it then matches in this checkout only, which is safe
        return stamp
    digest = hashlib.sha256()
    for name, path in files.items():
        digest.update(os.fsencode(f"{name}\0{file_digest(path)}"))
    return digest.hexdigest()


def scaffolded(folders: Folders) -> str:
    """What the scaffold left in the run's home."""
    digest = hashlib.sha256()
    root = os.fsencode(folders.root)
    repositories = []

    def enter(folder: os.DirEntry[str]) -> bool:
        if all(os.path.exists(f"{folder.path}/{name}") for name in ("HEAD", "objects", "refs")):
            repositories.append(Path(folder.path))
            return False
        return folder.name not in ("__pycache__", ".cache", ".npm")

    found = list(walk(folders.home, enter))
    for repository in repositories:  # of its files, those that hold no commit's id
        inner = walk(repository, lambda folder: folder.name in ("hooks", "info"))
        own = ((n, entry) for n, entry in inner if n.startswith(("config", "hooks/", "info/ex")))
        found += [(f"{repository.relative_to(folders.home)}/{n}", entry) for n, entry in own]
    for name, entry in sorted(found, key=lambda pair: pair[0]):
        content = b""
        if entry.is_symlink():
            content = os.fsencode(os.readlink(entry))
        elif entry.is_file() and os.access(entry, os.R_OK):
            content = Path(entry).read_bytes()
        mode = entry.stat(follow_symlinks=False).st_mode & 0o170100
        digest.update(os.fsencode(f"{name}\0{mode}"))
        digest.update(hashlib.sha256(content.replace(root, b"")).digest())
    for repository in sorted(repositories):
        if any((repository / "objects").glob("*")):
            env = folders.environment(os.environ) | {"GIT_DIR": str(repository)}
            state = subprocess.run(
                ["sh", "-c", _GIT_STATE], cwd=repository.parent, env=env, capture_output=True
            )
            digest.update(state.stdout)
    return digest.hexdigest()
