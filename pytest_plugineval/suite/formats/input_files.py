"""The `files` of an evals.json entry: what goes into the workspace, and what must stay out."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import FileError, FileErrors
from ...files import inside, real, walk
from ...layout import DEFAULT_EVAL_DIR, is_skill
from ...parsing.located_json import Items
from ...parsing.yamlfile import Map, SourceLine
from ...skill_files import kind_of
from ...subject.components import Skill
from ...text import as_text, compact, one_line
from ..case import Location
from ..subjects import Subject
from .entries import REPLIES_FOLDER, label_in

_SKILL_FOLDERS = ("references", "reference", "scripts")
NEVER_COPIED = {".git", "__pycache__", ".DS_Store"}
_SHORTEST_TELLING_BODY = 40  # characters; a shorter text may stand in a file by chance


class InputFiles:
    """One entry's inputs. Raises FileErrors.

    Every arm has the same workspace, so the skill's own files stay out of it. An arm with the skill
    reads them in the skill's folder.
    """

    def __init__(self, entry: Map, prompt: str, location: Location, subject: Subject) -> None:
        self.files: dict[str, Path | str] = {}
        """By path in the workspace."""
        self.left_out: list[str] = []
        self._prompt = prompt
        self._location = location
        self._subject = subject
        self._skills = [skill for plugin in subject.plugins for skill in plugin.skills]
        errors = []
        for item, place in _items(entry):
            try:
                self._add(item, place)
            except FileError as error:
                errors.append(error)
        if errors:
            raise FileErrors(errors)

    def _add(self, item: Any, place: SourceLine) -> None:
        written = item.strip() if isinstance(item, str) else label_in(item, "path", "name")
        if not written or "\0" in written:
            cure = 'write its path in quotes, or {"path": "...", "content": "..."}'
            raise place.error(f"{one_line(compact(item), 60)} is not an input file; {cure}")
        written = written.replace("\\", "/")
        # The workspace has nothing above it, so ../data/a.csv becomes data/a.csv.
        name = re.sub(r"^(/|\.\.(/|$))+", "", posixpath.normpath(written)) or "."
        if isinstance(item, Map) and item.get("content") is not None:
            self._put(name, as_text(item["content"]), place)
            return
        source = self._find(written, place)
        if source.is_file():
            self._put(name, source, place)
            return
        for below, entry in walk(source, lambda folder: folder.name not in NEVER_COPIED):
            if entry.is_file() and entry.name not in NEVER_COPIED:
                path = self._checked(Path(entry.path), place)
                if not self._holds_answers(path):
                    self._put(posixpath.normpath(f"{name}/{below}"), path, place)

    def _put(self, name: str, source: Path | str, place: SourceLine) -> None:
        if name == ".":
            raise place.error("this input has no name; give its `path`")
        if self._is_the_skills(source):
            self.left_out.append(name)
        else:
            self.files[name] = source

    def _find(self, written: str, place: SourceLine) -> Path:
        location = self._location
        skill = self._subject.skill
        bases = [location.evals.parent, location.folder, location.evals]
        bases += [skill.path.parent] if skill else []
        bases += [location.root, *(plugin.root for plugin in self._subject.plugins)]
        if location.evals.name != DEFAULT_EVAL_DIR:
            bases.insert(0, location.folder)
        for base in bases:
            if (base / written).is_file() or (base / written).is_dir():
                return self._checked(base / written, place)
        cure = f"add it under {bases[0]}, or give its `content`"
        raise place.error(f"the input {one_line(written)} does not exist; {cure}")

    def _checked(self, path: Path, place: SourceLine) -> Path:
        """A suite may not hand the model a file from elsewhere on the machine."""
        location = self._location
        tops = [location.root, location.folder, *(each.root for each in self._subject.plugins)]
        tops += [each.path.parent for each in self._skills]
        tops += [location.evals.parent] if location.evals.name == DEFAULT_EVAL_DIR else []
        tops += [each for each in location.file.parents if (each / ".git").exists()][:1]
        destination = real(path)
        if not any(inside(destination, real(top)) for top in tops if top != Path.home()):
            raise place.error(f"the input {path} leads out of the project; copy it into evals/")
        return destination

    def _holds_answers(self, path: Path) -> bool:
        """Whether a file within a listed folder is the suite itself, or what it left."""
        folder = real(self._location.folder)
        outputs = (folder / REPLIES_FOLDER, real(self._location.evals) / "results")
        is_suite = path.parent == folder and kind_of(path)
        return bool(is_suite) or any(inside(path, each) for each in outputs)

    def _is_the_skills(self, source: Path | str) -> bool:
        if isinstance(source, Path) and any(self._is_part(source, s) for s in self._skills):
            return True
        if isinstance(source, Path):
            if source.suffix != ".md":
                return False
            source = source.read_text("utf-8-sig", "replace")
        bodies = [skill.body.strip() for skill in self._skills]
        return any(len(body) >= _SHORTEST_TELLING_BODY and body in source for body in bodies)

    def _is_part(self, path: Path, skill: Skill) -> bool:
        """Sample data may lie in a skill's folder too, so a file's place alone does not decide."""
        folder = real(skill.path.parent)
        if path == real(skill.path):
            return True
        evals = real(self._location.evals)
        is_in_evals = inside(path, evals) and not is_skill(evals)
        if skill.is_command or is_in_evals or not inside(path, folder):
            return False
        relative = path.relative_to(folder)
        is_cited = str(relative) in skill.body and path.name not in self._prompt
        is_guidance = str(relative) in skill.body and path.suffix == ".md"
        return relative.parts[0] in _SKILL_FOLDERS or is_cited or is_guidance


def _items(entry: Map) -> Iterator[tuple[Any, SourceLine]]:
    """`files` is a list, one path, or an object from paths to contents."""
    files = entry.get("files")
    if isinstance(files, Items):
        yield from files.located()
    elif isinstance(files, Map) and "path" not in files:
        for path, content in files.items():
            inline = Map(files.places[path])
            inline.update(path=path, content=content)
            yield inline, inline.place
    elif files:
        yield files, entry.places["files"]
