"""Shows answers in the terminal one at a time, and saves what the user makes of each."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...files import real, replacing
from ...graders.checklist import Check
from ...graders.evidence import label
from ...graders.judged import Baseline
from ...graders.llm_judge import LlmJudge
from ...text import as_text, cut_middle, printable
from .labels import Specimen, save_label
from .saved import SavedAnswer

_PROMPT = "[p]ass [f]ail [s]kip [m]ore [u]ndo [q]uit > "
_HELP = "Type a letter and Enter. After p or f you may add a note: f it gives no total"
_COMMANDS = ("pass", "fail", "skip", "more", "undo", "quit")
_HEAD = 3000
_TAIL = 1000


@dataclass(frozen=True)
class _Step:
    """What was done with one answer, so that it can be undone."""

    file: Path | None = None
    """None for an answer that was skipped."""
    before: bytes | None = None
    after: bytes = b""


class Labelling:
    """One sitting. Each label is saved at once, so leaving in any way loses nothing."""

    def __init__(self, answers: Sequence[SavedAnswer], scratch: Path) -> None:
        self._answers = answers
        self._scratch = scratch
        self._steps: list[_Step] = []

    @property
    def files(self) -> list[Path]:
        """For each label that was made, the file that it went to."""
        return [step.file for step in self._steps if step.file]

    def run(self) -> None:
        """Until the answers or the input end, or the user quits."""
        print(_HELP)
        is_whole = False
        while len(self._steps) < len(self._answers):
            saved = self._answers[len(self._steps)]
            self._show(saved.specimen, is_whole=is_whole)
            command, note = _ask()
            is_whole = command == "more"
            if command == "quit":
                return
            if command == "undo":
                self._undo()
            elif command == "skip":
                self._steps.append(_Step())
            elif command in ("pass", "fail"):
                self._save(saved, command == "pass", note)

    def _save(self, saved: SavedAnswer, should_pass: bool, note: str) -> None:
        file = saved.specimen.rubric.labels_file
        before = file.read_bytes() if file.exists() else None
        save_label(saved.specimen, should_pass, note, saved.judged)
        self._steps.append(_Step(file, before, file.read_bytes()))

    def _undo(self) -> None:
        if not self._steps:
            print("There is nothing to undo.")
            return
        step = self._steps[-1]
        if step.file and not (step.file.exists() and step.file.read_bytes() == step.after):
            print(printable(f"{step.file} has been edited since; change the label there."))
            return
        self._steps.pop()
        if step.file and step.before is None:
            step.file.unlink()
        elif step.file and step.before is not None:
            with replacing(real(step.file)) as file:
                file.write(step.before)

    def _show(self, specimen: Specimen, *, is_whole: bool) -> None:
        position = f"{len(self._steps) + 1} of {len(self._answers)}"
        print()
        _heading(f"Answer {position}: {specimen.rubric.grader.name} in {specimen.case.name}")
        for title, text in self._sections(specimen):
            _heading(title)
            shown = text if is_whole else cut_middle(text, _HEAD, _TAIL)
            # The margin keeps an answer from passing for one of our lines.
            for line in printable(shown.rstrip() or "(empty)").split("\n"):
                print(f"  | {line}")

    def _sections(self, specimen: Specimen) -> Iterator[tuple[str, str]]:
        """The rubric comes last, where it is still on the screen after a long answer."""
        rubric = specimen.rubric
        answer = specimen.answer
        yield "Prompt", "\n\n".join(specimen.case.task.messages)
        yield from _references(specimen)
        if answer.steps:
            yield "Steps", answer.steps
        for name, content in answer.files.items():
            yield f"File {name}", content if isinstance(content, str) else self._copy(name, content)
        if rubric.is_check or not answer.files:
            yield f"Evidence ({label(rubric.reads)})", answer.evidence
        yield "Rubric", rubric.text

    def _copy(self, name: str, content: bytes) -> str:
        path = Path(tempfile.mkdtemp(dir=self._scratch), PurePosixPath(name).name)
        path.write_bytes(content)
        return f"This is not text. Open {path}"


def _references(specimen: Specimen) -> Iterator[tuple[str, str]]:
    """What the judge is given to hold the answer against."""
    grader = specimen.rubric.grader
    grading = specimen.case.grading
    if isinstance(grader, Baseline):
        recorded = specimen.case.location.folder / grader.baseline_file
        yield "Pass a run that is at least as good as", str(recorded)
    if isinstance(grader, Check) and grader.reference:
        yield "Reference answer", grader.reference
    if isinstance(grader, LlmJudge):
        for title, value in (("Expected", grading.expected), ("Context", grading.meta)):
            if value is not None:
                yield title, as_text(value)


def _heading(text: str) -> None:
    shown = printable(" ".join(text.split()))
    print(f"\x1b[1m{shown}\x1b[0m" if sys.stdout.isatty() else shown)


def _ask() -> tuple[str, str]:
    """A command, and the note after it."""
    while True:
        try:
            word, _, note = input(_PROMPT).strip().partition(" ")
        except EOFError:
            print()
            return "quit", ""
        for command in _COMMANDS:
            if word.lower() in (command, command[0]):
                return command, note.strip()
        print(_HELP)
