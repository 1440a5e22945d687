"""The answers that earlier passes put to a judge."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...errors import FileError
from ...files import MIB, read_json, read_text, real
from ...graders.built_in import options_of
from ...graders.evidence import Evidence, FileTarget, NoEvidence
from ...graders.exhibit import fitted
from ...graders.made_files import MOST_SHOWN, made_files
from ...llm.question import digest
from ...media import media_type
from ...processes.scratch import scratch_folder
from ...results.document import (
    CaseResult,
    GraderDefinition,
    GraderResult,
    RunResult,
    SavedRun,
    read_document,
)
from ...results.split_votes import is_split
from ...store.store import Store
from ...suite.case import Case
from ...transcript import Transcript, read_lines
from ...workspace.folders import Folders
from .answer import Answer, steps_of
from .label_file import EarlierVerdict, is_in_workspace
from .labels import Specimen
from .rubrics import Rubric, version_of

_LARGEST_TRACE = 200 * MIB


class _Gone(Exception):
    """A part of a run's evidence is neither among its results nor in the store."""


@dataclass(frozen=True)
class SavedAnswer:
    """A specimen, with what its judge made of it."""

    specimen: Specimen
    is_split: bool
    judged: EarlierVerdict | None


class SavedAnswers:
    """Reads results folders, and the store for whole files, which results only preview."""

    def __init__(self, rubrics: Sequence[Rubric], store: Store) -> None:
        self.warnings: list[str] = []
        self.gone: set[str] = set()
        """The runs whose evidence could not be had."""
        self._store = store
        self._files: dict[tuple[str | None, str | None], dict[str, str | bytes]] = {}
        self._wanted: dict[str, list[tuple[Rubric, Case]]] = defaultdict(list)
        for rubric in rubrics:
            for case in rubric.cases:
                self._wanted[case.name].append((rubric, case))

    def read(self, documents: Sequence[Path]) -> list[SavedAnswer]:
        """Each answer once: split votes first, and otherwise in an order that tells nothing.

        `documents` are oldest first.
        """
        found: dict[tuple[Rubric, str], SavedAnswer] = {}
        for path in documents:
            for saved in self._in_document(path):
                key = (saved.specimen.rubric, saved.specimen.id)
                if key not in found or saved.is_split or not found[key].is_split:
                    found[key] = saved
        return sorted(found.values(), key=_turn)

    def _in_document(self, path: Path) -> Iterator[SavedAnswer]:
        try:
            document = read_document(path)
        except FileError as error:
            self.warnings.append(str(error))
            return
        for result in document.cases:
            for rubric, case in self._wanted.get(result.name, []):
                folder = Path(document.suite.root, result.dir)
                is_same_case = folder.name == case.location.folder.name
                if is_same_case and result.prompt_markdown == case.task.prompt:
                    yield from self._in_case(rubric, case, result, path.parent)

    def _in_case(
        self, rubric: Rubric, case: Case, result: CaseResult, folder: Path
    ) -> Iterator[SavedAnswer]:
        definition = _definition(rubric, result)
        if not definition:
            return
        # Under a check's name there may have stood another sentence, whose votes say nothing.
        is_own = not rubric.is_check or definition.grader_markdown == rubric.text
        for run in result.all_runs:
            grading = next((each for each in run.graders if each.name == definition.name), None)
            if not (grading and (grading.judge_reasons or grading.judge_votes)):
                continue
            try:
                specimen = Specimen(rubric, case, self._answer(rubric, run, grading, folder))
            except _Gone:
                self.gone.add(run.id or run.trace_path)
                continue
            judged = EarlierVerdict(
                verdict="pass" if grading.passed else "fail",
                model=result.judge_model or "",
                rubric=version_of(definition.config),
            )
            has_split = is_own and is_split(grading.judge_votes)
            yield SavedAnswer(specimen, has_split, judged if is_own else None)

    def _answer(
        self, rubric: Rubric, run: RunResult, grading: GraderResult, folder: Path
    ) -> Answer:
        reads = rubric.reads
        if rubric.is_check:
            return Answer(run.final_message or "", _steps(run, folder), self._made(run, folder))
        if reads == "trace":
            return Answer(_steps(run, folder))
        if reads == "last_message" and run.final_message is not None:
            return Answer(run.final_message)
        if grading.evidence is None:
            raise _Gone
        if isinstance(reads, FileTarget) and _stands_for_image(grading.evidence, reads.path):
            return Answer("", files=self._from_store(run, reads.path))
        return Answer(grading.evidence)

    def _made(self, run: RunResult, folder: Path) -> dict[str, str | bytes]:
        """The files that a run made or changed."""
        try:
            saved = SavedRun.model_validate(
                read_json(_trace_file(run, folder).with_suffix(".json"))
            )
        except (FileError, ValueError):
            return self._from_store(run)
        previews = {file.path: file for file in saved.files if is_in_workspace(file.path)}
        shown = [previews[name] for name in made_files(_with_files(list(previews), folder))]
        are_whole = all(
            file.text is not None and len(file.text.encode()) == file.size for file in shown
        )
        if saved.more_files or not are_whole:
            return self._from_store(run)
        return {file.path: file.text or "" for file in shown}

    def _from_store(self, run: RunResult, only: str | None = None) -> dict[str, str | bytes]:
        key = (run.id, only)
        if key not in self._files:
            self._files[key] = self._unpack(self._slots.get(run.id or ""), only)
        return self._files[key]

    def _unpack(self, slot: str | None, only: str | None) -> dict[str, str | bytes]:
        with scratch_folder() as scratch:
            folders = Folders(real(tempfile.mkdtemp(dir=scratch)))
            stored = self._store.take(slot, lambda _: True, folders.root, {}) if slot else None
            if not stored:
                raise _Gone
            run = _with_files([*stored.created, *stored.changed], folders.work)
            names = [only] if only else made_files(run)
            # A judge is told only the names of the files beyond the first ones.
            files: dict[str, str | bytes] = dict.fromkeys(names, "")
            return files | {name: _content(run, name) for name in names[:MOST_SHOWN]}

    @cached_property
    def _slots(self) -> dict[str, str | None]:
        return {run.id: run.slot for run in self._store.runs()}


def _turn(saved: SavedAnswer) -> tuple[bool, str]:
    return not saved.is_split, digest(saved.specimen.id)


def _definition(rubric: Rubric, result: CaseResult) -> GraderDefinition | None:
    """The grader as that pass had it, provided that it read the same part of a run."""
    options = options_of(rubric.grader)
    alike = [
        each
        for each in result.graders
        if each.type == rubric.grader.type
        and all(each.config.get(key) == options.get(key) for key in ("focus", "target"))
    ]
    fitting = [each for each in alike if rubric.is_check and each.grader_markdown == rubric.text]
    fitting += [each for each in alike if each.name == rubric.grader.name]
    return next(iter(fitting), None)


def _trace_file(run: RunResult, folder: Path) -> Path:
    """A copy made by --eval-json has no traces beside it."""
    beside = folder / (run.trace_file or "")
    return beside if beside.is_file() else Path(run.trace_path or "missing")


def _steps(run: RunResult, folder: Path) -> str:
    try:
        lines = read_lines(read_text(_trace_file(run, folder), _LARGEST_TRACE))
    except (FileError, ValueError):
        raise _Gone from None
    return steps_of(Transcript(lines).for_graders().lines)


def _stands_for_image(evidence: str, name: str) -> bool:
    """A document holds only the type and name of an image that was judged."""
    return evidence.startswith("(image/") and evidence.endswith(f": {name})")


def _with_files(names: list[str], workspace: Path) -> Evidence:
    """A run with nothing but files, so that they are chosen and read as a grader does it."""
    return Evidence(
        last_message="",
        tool_calls=[],
        mock_calls=[],
        files=names,
        workspace=workspace,
        arm="",
        turns=0,
        tokens=0,
        cost_usd=0,
        expected=None,
        transcript=Transcript(),
        case_folder=None,
        meta=None,
    )


def _content(run: Evidence, name: str) -> str | bytes:
    try:
        data = run.file(name)
    except NoEvidence as lack:
        return f"({lack})"
    if media_type(data) or b"\0" in data:
        return data
    return fitted(data.decode("utf-8-sig", "replace"))
