"""A case's graders: those listed in case.yaml, the files in graders/, and evaluators.yaml."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from ...errors import FileError, FileErrors
from ...files import inside, real
from ...graders.base import Grader
from ...graders.built_in import traits_of
from ...graders.evaluator import Evaluator, Share
from ...graders.python import Python, read_python_grader
from ...graders.registry import GraderTypes
from ...parsing.markdown import read_markdown
from ...parsing.validation import Form, unknown, validate
from ...parsing.yamlfile import Map, SourceLine, read_yaml
from .arguments import Arguments, has_placeholder

EVALUATORS_NAME = "evaluators.yaml"


class EvaluatorsFile(Form):
    """The top level of evaluators.yaml."""

    evaluators: list[Any]
    pass_threshold: Share | None = Field(default=None, alias="passThreshold")


class _Pending(NamedTuple):
    """A grader that is parsed and not yet validated."""

    place: SourceLine
    make: Callable[[Arguments | None], Grader]
    is_template: bool = False
    """It differs between a dataset's examples."""


@dataclass
class GraderFiles:
    """Parsed when made, which is before filters act; validated by `build`, which is after."""

    folder: Path
    types: GraderTypes
    evals: Path
    """The folder that `use` may not leave."""
    shared: set[Path] = field(default_factory=set)
    """The files that `use` leads to."""
    borrowed: list[Path] = field(default_factory=list)
    """What `use` names; of a Python file its folder, where its helpers lie."""
    threshold: float | None = None
    warnings: list[str] = field(default_factory=list)
    lenient: list[tuple[str, SourceLine]] = field(default_factory=list)
    _pending: list[_Pending] = field(default_factory=list)
    _made: dict[_Pending, Grader] = field(default_factory=dict)
    _errors: list[FileError] = field(default_factory=list)

    def parse(self, case: Map, names: set[str]) -> None:
        listed = case.get("graders")
        if isinstance(listed, Map):
            listed = [listed]
            case.put("graders", listed, case.places["graders"])
        for entry in listed if isinstance(listed, list) else []:
            if isinstance(entry, Map) and "use" in entry:
                self._add_shared(entry)
            else:
                self._add_entries([entry], case.places["graders"], self._validated)
        if "graders" in names and (self.folder / "graders").is_dir():
            for path in sorted((self.folder / "graders").iterdir(), key=lambda each: each.name):
                self._add_file(path)
        if EVALUATORS_NAME in names:
            self._add_evaluators(read_yaml(self.folder / EVALUATORS_NAME))

    @property
    def has_templates(self) -> bool:
        return any(pending.is_template for pending in self._pending)

    def build(
        self, arguments: Arguments | None = None
    ) -> tuple[list[Grader], dict[str, SourceLine], list[FileError]]:
        """The graders, their places and their mistakes; with `arguments`, those of one example."""
        graders = []
        errors = list(self._errors)
        places: dict[str, SourceLine] = {}
        for pending in self._pending:
            place = pending.place
            try:
                if pending.is_template or pending not in self._made:
                    self._made[pending] = pending.make(arguments)
                grader = self._made[pending]
                other = places.get(grader.name)
                if other:
                    raise place.error(
                        f"{other.path}:{other.line} is also `{grader.name}`; rename one"
                    )
                graders.append(grader)
                places[grader.name] = place
            except FileError as error:
                errors.append(error)
            except FileErrors as several:
                errors += several.errors
        return graders, places, errors

    def _add_entries(
        self, entries: list[Any], place: SourceLine, make: Callable[[Map, Arguments | None], Grader]
    ) -> None:
        for entry in entries:
            if isinstance(entry, Map):
                self._pending.append(
                    _Pending(entry.place, partial(make, entry), has_placeholder(entry))
                )
            else:
                self._errors.append(place.error("each entry must have `name` and `type` keys"))

    def _add_shared(self, entry: Map) -> None:
        """`use` names a grader's file or a folder of them. Other keys replace the file's."""
        place = entry.places["use"]
        written = str(entry.typed["use"])
        path = path_of(written, self.folder)
        is_near = inside(path, real(self.evals)) or inside(path, real(self.folder))
        if not (is_near and isinstance(entry["use"], str) and path.exists()):
            problem = f"`use`: {written} must be a grader's file inside {self.evals}"
            self._errors.append(place.error(f"{problem}, written relative to the case"))
            return
        self.borrowed.append(path.parent if path.suffix == ".py" else path)
        before = len(self._pending) + len(self._errors)
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            self.shared.add(file)
            self._add_file(file, entry.without("use"))
        if len(self._pending) + len(self._errors) == before:
            cure = "name a .md file with a `type`, or a .py file that defines grade(run)"
            self._errors.append(place.error(f"`use`: {written} holds no grader; {cure}"))

    def _python(self, path: Path, overrides: Map | None, _: Arguments | None) -> Grader:
        grader = read_python_grader(path)
        if overrides is None:
            return grader
        settings = overrides.without("file")
        own = grader.model_dump() | {"file": os.path.relpath(path, real(self.folder))}
        for key in own.keys() - settings.keys():
            settings.put(key, own[key], settings.place)
        return validate(Python, settings)

    def _add_file(self, path: Path, overrides: Map | None = None) -> None:
        place = SourceLine(path, 1)
        if path.name.startswith(("._", ".#")) or not path.is_file():  # macOS and Emacs leave these
            return
        if path.suffix == ".py" and not path.name.startswith("_"):
            self._pending.append(_Pending(place, partial(self._python, path, overrides)))
        elif path.suffix == ".md":
            front, body = read_markdown(path)
            if front is not None:
                if front.get("type") is None:
                    raise front.place.error("`type` is missing; add it, such as `type: regex`")
                if front.get("name") is None:
                    front.put("name", path.stem, place)
                if overrides:
                    for key in overrides:
                        front.take(overrides, key)
                make = partial(self._validated, front, body=body)
                self._pending.append(_Pending(place, make, has_placeholder([front, body])))
            elif not body:
                self.warnings.append(f"{path}: this file is empty, so it grades nothing")
            elif path.stem.upper() != "README":
                cure = "start it with ---, `type: llm` and ---, or move it out of graders/"
                self._errors.append(place.error(f"this grader has no frontmatter; {cure}"))
        elif path.suffix.lower() in (".md", ".markdown", ".py") and not path.name.startswith("_"):
            self.warnings.append(f"{path}: not a grader; only the endings .md and .py count")

    def _add_evaluators(self, data: Map) -> None:
        try:
            parsed = validate(EvaluatorsFile, data)
        except FileErrors as several:
            self._errors += several.errors
        else:
            self.threshold = parsed.pass_threshold
            self._add_entries(data["evaluators"], data.places["evaluators"], self._evaluator)

    def _evaluator(self, entry: Map, arguments: Arguments | None) -> Grader:
        grader = self._validated(entry, arguments)
        if not re.fullmatch(r"[a-z0-9-]{1,64}", grader.name):
            raise entry.places["name"].error("`name` must be at most 64 of a-z, 0-9 and -")
        return grader

    def _validated(self, data: Map, arguments: Arguments | None, body: str = "") -> Grader:
        if data.get("type") is None:
            raise data.place.error("`type` is missing; add it, such as `type: regex`")
        name = str(data.typed["type"])
        kind = self.types.get(name)
        if not kind:
            raise data.places["type"].error(unknown("grader type", name, self.types))
        if issubclass(kind, Evaluator):
            data = _flattened(data)
            for key in kind.retired_keys.keys() & data.keys():
                raise data.places[key].error(f"`{key}` is not read; {kind.retired_keys[key]}")
        body_key = traits_of(kind).body_key
        if body_key and body and data.get(body_key) is None:
            data.put(body_key, body, data.place)
        if arguments:
            data = arguments.fill_grader(data)
        return validate(kind, data, folder=self.folder, lenient=self.lenient)


def path_of(written: str, folder: Path) -> Path:
    """Where a path that is written in a case leads."""
    return real(folder / written.replace("\\", "/").replace("\0", ""))


def _flattened(data: Map) -> Map:
    config = data.get("config")
    if not isinstance(config, Map):
        return data
    flat = data.without("config")
    for key in config:
        if key in flat:
            raise config.places[key].error(f"`{key}` is also set outside `config`; keep one")
        flat.take(config, key)
    return flat
