"""Many results as a history: of each plugin's score, delta and cost, and of each of its cases."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ..errors import FileError
from .compare import engine_name, full_cost, model_name, setup_of
from .contrast import WITH_WITHOUT
from .document import CaseResult, Commit, Document, read_document
from .folders import oldest_first
from .identity import CaseIdentity, identity_of
from .scoring import mean, measured_score
from .sections import NO_PLUGIN, sections
from .verdict import Status, verdict_in

_ARM = WITH_WITHOUT.candidate


class Mark(NamedTuple):
    """How one case did in one pass."""

    status: Status
    score: float | None


@dataclass
class Point:
    """One pass, as far as it concerns one series."""

    path: Path
    started_at: str
    commit: Commit | None
    score: float | None
    delta: float | None
    """Against no plugin. A pass against an earlier version has none."""
    cost_usd: float | None
    """With what reused runs first cost."""
    is_whole: bool
    """False if filters, `--eval-changed` or an early end left cases out."""
    marks: dict[CaseIdentity, Mark]
    changes: dict[str, str] = field(default_factory=dict)
    """By aspect (`suite`, `model`, `judge`, `engine`), how the setup differs from before."""
    began_to_fail: list[CaseIdentity] = field(default_factory=list)
    """The cases that failed here, and had passed when last measured."""


@dataclass
class Series:
    """One plugin's history. A pass on several models adds to a series for each."""

    plugin: str
    model: str | None
    points: list[Point] = field(default_factory=list)
    cases: dict[CaseIdentity, Status] = field(default_factory=dict)
    """Every case that it has had, with how it did when last measured."""

    @property
    def title(self) -> str:
        return " on ".join(filter(None, (self.plugin or "The suite", self.model)))

    @property
    def current_cases(self) -> set[CaseIdentity]:
        """Those of the last whole pass and of any since."""
        current: set[CaseIdentity] = set()
        for point in reversed(self.points):
            current.update(point.marks)
            if point.is_whole:
                break
        return current

    def failing_since(self, case: CaseIdentity) -> Point | None:
        """Where a case's present streak of failures began; None unless it last failed."""
        since = None
        for point in reversed(self.points):
            mark = point.marks.get(case)
            if mark and mark.status == "passed":
                break
            if mark and mark.status == "failed":
                since = point
        return since


class Trend(NamedTuple):
    """Each series, and why some files are in none."""

    series: list[Series]
    left_out: list[str]


def read_trend(paths: Iterable[Path]) -> Trend:
    """Holds one document at a time, so that a long history takes little memory."""
    followers: dict[tuple[str, str | None], _Follower] = {}
    left_out = []
    seen = set()
    for path in oldest_first(paths):
        try:
            document = _read(path)
        except FileError as error:
            left_out.append(str(error))
            continue
        reason = _why_not(document)
        if reason:
            left_out.append(f"{path}: {reason}")
            continue
        stamp = (document.started_at, document.suite.root, document.cost_usd, len(document.cases))
        if stamp in seen:  # a copy, such as --eval-json makes
            continue
        seen.add(stamp)
        for plugin, model, part in _parts(document):
            ran_on = model_name(part)
            same = (each for each in followers.values() if each.follows(plugin, ran_on, model))
            follower = next(same, None) or followers.setdefault(
                (plugin, model), _Follower(Series(plugin, model))
            )
            follower.series.model = follower.series.model or model
            follower.add(path, part)
    return Trend([follower.series for follower in followers.values()], left_out)


def _read(path: Path) -> Document:
    try:
        return Document.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return read_document(path)  # slower, but lenient, and it says what is wrong


def _why_not(document: Document) -> str | None:
    if document.replay:
        return "a replay is not a measurement"
    if document.suite.shard and document.suite.shard.count > 1:
        return "it is a shard; merge it with the others"
    return None


def _parts(document: Document) -> Iterator[tuple[str, str | None, Document]]:
    """Each plugin on each model."""
    for section in sections(document):
        part = section.document
        if part.cases and section.plugin != NO_PLUGIN:
            names = (identity_of(part, case).plugin for case in part.cases)
            yield section.plugin or next(filter(None, names), ""), section.model, part


class _Follower:
    """Adds passes to a series in order, remembering what each is to be held against."""

    def __init__(self, series: Series) -> None:
        self.series = series
        self._model = ""
        self._engine = ""
        self._setups: dict[CaseIdentity, dict[str, object]] = {}
        self._thresholds: dict[CaseIdentity, float] = {}
        self._last_whole: set[CaseIdentity] | None = None

    def follows(self, plugin: str, ran_on: str, model: str | None) -> bool:
        """Whether a pass goes on from this series' last. `model` names one of several."""
        is_free = model is None or self.series.model in (None, model)
        return plugin == self.series.plugin and ran_on == self._model and is_free

    def add(self, path: Path, document: Document) -> None:
        suite = document.suite
        cases = {self._identity(document, case): case for case in document.cases}
        is_filtered = suite.case_filter or suite.tag_filters or suite.selection
        is_narrowed = is_filtered or self._lacks_unchanged(document, cases)
        marks = {each: self._mark(document, each, case) for each, case in cases.items()}
        point = Point(
            path=path,
            started_at=document.started_at,
            commit=document.commit,
            score=mean(mark.score for mark in marks.values()),
            delta=None if suite.against else mean(map(_delta, document.cases)),
            cost_usd=full_cost(document),
            is_whole=not (is_narrowed or document.partial),
            marks=marks,
        )
        point.changes = self._changes(document, cases, is_whole=point.is_whole)
        latest = self.series.cases
        for identity, mark in marks.items():
            if mark.status == "failed" and latest.get(identity) == "passed":
                point.began_to_fail.append(identity)
            if mark.status in ("passed", "failed") or identity not in latest:
                latest[identity] = mark.status
        self.series.points.append(point)

    def _identity(self, document: Document, case: CaseResult) -> CaseIdentity:
        return identity_of(document, case)._replace(plugin=self.series.plugin)

    def _lacks_unchanged(self, document: Document, cases: Iterable[CaseIdentity]) -> bool:
        """The cases that `--eval-changed` left out may all be other plugins'."""
        if not document.suite.unchanged:
            return False
        return self._last_whole is None or not self._last_whole <= set(cases)

    def _mark(self, document: Document, identity: CaseIdentity, case: CaseResult) -> Mark:
        if case.error:
            return Mark("error", None)
        threshold = document.threshold_of(case)
        # The pull-request gate drops the default threshold, which would make every case pass.
        if threshold == 0 and document.suite.no_regression and document.suite.against:
            threshold = self._thresholds.get(identity, 1)
        self._thresholds[identity] = threshold
        verdict = verdict_in(case, _ARM, threshold)
        return Mark(verdict.status, verdict.score)

    def _changes(
        self, document: Document, cases: dict[CaseIdentity, CaseResult], *, is_whole: bool
    ) -> dict[str, str]:
        changes = {}
        setups = {
            identity: setup_of(document, case)
            for identity, case in cases.items()
            if measured_score(case.runs_in(_ARM)) is not None
        }
        known = {each: self._setups[each] for each in setups if each in self._setups}

        def differing(*aspects: str) -> list[CaseIdentity]:
            return [
                each
                for each, before in known.items()
                if any(before[aspect] != setups[each][aspect] for aspect in aspects)
            ]

        counts = {"edited": len(differing("prompt", "graders")), "added": 0, "removed": 0}
        if self._last_whole is not None:
            counts["added"] = len(cases.keys() - self.series.current_cases)
            counts["removed"] = len(self._last_whole - cases.keys()) if is_whole else 0
        if any(counts.values()):
            changes["suite"] = ", ".join(f"{n} {what}" for what, n in counts.items() if n)
        model = model_name(document)
        if differing("model"):
            changes["model"] = f"{self._model} to {model}"
        rejudged = sorted(set(differing("judge")) - set(differing("graders")))
        if rejudged:
            changes["judge"] = f"now {cases[rejudged[0]].judge_model or 'another'}"
        engine = engine_name(document)
        if self._engine and engine != self._engine:
            changes["engine"] = f"{self._engine} to {engine}"
        self._model = model
        self._engine = engine
        self._setups |= setups
        if is_whole:
            self._last_whole = set(cases)
        return changes


def _delta(case: CaseResult) -> float | None:
    ours = measured_score(case.runs_in(_ARM))
    other = measured_score(case.runs_in(WITH_WITHOUT.baseline))
    return None if ours is None or other is None or case.only_firing else ours - other
