"""Which paths the file tools may read and write."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from ..files import inside, real

# An agent that could write these would run code outside the sandbox, or load settings.
PROTECTED = {".git", ".claude", ".mcp.json"}


@dataclass(frozen=True)
class Access:
    """Each `*_refusal` gives the reason, or None. Links and `..` are resolved first."""

    workspace: Path
    tmp: Path
    add_dirs: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    write_rules: Sequence[str | None] = ()  # a None allows the whole workspace
    read_rules: Sequence[str] = ()  # from grants such as Read(//data/**)

    def read_refusal(self, path: Path) -> str | None:
        path = real(path)
        if any(inside(path, folder) for folder in (self.workspace, self.tmp, *self.add_dirs)):
            return None
        if any(inside(path, folder) for folder in self.hidden):
            return f"{path} may not be read in this run."
        if any(inside(path, folder) for folder in self.readable):
            return None
        names = (path, path / "*") if path.is_dir() else (path,)
        if any(path_fits(rule, name, self.workspace) for rule in self.read_rules for name in names):
            return None
        return f"{path} is outside the folders that this run may read."

    def search_refusal(self, folder: Path) -> str | None:
        if any(inside(hidden, real(folder)) for hidden in self.hidden):
            return f"{folder} holds files that this run may not read; search a folder inside it."
        return self.read_refusal(folder)

    def write_refusal(self, path: Path) -> str | None:
        path = real(path)
        if not self.write_rules:
            return "This run may not write files."
        if inside(path, self.tmp):
            return None
        if not inside(path, self.workspace):
            return f"{path} is outside the working directory, so it may not be written."
        if any(part.lower() in PROTECTED for part in path.relative_to(self.workspace).parts):
            return f"{path} is protected, so it may not be written."
        if any(rule is None or path_fits(rule, path, self.workspace) for rule in self.write_rules):
            return None
        return f"{path} is not among the paths that this run may write."


def path_fits(pattern: str, path: Path, workspace: Path) -> bool:
    """A permission rule's gitignore-style pattern; `//` starts an absolute one."""
    if pattern.startswith("//"):
        return bool(_spec(pattern[1:]).match_file(str(path)))
    if not inside(path, workspace):
        return False
    anchored = pattern[1:] if pattern.startswith("./") else pattern
    return bool(_spec(anchored).match_file(path.relative_to(workspace)))


@lru_cache(maxsize=256)
def _spec(pattern: str) -> Any:
    return GitIgnoreSpec.from_lines([pattern])
