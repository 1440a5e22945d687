"""Grep."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pathspec import GitIgnoreSpec
from pydantic import Field

from ....errors import ToolError
from ....files import inside, walk
from ....processes.machine import is_shortage
from ....settings import split_tools
from ....text import plural
from .base import BuiltInCall, ToolContext, ToolResult
from .files import LARGEST_FILE
from .finding import glob_matcher, modified, search_root, shown
from .patterns import LimitedPattern, SearchTime

LONGEST_LINE = 500
LONGEST_RESULT = 100_000

_PLAIN_TYPES = (
    "css csv dart go java json lua md php r scala sql svelte swift tf toml txt vue xml zig"
)
_TYPES = {name: name for name in _PLAIN_TYPES.split()} | {
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,hxx,h",
    "csharp": "cs",
    "html": "html,htm",
    "js": "js,jsx,mjs,cjs,vue",
    "kotlin": "kt,kts",
    "markdown": "md,markdown,mdx",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb,gemspec",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "solidity": "sol",
    "ts": "ts,tsx,mts,cts",
    "typescript": "ts,tsx,mts,cts",
    "yaml": "yaml,yml",
}

Hit = tuple[int, int, list[str]]  # the first and last line, from 0, and the matched texts


class Grep(BuiltInCall):
    """Searches the contents of files with a regular expression, as ripgrep does. Files that git
    ignores are skipped."""

    pattern: str
    path: str | None = Field(default=None, description="A file or folder")
    glob: str | None = Field(default=None, description="Only files that fit, such as *.{ts,tsx}")
    type: str | None = Field(default=None, description="Only this language, such as py")
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    ignore_case: bool = Field(default=False, alias="-i", description="Ignore case")
    numbered: bool = Field(default=True, alias="-n", description="Number the lines")
    only_match: bool = Field(default=False, alias="-o", description="Show only what matched")
    after: int | None = Field(default=None, alias="-A", description="Lines after a match")
    before: int | None = Field(default=None, alias="-B", description="Lines before a match")
    around: int | None = Field(default=None, alias="-C", description="Lines on both sides")
    context: int | None = None
    multiline: bool = Field(default=False, description="Let a match span lines")
    head_limit: int = Field(default=250, ge=0, description="The most lines to show; 0 for all")
    offset: int = Field(default=0, ge=0)

    async def run(self, context: ToolContext) -> ToolResult:
        root = search_root(context, self.path)
        return await context.compute(lambda: self._search(context, root))

    def _search(self, context: ToolContext, root: Path) -> ToolResult:
        compiled = self._compile()
        limit = SearchTime()
        rows: list[str] = []
        names = []
        total = 0
        wanted = self.offset + self.head_limit if self.head_limit else float("inf")
        for path in self._files(root, context.workspace.folders.home, limit):
            text = _text(path)
            if text is None:
                continue
            hits = self._hits(compiled, text, limit)
            first = next(hits, None)
            if not first:
                continue
            name = shown(path, context)
            names.append(name)
            if self.output_mode == "files_with_matches":
                rows.append(name)
            elif self.output_mode == "count":
                count = 1 + sum(1 for _ in hits)
                total += count
                rows.append(f"{name}:{count}")
            else:
                some = [first, *(hit for _, hit in zip(_upto(wanted), hits, strict=False))]
                rows += self._lines(text, some, name if root.is_dir() else None, bool(rows))
                if len(rows) > wanted:
                    break
        page = rows[self.offset :][: self.head_limit or None]
        if self.output_mode == "files_with_matches" and page:
            page.insert(0, f"Found {plural(len(page), 'file')}")
        if len(rows) > wanted:
            page.append("(there is more; raise offset to see it)")
        if self.output_mode == "count" and page:
            page.append(f"\n{total} in all, in {plural(len(names), 'file')}")
        text = "\n".join(page)[:LONGEST_RESULT] or "Nothing matches."
        return ToolResult(text, {"filenames": names, "numFiles": len(names)})

    def _compile(self) -> Any:
        import regex

        bare = re.sub(r"\\[^1-9]|\[(?:\\.|[^\]\\])*\]", "", self.pattern)
        if re.search(r"\(\?<?[=!]|\\[1-9]", bare):
            raise ToolError("The pattern may not use look-around or backreferences.")
        if re.search(r"\{\s*\d{5}", bare):  # the library would compile every repeat
            raise ToolError("The pattern is too large.")
        flags = regex.MULTILINE
        if self.ignore_case:
            flags |= regex.IGNORECASE
        if self.multiline:
            flags |= regex.DOTALL
        try:
            return regex.compile(self.pattern, flags)
        except (regex.error, RecursionError) as error:
            raise ToolError(f"The pattern is not valid: {error}") from None

    def _files(self, root: Path, home: Path, limit: SearchTime) -> list[str]:
        """The files to search, in the order in which they are reported."""
        if not root.is_dir():
            return [str(root)]
        filters = []
        if self.glob:
            globs = [g for w in self.glob.split() for g in ([w] if "{" in w else split_tools(w))]
            filters.append(glob_matcher(limit, *globs))
        if self.type:
            if self.type not in _TYPES:
                raise ToolError(f"There is no file type {self.type}. Use glob instead.")
            filters.append(glob_matcher(limit, *(f"*.{e}" for e in _TYPES[self.type].split(","))))
        ignored = _Ignores(home if inside(root, home) else root, limit)
        entries = [
            entry
            for name, entry in walk(root, lambda e: e.name != ".git" and not ignored(e.path, "/"))
            if entry.is_file(follow_symlinks=False)
            and all(fits(name) for fits in filters)
            and not ignored(entry.path)
        ]
        entries.sort(key=lambda entry: entry.path)
        if self.output_mode == "files_with_matches":
            entries.sort(key=modified, reverse=True)
        return [entry.path for entry in entries]

    def _hits(self, compiled: Any, text: str, limit: SearchTime) -> Iterator[Hit]:
        """Searches the whole text, which is far quicker than trying each line."""
        at = 0
        line = 0
        counted = 0  # the position up to which lines have been counted
        while at < len(text):
            found = limit.spend(compiled.search, text, at)
            if not found or found.start() == len(text):
                return
            start = text.rfind("\n", 0, found.start()) + 1
            last = max(found.start(), found.end() - 1) if self.multiline else start
            end = text.find("\n", last)
            if end < 0:
                end = len(text)
            line = line + text.count("\n", counted, start)
            counted = start
            at = end + 1
            if self.multiline:
                yield line, line + text.count("\n", start, end), [found[0]]
            elif self.only_match or found.end() > end:
                parts = limit.spend(_matched_texts, compiled, text[start:end])
                if parts:
                    yield line, line, parts
            else:
                yield line, line, []

    def _lines(self, text: str, hits: list[Hit], name: str | None, follows: bool) -> list[str]:
        """The rows of one file's hits and their context. `follows` another file's rows."""

        def row(number: int, mark: str, content: str) -> str:
            prefix = f"{name}{mark}" if name else ""
            if self.numbered:
                prefix += f"{number + 1}{mark}"
            return prefix + content.rstrip("\r")[:LONGEST_LINE]

        if self.only_match:
            return [row(first, ":", part) for first, _, parts in hits for part in parts if part]
        lines = text.removesuffix("\n").split("\n")
        both = self.context or self.around
        before = max(both or self.before or 0, 0)
        after = max(both or self.after or 0, 0)
        matched = {number for first, last, _ in hits for number in range(first, last + 1)}
        rows: list[str] = []
        reached = 0
        for first, last, _ in hits:
            start = max(first - before, reached)
            end = min(last + after + 1, len(lines))
            if (before or after) and (start > reached if rows else follows):
                rows.append("--")
            rows += [row(n, ":" if n in matched else "-", lines[n]) for n in range(start, end)]
            reached = max(reached, end)
        return rows


def _matched_texts(compiled: Any, line: str, **limits: object) -> list[str]:
    return [each[0] for each in compiled.finditer(line, **limits)]


def _upto(count: float) -> range:
    return range(int(min(count, LONGEST_RESULT)))


def _text(path: str) -> str | None:
    """None for what is binary, huge or unreadable."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > LARGEST_FILE:
            return None
        data = Path(path).read_bytes()
    except OSError as error:
        if is_shortage(error):
            raise
        return None
    return None if b"\0" in data[:8192] else data.decode("utf-8-sig", "replace")


class _Ignores:
    """The .gitignore files from `top` down; the nearest one that speaks decides."""

    def __init__(self, top: Path, limit: SearchTime) -> None:
        self._limit = limit
        self._specs: dict[str, list[tuple[int, Any]]] = {str(top.parent): []}

    def __call__(self, path: str, suffix: str = "") -> bool:
        for skip, spec in self._of(os.path.dirname(path)):
            verdict = spec.check_file(path[skip:] + suffix).include
            if verdict is not None:
                return bool(verdict)
        return False

    def _of(self, folder: str) -> list[tuple[int, Any]]:
        if folder not in self._specs:
            own = []
            path = f"{folder}/.gitignore"
            text = None if os.path.islink(path) else _text(path)
            if text:
                try:
                    own = [(len(folder) + 1, self._spec(text))]
                except ValueError:
                    own = []
            self._specs[folder] = own + self._of(os.path.dirname(folder))
        return self._specs[folder]

    def _spec(self, text: str) -> Any:
        spec: Any = GitIgnoreSpec.from_lines(text.splitlines(), backend="simple")
        for pattern in spec.patterns:
            if pattern.regex:
                pattern.regex = LimitedPattern(pattern.regex.pattern, self._limit)
        return spec
