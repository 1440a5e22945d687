"""Compares the with-arms of two results: two versions, models or engines."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence

from pydantic import ConfigDict, Field

from .contrast import WITH_WITHOUT
from .document import CaseResult, Document, Part, Statistics
from .scoring import TOLERANCE, mean, measured_score
from .statistics import Pair, case_labels, paired_statistics, planned_runs, samples, shared_ids

_ARM = WITH_WITHOUT.candidate


class _Plain(Part):
    """A part with no schema. Finding its docstrings would scan every module of a pass."""

    model_config = ConfigDict(use_attribute_docstrings=False)


class Side(_Plain):
    """One of the two results."""

    started_at: str
    plugins: list[str]
    engine: str
    models: list[str]
    judge_models: list[str]
    score: float | None = None
    """The mean over the cases that both results measured."""
    cost_usd: float | None = None
    partial: bool = False
    replay: bool = False


class CaseChange(_Plain):
    """One case in both results, or in one."""

    name: str
    dir: str
    score_a: float | None = None
    score_b: float | None = None
    delta: float | None = None
    """B less A."""
    runs_a: int = 0
    runs_b: int = 0
    shared_runs: int = 0
    """Runs that stand in both results, because one reused them from the other."""
    differs: list[str] = Field(default_factory=list)
    """Which of `prompt`, `graders`, `judge` and `model` are not the same."""


class Comparison(_Plain):
    """What changed from result A to result B."""

    a: Side
    b: Side
    improved: list[CaseChange]
    regressed: list[CaseChange]
    unchanged: list[CaseChange]
    not_measured: list[CaseChange]
    """In both results, but with no measured run in at least one."""
    only_in_a: list[CaseChange]
    only_in_b: list[CaseChange]
    differs: list[str]
    """Which of `cases`, `prompt`, `graders`, `judge`, `model` and `engine` are not the same."""
    statistics: Statistics | None = None
    """`helps` means that B is better. Absent for a replay, or with no case in common."""

    @property
    def paired(self) -> list[CaseChange]:
        return self.regressed + self.improved + self.not_measured + self.unchanged


def compare(a: Document, b: Document) -> Comparison:
    """Pairs the cases of two results, and tests whether B is better."""
    labels_a = case_labels(a.cases)
    labels_b = case_labels(b.cases)
    partners = _partners(a.cases, b.cases)
    changes = []
    pairs = []
    for i, j in sorted(partners.items()):
        old = a.cases[i]
        new = b.cases[j]
        change = _change(labels_b[j], old, new)
        if change.delta is not None:
            before = _setup(a, old)
            after = _setup(b, new)
            change.differs = [aspect for aspect in before if before[aspect] != after[aspect]]
        changes.append(change)
        planned = planned_runs(old, _ARM) + planned_runs(new, _ARM)
        pairs.append(Pair(new.runs_in(_ARM), old.runs_in(_ARM), planned))
    taken = set(partners.values())
    only_a = [_change(labels_a[i], c, None) for i, c in enumerate(a.cases) if i not in partners]
    only_b = [_change(labels_b[j], None, c) for j, c in enumerate(b.cases) if j not in taken]
    measured = [change for change in changes if change.delta is not None]
    side_a = _side(a, mean(change.score_a for change in measured))
    side_b = _side(b, mean(change.score_b for change in measured))
    differs = []
    if only_a or only_b:
        differs.append("cases")
    if side_a.engine != side_b.engine:
        differs.append("engine")
    differs += dict.fromkeys(aspect for change in changes for aspect in change.differs)
    largest_first = sorted(measured, key=lambda change: -abs(change.delta or 0))
    return Comparison(
        a=side_a,
        b=side_b,
        improved=[change for change in largest_first if (change.delta or 0) > TOLERANCE],
        regressed=[change for change in largest_first if (change.delta or 0) < -TOLERANCE],
        unchanged=[change for change in measured if abs(change.delta or 0) <= TOLERANCE],
        not_measured=[change for change in changes if change.delta is None],
        only_in_a=only_a,
        only_in_b=only_b,
        differs=differs,
        statistics=paired_statistics(pairs) if pairs and not (a.replay or b.replay) else None,
    )


def _partners(a: Sequence[CaseResult], b: Sequence[CaseResult]) -> dict[int, int]:
    """Pairs by name and folder, then by name alone, so that a case may move."""
    keys: list[Callable[[CaseResult], Hashable]] = [lambda c: (c.name, c.dir), lambda c: c.name]
    partners: dict[int, int] = {}
    for key in keys:
        ours = _unique({i: key(case) for i, case in enumerate(a) if i not in partners})
        taken = set(partners.values())
        theirs = _unique({j: key(case) for j, case in enumerate(b) if j not in taken})
        partners |= {i: theirs[name] for name, i in ours.items() if name in theirs}
    return partners


def _unique(keys: dict[int, Hashable]) -> dict[Hashable, int]:
    uses = Counter(keys.values())
    return {key: index for index, key in keys.items() if uses[key] == 1}


def _change(label: str, old: CaseResult | None, new: CaseResult | None) -> CaseChange:
    before = samples(old.runs_in(_ARM)) if old else []
    after = samples(new.runs_in(_ARM)) if new else []
    score_a = measured_score(before)
    score_b = measured_score(after)
    return CaseChange(
        name=label,
        dir=next(case.dir for case in (new, old) if case),
        score_a=score_a,
        score_b=score_b,
        delta=None if score_a is None or score_b is None else score_b - score_a,
        runs_a=len(before),
        runs_b=len(after),
        shared_runs=len(shared_ids(before, after)),
    )


def _setup(document: Document, case: CaseResult) -> dict[str, object]:
    """What, apart from the plugin, could move a case's score."""
    # A second arm turns some graders into indicators, which changes what the score is made of.
    indicators = {g.name for run in case.runs_in(_ARM) for g in run.graders if g.with_only}
    rules = {g.name: (g.type, g.weight, g.config, g.grader_markdown) for g in case.graders}
    return {
        "prompt": (case.prompt_markdown, case.follow_ups or []),
        "graders": (rules, indicators),
        "judge": _judges(document, case),
        "model": _models(document, case),
    }


def _models(document: Document, case: CaseResult) -> list[str]:
    suite = document.suite
    named = _names([suite.model_override or case.model]) or suite.models or []
    return _names(run.model for run in case.runs_in(_ARM)) or named


def _judges(document: Document, case: CaseResult) -> list[str]:
    if not judged_graders(case):
        return []
    suite = document.suite
    return _names([case.judge_model]) or suite.judge_models or _names([suite.judge_model])


def _names(names: Iterable[str | None]) -> list[str]:
    return sorted({name for name in names if name})


def judged_graders(case: CaseResult) -> set[str]:
    """The names of a case's graders that ask a judge."""
    return {each.name for each in case.graders if each.type in ("llm", "baseline", "llm-judge")}


def engine_name(document: Document) -> str:
    """What ran the cases, with its version."""
    return f"{document.engine or 'claude plugin eval'} {document.claude_version}".strip()


def plugin_names(document: Document) -> list[str]:
    """Each plugin's name and version."""
    return [f"{plugin.name} {plugin.version or ''}".strip() for plugin in document.suite.plugins]


def _side(document: Document, score: float | None) -> Side:
    return Side(
        started_at=document.started_at,
        plugins=plugin_names(document),
        engine=engine_name(document),
        models=_names(name for case in document.cases for name in _models(document, case)),
        judge_models=_names(name for case in document.cases for name in _judges(document, case)),
        score=score,
        cost_usd=document.cost_usd,
        partial=document.partial,
        replay=bool(document.replay),
    )
