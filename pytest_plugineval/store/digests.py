"""Digests of files by name, content and mode, which are the same in any checkout."""

import hashlib
import os
import re
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path

from ..files import real, walk
from ..results.document import DOCUMENT_NAME, SUMMARY_NAME
from ..workspace.folders import Folders

# Caches, and what editors and Claude Code leave in a folder that somebody works in.
_LITTER = re.compile(
    r"\.(git|hypothesis|tox|nox|DS_Store|coverage|idea|vscode|.*_cache|.+\.sw[a-p]|#.+)"
    r"|.+~|settings\.local\.json"
)
# How a document, a report and pytest's JUnit begin. A shell's `>` leaves the file empty till then.
_OUTPUT = re.compile(
    rb'\Z|\{\s*"schemaVersion": ?\d+,\s*"claudeVersion"|.*<testsuite name="pytest"'
    rb'|.*<meta name="generator" content="pytest-plugineval">',
    re.DOTALL,
)
_CACHE_MARKS = ({"CACHEDIR.TAG"}, {"pyvenv.cfg"}, {DOCUMENT_NAME, SUMMARY_NAME})
# A commit's id holds its time, so a scaffold's repository is compared by content instead.
_GIT_STATE = (
    "git log --all --topo-order --format='%T %an %D %B' | LC_ALL=C sort; "
    "git log --format=%T; git symbolic-ref HEAD; git ls-files --stage"
)


class Trees:
    """Digests files and folders, each once. A plugin's caches and litter do not count."""

    def __init__(self) -> None:
        self._left_out: set[str] = set()
        self._trees: dict[tuple[Path, bool], str] = {}
        self._lock = threading.Lock()

    def leave_out(self, paths: Iterable[Path]) -> None:
        """These will not count as part of a plugin."""
        self._left_out.update(str(real(path)) for path in paths)

    def digest(self, root: Path, *, is_plugin: bool = False) -> str:
        with self._lock:
            if (root, is_plugin) not in self._trees:
                digest = hashlib.sha256()
                self._add(digest, str(root), "", is_plugin, ())
                self._trees[root, is_plugin] = digest.hexdigest()
            return self._trees[root, is_plugin]

    def _add(
        self, digest: "hashlib._Hash", path: str, name: str, is_plugin: bool, above: tuple[str, ...]
    ) -> None:
        """Follows links, as the agent's tools and the plugin's hooks would."""
        try:
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                    runs = os.fstat(file.fileno()).st_mode & 0o100
                digest.update(os.fsencode(f"{name}\0{content}{runs}"))
            elif os.path.isdir(path) and os.path.realpath(path) not in above:
                here = os.path.realpath(path)
                children = sorted(os.listdir(here))
                is_cache = any(marks.issubset(children) for marks in _CACHE_MARKS)
                if is_plugin and name and (here in self._left_out or is_cache):
                    return
                for child in children:
                    below = f"{here}/{child}"
                    is_noise = is_plugin and (
                        _LITTER.fullmatch(child)
                        or below in self._left_out
                        or (not name and _is_output(below))
                    )
                    if child != "__pycache__" and not is_noise:
                        self._add(digest, below, f"{name}/{child}", is_plugin, (*above, here))
        except OSError:
            digest.update(os.fsencode(f"{name}\0unreadable"))


def _is_output(path: str) -> bool:
    """Of an earlier pass. People run pytest at the top of their plugin, with changing options."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    if not path.endswith((".json", ".xml", ".html")):
        return path.endswith(".log")
    with open(path, "rb") as file:
        return bool(_OUTPUT.match(file.read(500)))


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
