"""A case's settings as the keywords of a call in a test function."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from ...files import inside, real
from ...graders.grading import Grading
from ...parsing.validation import unknown, validate
from ...parsing.yamlfile import Map, SourceLine
from ..case import Case, Location, Origin
from .casefile import SECTIONS, CaseFile
from .context import with_context
from .native import lines_of, plugin_roots_of, task_of

FORMAT = "test_function"

_PATH_KEYS = ("add_dirs", "files", "history_file", "instructions", "scaffold_script")
_REFUSED = {
    "graders": "assert on the run that is returned",
    "threshold": "count the runs that pass, and assert on that",
    "execution": "give its keys as keywords",
    "context": "give its keys as keywords",
    "schema_version": "remove it",
}
_HOMES = {key: name for name, keys in SECTIONS.items() for key in keys if key not in _REFUSED}


@dataclass(frozen=True)
class KeywordReader:
    """Turns the calls of one test into cases, by the rules of case.yaml."""

    location: Location
    """Its `file` is the test's, from whose folder relative paths start."""
    scratch: Path
    """Takes copies of the files that are given, which the test may go on to change."""
    skip_scaffolds: bool

    def read(self, keywords: Mapping[str, Any], place: SourceLine) -> Case:
        """A case with no grader. Raises FileError, FileErrors or OSError."""
        given = dict(keywords)
        seeds = given.pop("files") if isinstance(given.get("files"), Mapping) else {}
        given = {key: _plain(value) for key, value in given.items()}
        location = self.location
        if not inside(location.file, location.evals):
            location = Location(location.folder, location.folder, location.file)
        if any(not inside(real(path), real(location.folder)) for path in _absolute_paths(given)):
            # Such as tmp_path. A test is the user's own code, so its folder is no boundary.
            given |= {key: self._absolute(given[key]) for key in _PATH_KEYS if key in given}
            top = Path(location.file.anchor)
            location = Location(top, top, top / location.file.name)
        data = _as_case_yaml(given, place)
        written = validate(CaseFile, data)
        if not written.execution.prompt.strip():
            raise place.error("the prompt is blank; write it")
        origin = Origin(self.location, format=FORMAT, lines=lines_of(data))
        task = with_context(
            task_of(written, self.location, False),
            written,
            replace(origin, location=location),
            skip_scaffold=self.skip_scaffolds,
        )
        return Case(
            name=written.name,
            task=replace(task, files={**task.files, **dict(self._files(seeds, place))}),
            grading=Grading([], judge_model=written.execution.judge_model),
            threshold=1,
            origin=origin,
            description=written.description,
            tags=written.tags,
            runs=written.runs if keywords.get("runs") is not None else 1,
            preferred_model=written.execution.model,
            plugin_roots=plugin_roots_of(written, origin),
        )

    def _absolute(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._absolute(each) for each in value]
        return str(self.location.folder / value) if isinstance(value, str) else value

    def _files(
        self, seeds: Mapping[Any, Any], place: SourceLine
    ) -> Iterator[tuple[str, Path | str]]:
        for key, content in seeds.items():
            name = _workspace_path(key, place)
            if isinstance(content, str):
                yield name, content
            elif isinstance(content, bytes):
                copy = self._new_file()
                copy.write_bytes(content)
                yield name, copy
            elif isinstance(content, os.PathLike):
                yield from self._copies(name, self.location.folder / content, place)
            else:
                kind = type(content).__name__
                raise place.error(f"`files`: {name} cannot be a {kind}; give text, bytes or a Path")

    def _copies(self, name: str, source: Path, place: SourceLine) -> Iterator[tuple[str, Path]]:
        if not (source.is_file() or source.is_dir()):
            raise place.error(f"`files`: there is no file or folder {source}; mend the path")
        for file in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if real(file) == real(self.location.file):
                problem = f"`files`: {source} would show the agent this test; name a subfolder"
                raise place.error(problem)
            if file.is_file():
                copy = Path(shutil.copy(file, self._new_file()))
                yield str(PurePosixPath(name, file.relative_to(source))), copy

    def _new_file(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch), "file")


def _plain(value: Any) -> Any:
    """As YAML would have given it."""
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _absolute_paths(given: Mapping[str, Any]) -> Iterator[str]:
    for key in _PATH_KEYS:
        value = given.get(key)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and os.path.isabs(each):
                yield each


def _as_case_yaml(given: Mapping[str, Any], place: SourceLine) -> Map:
    sections = {name: Map(place) for name in SECTIONS}
    for key, value in given.items():
        if key in _REFUSED:
            raise place.error(f"`{key}` is no keyword in a test; {_REFUSED[key]}")
        if key not in _HOMES:
            raise place.error(unknown("keyword", key, ["arm", *_HOMES]))
        sections[_HOMES[key]].put(key, value, place)
    data = sections.pop("")
    data.put("schema_version", "1.1", place)
    for name, section in sections.items():
        data.put(name, section, place)
    return data


def _workspace_path(key: object, place: SourceLine) -> str:
    text = os.fspath(key) if isinstance(key, str | os.PathLike) else ""
    path = PurePosixPath(text)
    if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in text:
        raise place.error(f"`files`: {key!r} must be a relative path inside the workspace")
    return str(path)
