"""The format of `claude plugin eval`: a folder with a prompt.md or a case.yaml."""

import os
from collections.abc import Iterator
from pathlib import Path

from ...errors import FileError, FileErrors
from ...files import inside, real
from ...graders.built_in import traits_of
from ...graders.evaluator import Evaluator
from ...graders.grading import Grading
from ...graders.judged import Baseline
from ...graders.registry import GraderTypes
from ...llm.replay import REPLIES_NAME
from ...parsing.validation import validate
from ...parsing.yamlfile import Map, SourceLine
from ...permissions.grants import Grants
from ...runs.task import Task
from ..case import BrokenCase, Case, Location, Origin
from ..filters import CaseFilter
from .arguments import Arguments
from .casefile import EXTENSIONS, CaseFile, ParsedCase, parse_case
from .context import with_context
from .dataset import check_expected, example_names, examples, usable_arguments, with_expected
from .graderfiles import GraderFiles, path_of

EVALUATORS_THRESHOLD = 0.7


class NativeReader:
    """Turns a case's folder into cases, or into everything that is wrong with it."""

    def __init__(self, types: GraderTypes, wanted: CaseFilter, *, skip_scaffolds: bool) -> None:
        self.warnings: list[str] = []
        self.shared_graders: set[Path] = set()
        """The files that any case's `use` leads to, selected or not."""
        self._types = types
        self._wanted = wanted
        self._skip_scaffolds = skip_scaffolds

    def read(self, location: Location) -> Iterator[Case | BrokenCase]:
        """One case, or one for each example of a dataset. Nothing, if the filter leaves it out."""
        return (case for case in self._read(location) if not self._wanted.excludes(case.name))

    def _read(self, location: Location) -> Iterator[Case | BrokenCase]:
        folder = location.folder
        name = folder.name
        tags: list[str] = []
        try:
            file_names = set(os.listdir(folder))
            parsed = parse_case(folder, file_names)
            name, tags = _identity(parsed.data, name)
            grader_files = GraderFiles(folder, self._types, location.evals)
            grader_files.parse(parsed.data, file_names)
            self.shared_graders |= grader_files.shared
            rows = example_names(folder) if "dataset" in file_names else None
            chosen = [
                row for row in rows or () if self._wanted.selects(tags, name, f"{name}/{row}")
            ]
            if not chosen and (rows or not self._wanted.selects(tags, name)):
                return
            if rows == []:
                raise FileError(folder / "dataset", 1, "add examples/NAME/input/arguments.json")
            case = self._build(location, parsed, grader_files, chosen)
            if rows:
                yield from examples(case, chosen, grader_files)
            else:
                check_expected(case.grading, folder)
                yield case
        except FileError as error:
            yield BrokenCase(name, location, tags, [error])
        except FileErrors as several:
            yield BrokenCase(name, location, tags, several.errors)
        except OSError as error:
            problem = FileError(Path(error.filename or folder), 1, f"unreadable: {error.strerror}")
            yield BrokenCase(name, location, tags, [problem])

    def _build(
        self, location: Location, parsed: ParsedCase, files: GraderFiles, rows: list[str]
    ) -> Case:
        is_dataset = bool(rows)
        self.warnings += parsed.warnings + files.warnings
        written, grading = _validated(parsed, files, usable_arguments(files, rows))
        origin = Origin(
            location,
            format=_format(location, parsed, grading),
            dataset=written.name if is_dataset else None,
            lines=lines_of(parsed.data),
            borrowed=[
                *files.borrowed,
                *(path_of(n, location.folder) for n in written.context.files),
            ],
            differences=list(_differences(location.folder, written, grading, files)),
        )
        task = task_of(written, location, is_dataset)
        setup_error = None
        try:
            task = with_context(
                task, written, origin, skip_scaffold=self._skip_scaffolds, warn=self.warnings.append
            )
            _check_seeds(task, grading, origin)
        except (FileError, FileErrors) as error:
            setup_error = str(error)
        only_evaluators = all(isinstance(grader, Evaluator) for grader in grading.graders)
        default = EVALUATORS_THRESHOLD if only_evaluators else 1
        thresholds = (written.threshold, files.threshold, default)
        return Case(
            name=written.name,
            task=task,
            grading=with_expected(grading, location.folder),
            threshold=next(each for each in thresholds if each is not None),
            origin=origin,
            has_own_threshold=written.threshold is not None or files.threshold is not None,
            description=written.description,
            tags=written.tags,
            runs=written.runs,
            preferred_model=written.execution.model,
            plugin_roots=plugin_roots_of(written, origin),
            setup_error=setup_error,
        )


def _validated(
    parsed: ParsedCase, files: GraderFiles, arguments: Arguments | None
) -> tuple[CaseFile, Grading]:
    """Raises FileErrors with every mistake in the case's files."""
    top = parsed.data.place
    graders, sources, grader_errors = files.build(arguments)
    errors = parsed.errors + grader_errors
    if not graders and not grader_errors:
        errors.append(top.error("this case has no grader; add a file to graders/"))
    elif not grader_errors and not any(grader.weight for grader in graders):
        errors.append(top.error("every weight is 0; give one grader a weight"))
    try:
        written = validate(CaseFile, parsed.data, lenient=files.lenient)
    except FileErrors as several:
        raise FileErrors(several.errors + errors) from None
    if not written.execution.prompt.strip():
        errors.append(top.error("the prompt is blank; write it in prompt.md"))
    if errors:
        raise FileErrors(errors)
    judge = written.execution.judge_model
    return written, Grading(graders, sources=sources, folder=files.folder, judge_model=judge)


def _check_seeds(task: Task, grading: Grading, origin: Origin) -> None:
    """Raises FileError for a file that nothing but this case's settings shows to be a grader's."""
    if not task.files:
        return
    folder = origin.location.folder
    own = [source.path for source in grading.sources.values()]
    own += [folder / each.baseline_file for each in grading.graders if isinstance(each, Baseline)]
    for path in map(real, own):
        if path in task.files.values():
            problem = f"`files`: {path} would show the agent how it is graded; name only inputs"
            raise origin.line_of("files").error(problem)


def task_of(written: CaseFile, location: Location, is_dataset: bool) -> Task:
    """What a case asks of the agent, before its context is added."""
    execution = written.execution
    return Task(
        name=written.name,
        prompt=execution.prompt,
        follow_ups=execution.follow_ups,
        user=execution.user.to_user() if execution.user else None,
        max_turns=execution.max_turns,
        timeout_seconds=execution.timeout_seconds,
        grants=Grants(withheld=execution.disallowed_tools, listed=execution.allowed_tools),
        effort=execution.effort,
        append_system_prompt=execution.append_system_prompt,
        env=execution.env,
        agent=execution.agent,
        user_config=execution.user_config,
        helper_model=execution.judge_model,
        folder=location.folder,
        replies_file=location.folder / REPLIES_NAME,
        family=str(location.folder) if is_dataset else None,
    )


def _format(location: Location, parsed: ParsedCase, grading: Grading) -> str:
    if not parsed.has_yaml:
        return "prose"
    files = [location.file, *(source.path for source in grading.sources.values())]
    return "mixed" if any(file.suffix == ".md" for file in files) else "case_yaml"


def lines_of(data: Map) -> dict[str, SourceLine]:
    """The line of each key that has a value. The empty key stands for the whole case."""
    lines = {"": data.place}
    for section in (data, data.get("execution"), data.get("context")):
        if isinstance(section, Map):
            lines |= {key: line for key, line in section.places.items() if section[key]}
    return lines


def plugin_roots_of(written: CaseFile, origin: Origin) -> list[Path]:
    """The folders that `plugins` names. Raises FileError for one outside the target."""
    location = origin.location
    roots = []
    for name in written.plugins:
        root = real(location.folder / name.replace("\0", ""))
        if not inside(root, location.root) or not root.is_dir():
            problem = f"`plugins`: {name} must be a folder inside {location.root}"
            raise origin.line_of("plugins").error(f"{problem}, written relative to the case")
        roots.append(root)
    return list(dict.fromkeys(roots))


def _differences(
    folder: Path, written: CaseFile, grading: Grading, files: GraderFiles
) -> Iterator[str]:
    """The keys that `claude plugin eval` would ignore, and the values that it would refuse."""
    given = written.model_fields_set | written.execution.model_fields_set
    for key in EXTENSIONS:
        if key in given:
            yield f"{folder}/case.yaml: `{key}` would be ignored"
    if written.context.files:
        yield f"{folder}/case.yaml: `files` would be ignored"
    if files.shared:
        yield f"{folder}/case.yaml: the case would not load: it has no `use`"
    ours = [grader for grader in grading.graders if not traits_of(grader).in_reference]
    our_files = {grading.sources[grader.name].path for grader in ours}
    for key, (path, line) in files.lenient:
        if key not in EXTENSIONS and path not in our_files:
            problem = f"it takes `{key}` only in its exact name and type"
            yield f"{path}:{line}: the case would not load: {problem}"


def _identity(data: Map, folder_name: str) -> tuple[str, list[str]]:
    """The name and tags as far as they can be told before validation."""
    name = data.typed.get("name")
    if not (isinstance(name, str) and name.strip()):
        name = folder_name
    tags = data.typed.get("tags")
    if isinstance(tags, str):
        return name, [tag.strip() for tag in tags.split(",")]
    if isinstance(tags, list):
        return name, [tag for tag in tags if isinstance(tag, str)]
    return name, []
