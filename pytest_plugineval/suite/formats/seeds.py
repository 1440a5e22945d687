"""`context.files`: what a case copies into the workspace, and what it may not."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...files import inside, real
from ...graders.registry import grader_types
from ...layout import CASE_FILES, enclosing_case
from ...llm.replay import REPLIES_NAME
from ...skill_files import kind_of
from ...store.private import is_output, is_results
from ..case import Origin
from ..label_paths import holds_labels
from .graderfiles import EVALUATORS_NAME
from .input_files import NEVER_COPIED

_ANSWER_FOLDERS = ("graders", "expected")
_OF_A_CASE = (*CASE_FILES, *_ANSWER_FOLDERS, EVALUATORS_NAME, REPLIES_NAME, "meta.json", "mocks")
_OF_A_SUITE = ("results", "mocks", "replies", "conftest.py")
_HEAD_BYTES = 65_536
_FRONTMATTER_TYPE = re.compile(r"""\s*---\s*\n(?:(?!---).*\n)*?type: *["']?([\w-]+)""")
_GRADING_CODE = re.compile(r"(?m)^(async )?def (grade\(\s*run\b|test\w*\([^)]*\beval_agent\b)")


def seeded_files(names: Sequence[str], origin: Origin) -> dict[str, Path]:
    """By path in the workspace, each file to copy. Raises FileError."""
    seeds = _Seeds(origin)
    files: dict[str, Path] = {}
    written_as: dict[str, str] = {}
    for name in names:
        written = name.replace("\\", "/").replace("\0", "")
        last = posixpath.basename(posixpath.normpath(written))
        found = dict(seeds.below(origin.location.folder / written, last))
        other = written_as.setdefault(last, name)
        if posixpath.normpath(other) != posixpath.normpath(name):
            problem = f"`files`: {other} and {name} would both be copied to {last}; rename one"
            raise origin.line_of("files").error(problem)
        files |= found
    return files


class _Seeds:
    """Judges each file by where it really lies, so that no link or outer folder hides one."""

    def __init__(self, origin: Origin) -> None:
        self._place = origin.line_of("files")
        self._evals = real(origin.location.evals)
        self._case = real(origin.location.folder)

    def below(
        self, path: Path, name: str, above: frozenset[Path] = frozenset()
    ) -> Iterator[tuple[str, Path]]:
        source = real(path)
        problem = "is a link to a folder above it; remove it" if source in above else None
        problem = problem or self._problem(source)
        if problem:
            raise self._place.error(f"`files`: {os.path.normpath(path)} {problem}")
        if source.is_file():
            yield name, source
            return
        for child in sorted(set(os.listdir(source)) - NEVER_COPIED):
            yield from self.below(source / child, f"{name}/{child}", above | {source})

    def _problem(self, path: Path) -> str | None:
        if not (inside(path, self._evals) or inside(path, self._case)):
            return f"leads out of {self._evals}; copy it in"
        if not (path.is_file() or path.is_dir()):
            return "is no file or folder; create it, or write its path from the case's folder"
        if not os.access(path, os.R_OK):
            return "cannot be read; mend its permissions"
        if self._is_in_private_place(path) or _holds_answers(path):
            return "would show the agent cases, graders, answers or results; name only inputs"
        return None

    def _is_in_private_place(self, path: Path) -> bool:
        case = enclosing_case(path, self._evals) or enclosing_case(path, self._case)
        parts = path.relative_to(case or self._evals).parts
        if not parts:
            return True
        if not case:
            return parts[0] in _OF_A_SUITE or any(part in _ANSWER_FOLDERS for part in parts)
        if parts[:2] == ("dataset", "examples"):
            return parts[3:4] != ("input",)
        return parts[0] in _OF_A_CASE


def _holds_answers(path: Path) -> bool:
    """Shared graders, skill authors' suites and results may lie anywhere, under any name."""
    if holds_labels(path):
        return True
    if path.is_dir():
        return is_results(path, os.listdir(path))
    if kind_of(path) or is_output(path):
        return True
    if path.suffix not in (".md", ".py"):
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD_BYTES)
    if path.suffix == ".py":
        return bool(_GRADING_CODE.search(head))
    typed = _FRONTMATTER_TYPE.match(head)
    return bool(typed and typed[1] in grader_types())
