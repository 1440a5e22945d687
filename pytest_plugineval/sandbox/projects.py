"""Finds the projects that lie inside folders which the sandbox shows, such as /opt/app.

A checkout holds a suite's answers many times over: in its history, its other plugins and its old
results. It is hidden whole, and what a run needs of it shows through.
"""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..files import inside, real

# Other checkouts are looked for in these, down to this many levels.
SEARCHED = {"/opt": 3, "/usr/local": 3, "/usr/share": 1, "/usr/lib": 1, "/usr": 1}
# Programs need these, even if somebody has made a repository of one.
_SHARED = re.compile(
    r"/(usr(/local)?/?)?(s?bin|lib\w*|share|include|etc|opt|sys|snap)?|/(nix|gnu)/store"
)
_OF_PLUGINS = {".claude-plugin", "evals"}
_MARKERS = {".git", ".hg", ".svn", ".jj", ".env", "pyproject.toml", "package.json", *_OF_PLUGINS}
_PRIVATE = (".git", ".hg", ".svn", ".jj", ".env*", ".claude", "evals")
_NOT_SEARCHED = {"bin", "sbin", "include", "man", "node_modules", "site-packages"}


def projects_around(paths: Iterable[Path], toolchains: Collection[Path]) -> Iterator[Path]:
    """What to hide so that nothing shows of the projects which these resolved paths belong to."""
    for path in paths:
        roots = [folder for folder in path.parents if _names_in(folder) & _MARKERS]
        for root in (path, *roots):
            if root in toolchains or _SHARED.fullmatch(str(root)):
                yield from (entry for pattern in _PRIVATE for entry in root.glob(pattern))
            else:
                yield root
            yield from _repository_of(root)


def other_projects(toolchains: Collection[Path]) -> Iterator[Path]:
    """Projects in the system's folders. Many tools are installed by cloning them, and stay."""
    pending = [(Path(folder), depth) for folder, depth in SEARCHED.items()]
    while pending:
        folder, depth = pending.pop()
        names = _names_in(folder)
        if _is_project(folder, names, toolchains):
            yield folder
        elif depth and not (folder in toolchains and names & {"bin", "libexec"}):
            below = [folder / name for name in names - _NOT_SEARCHED]
            pending += [(each, depth - 1) for each in below if not each.is_symlink()]


def _is_project(folder: Path, names: set[str], toolchains: Collection[Path]) -> bool:
    if _SHARED.fullmatch(str(folder)) or folder in toolchains:
        return False
    if names & {".env", *_OF_PLUGINS}:
        return True
    programs = [folder / "bin", folder / "shims"]
    is_tool = any(inside(path, own) for path in toolchains for own in programs)
    return ".git" in names and not is_tool and not _in_a_toolchain(folder, toolchains)


def _in_a_toolchain(folder: Path, toolchains: Collection[Path]) -> bool:
    """A version manager's plugins and Homebrew's taps are clones that it needs."""
    return any(
        parent in toolchains and not _SHARED.fullmatch(str(parent)) for parent in folder.parents
    )


def _repository_of(root: Path) -> Iterator[Path]:
    """A worktree or a submodule keeps its history elsewhere, often in another checkout."""
    with contextlib.suppress(OSError, ValueError):
        pointer = (root / ".git").read_text("utf-8")
        history = real(root / pointer.removeprefix("gitdir:").strip())
        if history.parent.name == "worktrees":
            history = history.parent.parent
        yield history
        if history.name == ".git" and not _SHARED.fullmatch(str(history.parent)):
            yield history.parent
    if (root / ".git").is_symlink():
        yield real(root / ".git")


def _names_in(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()
