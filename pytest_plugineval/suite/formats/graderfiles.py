"""A case's graders: those listed in case.yaml, the files in graders/, and evaluators.yaml."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from ...errors import FileError, FileErrors
from ...graders.base import Grader
from ...graders.built_in import traits_of
from ...graders.evaluator import Evaluator, Share
from ...graders.python import read_python_grader
from ...graders.registry import GraderTypes
from ...parsing.markdown import read_markdown
from ...parsing.validation import Form, unknown, validate
from ...parsing.yamlfile import Map, SourceLine, read_yaml

EVALUATORS_NAME = "evaluators.yaml"


class EvaluatorsFile(Form):
    """The top level of evaluators.yaml."""

    evaluators: list[Any]
    pass_threshold: Share | None = Field(default=None, alias="passThreshold")


@dataclass
class GraderFiles:
    """Parsed when made, which is before filters act; validated by `build`, which is after."""

    folder: Path
    types: GraderTypes
    threshold: float | None = None
    warnings: list[str] = field(default_factory=list)
    lenient: list[tuple[str, SourceLine]] = field(default_factory=list)
    _pending: list[tuple[SourceLine, Callable[[], Grader]]] = field(default_factory=list)
    _errors: list[FileError] = field(default_factory=list)

    def parse(self, case: Map, names: set[str]) -> None:
        listed = case.get("graders")
        if isinstance(listed, Map):
            listed = [listed]
            case.put("graders", listed, case.places["graders"])
        if isinstance(listed, list):
            self._add_entries(listed, case.places["graders"], self._validated)
        if "graders" in names and (self.folder / "graders").is_dir():
            for path in sorted((self.folder / "graders").iterdir(), key=lambda each: each.name):
                self._add_file(path)
        if EVALUATORS_NAME in names:
            self._add_evaluators(read_yaml(self.folder / EVALUATORS_NAME))

    def build(self) -> tuple[list[Grader], dict[str, SourceLine], list[FileError]]:
        graders = []
        errors = list(self._errors)
        places: dict[str, SourceLine] = {}
        for place, make in self._pending:
            try:
                grader = make()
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
        self, entries: list[Any], place: SourceLine, make: Callable[[Map], Grader]
    ) -> None:
        for entry in entries:
            if isinstance(entry, Map):
                self._pending.append((entry.place, partial(make, entry)))
            else:
                self._errors.append(place.error("each entry must have `name` and `type` keys"))

    def _add_file(self, path: Path) -> None:
        place = SourceLine(path, 1)
        if path.name.startswith(("._", ".#")) or not path.is_file():  # macOS and Emacs leave these
            return
        if path.suffix == ".py" and not path.name.startswith("_"):
            self._pending.append((place, partial(read_python_grader, path)))
        elif path.suffix == ".md":
            front, body = read_markdown(path)
            if front is not None:
                if front.get("type") is None:
                    raise front.place.error("`type` is missing; add it, such as `type: regex`")
                if front.get("name") is None:
                    front.put("name", path.stem, place)
                self._pending.append((place, partial(self._validated, front, body)))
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

    def _evaluator(self, entry: Map) -> Grader:
        grader = self._validated(entry)
        if not re.fullmatch(r"[a-z0-9-]{1,64}", grader.name):
            raise entry.places["name"].error("`name` must be at most 64 of a-z, 0-9 and -")
        return grader

    def _validated(self, data: Map, body: str = "") -> Grader:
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
        return validate(kind, data, folder=self.folder, lenient=self.lenient)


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
