"""Cases as people are shown them: lost runs are missing data, and failures come first."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..results.contrast import WITH_WITHOUT, Contrast
from ..results.document import CaseResult, Document, Finding, RunResult
from ..results.gates import fresh_scores
from ..results.scoring import mean, measured_score, total_cost
from ..results.statistics import case_labels, full_marks, planned_runs, samples
from ..results.verdict import Status, verdict_in
from ..text import plural
from . import wording
from .wording import line

STATUSES: tuple[Status, ...] = ("failed", "error", "not measured", "passed")
_EXAMPLES = 3


class TableRow(NamedTuple):
    """A line of a table in the terminal or in Markdown."""

    status: str
    tone: str
    name: str
    figures: list[str]
    why: str


@dataclass
class Row:
    """A case, or a dataset with a row for each example."""

    name: str
    status: Status
    score: float | None
    other: float | None
    delta: float | None
    cost: float | None
    why: str
    incomplete: bool
    case: CaseResult | None = None
    examples: list["Row"] = field(default_factory=list)
    blank: tuple[str, str] = (wording.ABSENT, wording.ABSENT)  # shown where an arm has no score

    @property
    def figures(self) -> list[str]:
        """With, without, delta and cost."""
        scores = zip((self.score, self.other), self.blank, strict=True)
        shown = [blank if value is None else wording.score(value) for value, blank in scores]
        return [*shown, wording.delta(self.delta), wording.money(self.cost)]

    @property
    def is_plain(self) -> bool:
        """Whether there is nothing to remark on. A short report folds such rows away first."""
        return self.status == "passed" and not self.why and wording.direction(self.delta) != "bad"


def case_rows(document: Document, contrast: Contrast = WITH_WITHOUT) -> list[Row]:
    """A row for each case of one section, the most urgent first."""
    findings = {label: gate.finding for gate in document.gates or [] for label in gate.cases or []}
    rows = []
    for label, case in zip(case_labels(document.cases), document.cases, strict=True):
        row = _row(label, case, document.threshold_of(case), contrast)
        if label in findings:
            _blame(row, case, findings[label], contrast)
        rows.append(row)
    return by_urgency(rows)


def listed(rows: Iterable[Row]) -> list[Row]:
    """Without the probes that were measured, which the table of triggers sums up."""
    return [row for row in rows if not (row.case and row.case.is_probe) or row.status == "error"]


def by_urgency(rows: Iterable[Row]) -> list[Row]:
    """Failures first, and last those with nothing to remark on."""
    return sorted(rows, key=_urgency)


def grouped(rows: Sequence[Row]) -> list[Row]:
    """The same rows, with each dataset's examples under one."""
    alone = []
    datasets = dict[str, list[Row]]()
    for row in rows:
        if row.case and row.case.dataset:
            datasets.setdefault(row.case.dataset, []).append(row)
        else:
            alone.append(row)
    return sorted(alone + [_dataset(*each) for each in datasets.items()], key=_urgency)


def headings(document: Document) -> list[str]:
    """The titles of the table's columns."""
    if has_two_arms(document):
        return [
            "result",
            "case",
            *(wording.arm_labels(document)[arm] for arm in WITH_WITHOUT),
            "delta",
            "cost",
        ]
    return ["result", "case", "score", "cost"]


def entries(document: Document, rows: Sequence[Row], limit: int) -> tuple[list[TableRow], str]:
    """At most `limit` rows and a few failing examples of each dataset, and what is left out."""
    top = grouped(rows)
    two_arms = has_two_arms(document)
    shown = []
    for head in top[:limit]:
        for row in [head, *[each for each in head.examples if not each.is_plain][:_EXAMPLES]]:
            figures = row.figures if two_arms else row.figures[::3]
            shown.append(TableRow(row.status, wording.tone(row.status), row.name, figures, row.why))
    rest = [each for row in top[limit:] for each in row.examples or [row]]
    return shown, f"Not listed: {plural(len(rest), 'case')} ({tally(rest)})." if rest else ""


def has_two_arms(document: Document) -> bool:
    """Whether any case has a baseline."""
    return any(WITH_WITHOUT.baseline in case.arms for case in document.cases)


def tally(rows: Sequence[Row]) -> str:
    """Such as `2 failed, 1 error, 5 passed`."""
    counts = Counter(row.status for row in rows)
    return ", ".join(
        plural(counts[status], status) if status == "error" else f"{counts[status]:,} {status}"
        for status in STATUSES
        if counts[status]
    )


def _urgency(row: Row) -> tuple[int, bool]:
    return STATUSES.index(row.status), row.is_plain


def _row(label: str, case: CaseResult, threshold: float, contrast: Contrast) -> Row:
    ours = case.runs_in(contrast.candidate)
    theirs = case.runs_in(contrast.baseline)
    status, score, _, is_flaky = verdict_in(case, contrast.candidate, threshold)
    other = measured_score(theirs)
    reasons = [line(case.error, 600)] if case.error else []
    if status == "failed":
        reasons.append(_shortfall(samples(ours), threshold))
    elif case.error or any(run.is_lost for run in theirs):
        status = "error"
    further = case.further_runs_in(contrast.candidate)
    if further:
        count = wording.perfect_count([*ours, *further])
        reasons.append(f"Flaky: {count}" if is_flaky else f"With further runs: {count}")
    reasons += _gaps(case)
    return Row(
        name=line(label),
        status=status,
        score=score,
        other=other,
        delta=None if score is None or other is None else score - other,
        cost=total_cost(run.cost_usd for run in case.all_runs),
        why=" ".join(map(_sentence, reasons)),
        incomplete=bool(case.incomplete),
        case=_with_added_runs(case),
        blank=(_blank(ours), _blank(theirs)),
    )


def _blank(runs: Sequence[RunResult]) -> str:
    """What is shown for an arm that has no score."""
    return "lost" if any(run.is_lost for run in runs) else wording.ABSENT


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…")) else text + "."


def _shortfall(runs: Sequence[RunResult], wanted: float) -> str:
    """The grader that fell short most often, and what cut a run short."""
    misses: dict[str, list[str]] = {}
    for run in runs:
        for grader in run.graders:
            if grader.scored and grader.weight and not full_marks(grader):
                misses.setdefault(grader.name, []).append(grader.explanation)
    endings = [wording.ending(run) for run in runs if not run.passed]
    parts = [line(ending) for ending in endings if ending][:1]
    if misses:
        worst, *others = sorted(misses, key=lambda name: -len(misses[name]))
        often = f"{len(misses[worst])} of {plural(len(runs), 'run')}"
        parts.append(f"{line(worst, 80)} fell short in {often}: {line(misses[worst][0], 160)}")
        if others:
            parts.append(f"So did {wording.listing(others, 3)}")
    return " ".join(map(_sentence, parts)) or f"The score is below the threshold of {wanted:g}"


def _gaps(case: CaseResult) -> list[str]:
    """Why the case has fewer measured runs than it should."""
    runs = case.planned_results
    gaps = []
    lost = [run for run in runs if run.is_lost]
    if lost:
        cause = f"{wording.loss(lost[0])}: {line(lost[0].error or 'no details', 300)}"
        gaps.append(f"{len(lost)} of {plural(len(runs), 'run')} lost to {cause}")
    skipped = sum(run.skipped_paid_graders and not run.is_lost for run in runs)
    if skipped:
        gaps.append(f"The judges of {plural(skipped, 'run')} were skipped")
    unscored = sum(bool(run.unscored) for run in runs)
    if unscored and case.source == "test_function":
        gaps.append("The test ended without a verdict")
    elif unscored:
        gaps.append(f"The replay had no recorded votes to score {plural(unscored, 'run')}")
    if case.incomplete and not case.error:
        planned = sum(planned_runs(case, arm) for arm in case.arms)
        gaps.append(f"Incomplete: {len(runs)} of {plural(planned, 'run')} made")
    elif not runs and not case.error:
        gaps.append("No run was made")
    return gaps


def _dataset(name: str, examples: list[Row]) -> Row:
    incomplete = sum(row.incomplete for row in examples)
    why = f"{plural(len(examples), 'example')}: {tally(examples)}"
    return Row(
        name=line(name),
        status=min(examples, key=_urgency).status,
        score=mean(row.score for row in examples),
        other=mean(row.other for row in examples),
        delta=mean(row.delta for row in examples),
        cost=total_cost(row.cost for row in examples),
        why=f"{why}; {incomplete:,} incomplete." if incomplete else f"{why}.",
        incomplete=bool(incomplete),
        examples=examples,
    )


def _blame(row: Row, case: CaseResult, finding: Finding | None, contrast: Contrast) -> None:
    """Marks a case that the no-regression gate names."""
    cause = "Regressed" if finding == "regressed" else "In doubt"
    if case.confirming:
        cause += f": {fresh_scores(case, contrast)}"
    fresh = samples(case.confirming_runs_in(contrast.candidate))
    if finding == "regressed":
        row.status = "failed"
    shortfall = _shortfall(fresh, 1) if fresh and not row.why else row.why
    row.why = f"{cause}. {shortfall}".strip()


def _with_added_runs(case: CaseResult) -> CaseResult:
    """For display: the runs that were added stand in arms of their own, beside the planned ones."""
    if not (case.further_runs or case.confirming):
        return case
    arms = dict(case.arms)
    for kind, added in (("further", case.further_runs), ("confirming", case.confirming)):
        arms |= {f"{arm} {kind}": runs for arm, runs in (added or {}).items()}
    return case.model_copy(update={"arms": arms, "further_runs": None, "confirming": None})
