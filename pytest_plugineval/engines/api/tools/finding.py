"""Glob, and the walk over a folder that it shares with Grep."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from pydantic import Field

from ....errors import ToolError
from ....files import real, walk
from .base import BuiltInCall, ToolContext, ToolResult, deny_if
from .patterns import LimitedPattern, SearchTime

MOST_PATHS = 100


def search_root(context: ToolContext, given: str | None) -> Path:
    """The resolved path, if the run may search there."""
    root = real(context.directory.resolve(given or "."))
    deny_if(context.workspace.access.search_refusal(root))
    if not root.exists():
        raise ToolError(f"{root} does not exist.")
    return root


def glob_matcher(limit: SearchTime, *patterns: str) -> Callable[[str], bool]:
    """A pattern without a slash fits a name at any depth."""
    from wcmatch import glob

    flags = (
        glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE | glob.NEGATE | glob.NEGATEALL
    )
    try:
        wanted, unwanted = glob.translate([p.removeprefix("./") for p in patterns], flags=flags)
        includes = [LimitedPattern(each, limit) for each in wanted]
        excludes = [LimitedPattern(each, limit) for each in unwanted]
    except Exception as error:  # the library's own limits have no public class
        raise ToolError(f"The pattern cannot be used: {error}") from None

    def fits(name: str) -> bool:
        is_included = any(each.search(name) for each in includes)
        return is_included and not any(each.search(name) for each in excludes)

    return fits


def shown(path: str, context: ToolContext) -> str:
    """A path as the model is shown it: relative, if it is in the workspace."""
    return path.removeprefix(f"{context.workspace.folders.work}/")


def modified(entry: os.DirEntry[str]) -> int:
    """When an entry was last changed."""
    return entry.stat(follow_symlinks=False).st_mtime_ns


class Glob(BuiltInCall):
    """Lists the files whose paths fit a pattern such as src/**/*.py, oldest first."""

    pattern: str
    path: str | None = Field(default=None, description="The folder to search")

    async def run(self, context: ToolContext) -> ToolResult:
        folder = self.path or "."
        pattern = self.pattern
        if pattern.startswith(("/", "../", "~/")):
            fixed = re.split(r"[*?\[{]", pattern)[0].rpartition("/")[0]
            folder = os.path.join(folder, fixed or "/")
            pattern = pattern[len(fixed) + 1 :]
        root = search_root(context, folder)
        if not root.is_dir():
            raise ToolError(f"{root} is not a folder.")

        def find() -> list[tuple[int, str]]:
            fits = glob_matcher(SearchTime(), pattern)
            files = (e for name, e in walk(root) if not e.is_dir() and fits(name))
            return sorted((modified(entry), entry.path) for entry in files)

        found = await context.compute(find)
        names = [shown(path, context) for _, path in found[:MOST_PATHS]]
        text = "\n".join(names) or "No file fits."
        if len(found) > MOST_PATHS:
            text += f"\n({len(found) - MOST_PATHS} more; narrow the search)"
        return ToolResult(text, {"filenames": names, "numFiles": len(names)})
