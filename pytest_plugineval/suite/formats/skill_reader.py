"""Reads any of the files that skill authors keep."""

from collections.abc import Iterator, Sequence

from ...errors import FileError
from ...subject.plugin import Plugin
from ..case import BrokenCase, Case
from ..filters import CaseFilter
from ..skill_discovery import SkillFile
from ..subjects import Subjects
from .entries import CaseMaker
from .evals_json import EvalsFile
from .trigger_set import TriggerSet
from .triggers_yaml import TriggersFile


class SkillFileReader:
    """Turns a file into cases. A mistake in one entry breaks that entry's case alone."""

    def __init__(
        self, wanted: CaseFilter, subjects: Subjects, neighbours: Sequence[Plugin]
    ) -> None:
        self.warnings: list[str] = []
        self._maker = CaseMaker(wanted)
        self._subjects = subjects
        self._neighbours = neighbours

    def read(self, file: SkillFile) -> Iterator[Case | BrokenCase]:
        """A file that cannot be read at all is one broken case, whatever the filter."""
        try:
            opened = self._open(file)
        except FileError as error:
            yield BrokenCase(file.location.file.name, file.location, [], [error])
            return
        yield from opened.cases(self._maker)

    def _open(self, file: SkillFile) -> EvalsFile | TriggerSet | TriggersFile:
        if file.kind == "evals":
            return EvalsFile(file.location, self._subjects, self.warnings)
        if file.kind == "trigger set":
            return TriggerSet(file.location, self._subjects)
        return TriggersFile(file.location, self._subjects, self._neighbours)
