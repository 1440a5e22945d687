"""Gives each written label to its grader."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import FileErrors, UsageError
from ...files import real
from ...graders.evidence import FileTarget
from ...parsing.validation import unknown
from ...parsing.yamlfile import SourceLine
from ...suite.case import Case
from ...text import one_line
from .answer import Answer
from .label_file import EarlierVerdict, Written, add_label, read_labels
from .rubrics import Rubric

# How much of a check's sentence must be left for it to count as reworded, and not replaced.
_STILL_THE_SAME = 0.6


@dataclass(frozen=True)
class Specimen:
    """An answer to one case, for one rubric."""

    rubric: Rubric
    case: Case
    answer: Answer

    @property
    def id(self) -> str:
        """Tells it from the rubric's other specimens."""
        return f"{self.case.name} {self.answer.id}" if self.rubric.needs_case else self.answer.id


@dataclass(frozen=True)
class Label:
    """The verdict that a specimen should get."""

    specimen: Specimen
    should_pass: bool
    place: SourceLine | None = None
    note: str | None = None
    judged: EarlierVerdict | None = None
    control: str | None = None
    """The name of the control that it is. A control is in no file."""


class Labels:
    """All the labels of these rubrics. Making this raises FileError or UsageError for a mistake.

    `is_whole_suite` says that no case was filtered out, so that a label of no case is a stray.
    """

    def __init__(self, rubrics: Sequence[Rubric], *, is_whole_suite: bool) -> None:
        self.warnings: list[str] = []
        self._is_whole_suite = is_whole_suite
        self._labels: dict[Rubric, dict[str, Label]] = defaultdict(dict)
        by_file: dict[Path, list[Rubric]] = defaultdict(list)
        for rubric in rubrics:
            by_file[real(rubric.labels_file)].append(rubric)
        for sharing in by_file.values():
            try:
                for written in read_labels(sharing[0].labels_file):
                    self._take(written, sharing)
            except FileErrors as several:
                raise UsageError(str(several)) from None

    def of(self, rubric: Rubric) -> list[Label]:
        return list(self._labels[rubric].values())

    def has(self, specimen: Specimen) -> bool:
        return specimen.id in self._labels[specimen.rubric]

    def _take(self, written: Written, rubrics: list[Rubric]) -> None:
        entry, answer, place = written
        rubrics = self._in_case(written, rubrics)
        rubric = self._rubric(written, rubrics) if rubrics else None
        if not rubric:
            return
        _check_parts(written, rubric)
        case = next((each for each in rubric.cases if each.name == entry.case), rubric.cases[0])
        specimen = Specimen(rubric, case, answer)
        label = Label(specimen, entry.label == "pass", place, entry.note, entry.judged)
        first = self._labels[rubric].setdefault(specimen.id, label)
        if first.should_pass != label.should_pass and first.place:
            raise place.error(
                f"line {first.place.line} gives this answer the other label; keep one"
            )

    def _in_case(self, written: Written, rubrics: list[Rubric]) -> list[Rubric]:
        """Those of a file's rubrics that the entry's `case` leaves."""
        name = written.entry.case
        if name is None or not any(rubric.needs_case for rubric in rubrics):
            return [each for each in rubrics if each.owner == name] or rubrics
        fitting = [each for each in rubrics if any(case.name == name for case in each.cases)]
        if not fitting and self._is_whole_suite:
            names = dict.fromkeys(case.name for rubric in rubrics for case in rubric.cases)
            self._leave_out(written, unknown("case", name, list(names)[:50]))
        return fitting

    def _rubric(self, written: Written, rubrics: list[Rubric]) -> Rubric | None:
        entry, _, place = written
        if entry.grader and not entry.check:
            named = [each for each in rubrics if each.grader.name == entry.grader]
            if not named:
                names = dict.fromkeys(each.grader.name for each in rubrics)
                raise place.error(unknown("judged grader", entry.grader, names))
            rubrics = named
        if entry.case is None and any(rubric.needs_case for rubric in rubrics):
            raise place.error(
                f"`case` is missing; add it, such as `case: {rubrics[0].cases[0].name}`"
            )
        if entry.check:
            return self._check(written, entry.check.strip(), rubrics)
        names = dict.fromkeys(each.grader.name for each in rubrics)
        if len(names) > 1:
            raise place.error(f"`grader` is missing; add one of {', '.join(names)}")
        return rubrics[0]

    def _check(self, written: Written, sentence: str, rubrics: list[Rubric]) -> Rubric | None:
        """A check may have moved, or have been reworded where it stands."""
        for rubric in rubrics:
            if rubric.text == sentence:
                return rubric
        for rubric in rubrics:
            likeness = difflib.SequenceMatcher(None, sentence.split(), rubric.text.split()).ratio()
            is_kept = likeness >= _STILL_THE_SAME or rubric.text.startswith(sentence.rstrip("."))
            if rubric.grader.name == written.entry.grader and is_kept:
                return rubric
        problem = (
            f"no check reads `{one_line(sentence, 60)}` any more; put its new words in `check`"
        )
        self._leave_out(written, problem)
        return None

    def _leave_out(self, written: Written, problem: str) -> None:
        self.warnings.append(str(written.place.error(f"this label is left out: {problem}")))


def save_label(
    specimen: Specimen, should_pass: bool, note: str, judged: EarlierVerdict | None
) -> None:
    """Adds a label to its grader's file."""
    rubric = specimen.rubric
    has_own_file = rubric.source.suffix == ".md"
    about = {
        "label": "pass" if should_pass else "fail",
        "note": note,
        "case": specimen.case.name if rubric.needs_case or specimen.case.dataset else None,
        "grader": None if has_own_file else rubric.grader.name,
        "check": rubric.text if rubric.is_check else None,
    }
    add_label(rubric.source, about, specimen.answer, judged)


def _check_parts(written: Written, rubric: Rubric) -> None:
    """Raises FileError for a part of an answer that the judge would never be shown."""
    answer = written.answer
    most_files = 1 if isinstance(rubric.reads, FileTarget) else 0
    if not rubric.is_check and (answer.steps or len(answer.files) > most_files):
        problem = f"`{rubric.grader.name}` reads one piece of evidence"
        raise written.place.error(f"{problem}; put it in `evidence`, and remove the rest")
