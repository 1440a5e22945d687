"""The graders of a suite that ask a judge."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from ...errors import UsageError
from ...graders.built_in import BuiltInGrader, options_of
from ...graders.checklist import Check
from ...graders.evidence import Target
from ...graders.judged import Baseline, Judged
from ...graders.llm_judge import LlmJudge
from ...llm.question import digest
from ...suite.case import Case
from ...suite.label_paths import labels_file
from ...suite.planned import PlannedCase
from ...text import Json

# These options say who judges and when, and not what the judge is asked.
_NOT_THE_RUBRIC = ("arm", "model")


@dataclass(eq=False)
class Rubric:
    """One judged grader, with the case or the dataset's examples that it grades."""

    grader: Judged | LlmJudge
    source: Path
    owner: str
    """The name of its case or dataset."""
    cases: list[Case] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.grader.name} in {self.owner}"

    @property
    def text(self) -> str:
        return self.grader.criteria if isinstance(self.grader, Judged) else self.grader.instructions

    @property
    def version(self) -> str:
        return version_of(options_of(self.grader))

    @property
    def labels_file(self) -> Path:
        return labels_file(self.source)

    @property
    def is_check(self) -> bool:
        """A check's judge reads the whole run: its steps, its final message and its files."""
        return isinstance(self.grader, Check)

    @property
    def reads(self) -> Target:
        """What a label's `evidence` stands for."""
        return "trace" if isinstance(self.grader, Baseline) else _target(self.grader)

    @property
    def needs_case(self) -> bool:
        """Whether its labels must name their case, since the judge is told something of it."""
        is_dataset = bool(self.cases[0].dataset)
        return self.is_check or (is_dataset and isinstance(self.grader, LlmJudge))


def version_of(options: Json) -> str:
    """Changes whenever a grader with these options is edited."""
    asked = {key: options[key] for key in sorted(options) if key not in _NOT_THE_RUBRIC}
    return digest(asked)[:12]


def rubrics_of(cases: Sequence[PlannedCase]) -> list[Rubric]:
    """In the suite's order."""
    found: dict[tuple[Path, str, str], Rubric] = {}
    for case in (planned.case for planned in cases):
        for grader in case.graders:
            if isinstance(grader, Judged | LlmJudge):
                source = case.grading.sources[grader.name].path
                owner = case.dataset or case.name
                key = (source, owner, grader.name)
                found.setdefault(key, Rubric(grader, source, owner)).cases.append(case)
    return list(found.values())


def chosen(rubrics: Sequence[Rubric], patterns: Sequence[str]) -> list[Rubric]:
    """Those that `--grader` names, or else all. Raises UsageError if that leaves none."""
    if not rubrics:
        raise UsageError(
            "no grader here asks a judge; only llm, baseline and llm-judge graders and the "
            "checks of an evals.json do"
        )
    fitting = [
        rubric
        for rubric in rubrics
        if any(fnmatchcase(rubric.grader.name, pattern) for pattern in patterns or ["*"])
    ]
    if not fitting:
        names = ", ".join(dict.fromkeys(rubric.grader.name for rubric in rubrics))
        raise UsageError(f"no judged grader fits --grader; use one of {names}")
    return fitting


def _target(grader: BuiltInGrader) -> Target:
    return grader.reads or "last_message"
