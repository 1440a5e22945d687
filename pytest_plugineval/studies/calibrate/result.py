"""`calibrate.json`."""

from typing import Literal

from ...results.document import Interval, Part
from ..result import StudyResult

PassOrFail = Literal["pass", "fail"]


class JudgedAnswer(Part):
    """One labelled answer or control, and what one judge made of it."""

    id: str
    case: str
    label: PassOrFail
    line: int | None = None
    """In the file of labels."""
    control: str | None = None
    note: str | None = None
    evidence: str
    """Its start and end."""
    verdict: PassOrFail | None = None
    """None if the judge gave none."""
    score: float | None = None
    votes: list[bool] | None = None
    reasons: list[str] = []
    explanation: str | None = None
    before_edit: PassOrFail | None = None
    """This judge's verdict under the rubric's previous version."""
    error: str | None = None

    @property
    def is_wrong(self) -> bool:
        return self.verdict not in (None, self.label)

    @property
    def has_flipped(self) -> bool:
        return bool(self.verdict and self.before_edit and self.verdict != self.before_edit)


class Agreement(Part):
    """One judge against some labels. Controls count only in the last two fields and the cost."""

    model: str
    labels: int
    judged: int
    agreed: int
    agreement: float | None = None
    interval: Interval | None = None
    """95% Wilson interval."""
    false_passes: int
    false_fails: int
    split: int
    cost_per_answer_usd: float | None = None
    """What judging one answer costs, whether or not its votes were stored."""
    controls: int
    controls_passed: int


class JudgeCalibration(Agreement):
    """One judge on one grader."""

    answers: list[JudgedAnswer]
    compared: int
    """The answers that it also judged before the rubric was edited."""
    flipped: int
    is_below_minimum: bool = False


class GraderCalibration(Part):
    """One grader, with each of its judges."""

    case: str
    grader: str
    type: str
    rubric: str
    labels_file: str
    judges: list[JudgeCalibration]


class Calibration(StudyResult):
    """How far each judge can be trusted."""

    passed: bool = False
    failures: list[str] = []
    min_agreement: float | None = None
    models: list[Agreement] = []
    """Each judge over all its graders, the best agreement first and then the cheapest."""
    graders: list[GraderCalibration] = []
