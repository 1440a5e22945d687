"""Compares the with-arms of two results: two versions, models or engines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from pydantic import ConfigDict, Field

from .contrast import WITH_WITHOUT
from .document import CaseResult, Document, Part, Statistics
from .identity import CaseIdentity, identity_of
from .scoring import TOLERANCE, mean, measured_score, total_cost
from .sections import sections
from .statistics import (
    ALPHA,
    Pair,
    case_labels,
    paired_statistics,
    planned_runs,
    samples,
    shared_ids,
)

_ARM = WITH_WITHOUT.candidate
_JUDGED_TYPES = ("llm", "baseline", "llm-judge", "check")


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
    """With what reused runs cost when they were made."""
    spent_usd: float | None = None
    """What the pass itself paid."""
    commit: str | None = None
    partial: bool = False
    replay: bool = False


class CaseChange(_Plain):
    """One case in both results, or in one."""

    name: str
    dir: str
    model: str | None = None
    """If a result has several."""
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


class PartVerdict(_Plain):
    """The verdict on one plugin on one model, where the results have several of either."""

    title: str
    statistics: Statistics
    """Its verdict is at a level divided by the number of parts."""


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
    parts: list[PartVerdict] | None = None

    @property
    def paired(self) -> list[CaseChange]:
        return self.regressed + self.improved + self.not_measured + self.unchanged

    @property
    def verdicts(self) -> set[str]:
        """Of the whole, and of each part."""
        found = [self.statistics, *(part.statistics for part in self.parts or ())]
        return {statistics.verdict for statistics in found if statistics}


class _Entry(NamedTuple):
    """One case on one model."""

    document: Document
    """The section that holds it."""
    case: CaseResult
    identity: CaseIdentity
    model: str | None
    """What it is paired under; None when the results have one model each."""
    label: str


def compare(a: Document, b: Document) -> Comparison:
    """Pairs the cases of two results, and tests whether B is better."""
    entries_a = _entries(a, b)
    entries_b = _entries(b, a)
    partners = _partners(entries_a, entries_b)
    changes = []
    by_part: dict[str, list[Pair]] = defaultdict(list)
    for i, j in sorted(partners.items()):
        old = entries_a[i]
        new = entries_b[j]
        change = _change(old, new)
        if change.delta is not None:
            before = setup_of(old.document, old.case)
            after = setup_of(new.document, new.case)
            change.differs = [aspect for aspect in before if before[aspect] != after[aspect]]
        changes.append(change)
        planned = planned_runs(old.case, _ARM) + planned_runs(new.case, _ARM)
        title = " on ".join(filter(None, (new.identity.plugin, new.model)))
        by_part[title].append(Pair(new.case.runs_in(_ARM), old.case.runs_in(_ARM), planned))
    taken = set(partners.values())
    only_a = [_change(entry, None) for i, entry in enumerate(entries_a) if i not in partners]
    only_b = [_change(None, entry) for j, entry in enumerate(entries_b) if j not in taken]
    if a.replay or b.replay:
        by_part.clear()
    pairs = [pair for part in by_part.values() for pair in part]
    statistics = paired_statistics(pairs) if pairs else None
    if statistics and len({change.model for change in changes}) > 1:
        statistics.interval = None  # one case on several models is not several prompts
    measured = [change for change in changes if change.delta is not None]
    side_a = _side(a, entries_a, mean(change.score_a for change in measured))
    side_b = _side(b, entries_b, mean(change.score_b for change in measured))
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
        statistics=statistics,
        parts=_part_verdicts(by_part),
    )


def _part_verdicts(by_part: dict[str, list[Pair]]) -> list[PartVerdict] | None:
    """One broken plugin must not hide among many, nor many raise a false alarm between them."""
    titles = [title for title in by_part if title]
    if len(titles) < 2:
        return None
    parts = []
    for title in titles:
        statistics = paired_statistics(by_part[title])
        is_decided = statistics.verdict in ("helps", "hurts")
        if is_decided and (statistics.p_value or 0) >= ALPHA / len(titles):
            statistics.verdict = "inconclusive"
        parts.append(PartVerdict(title=title, statistics=statistics))
    return parts


def _entries(document: Document, other: Document) -> list[_Entry]:
    """A model is paired with itself. Results with no model in common pair their first ones."""
    views = _by_model(document)
    other_views = _by_model(other)
    names: dict[str, str | None] = {model: model for model in views}
    if len(views) == len(other_views) == 1 or not views.keys() & other_views.keys():
        names[next(iter(views))] = None
    entries = []
    for model, parts in views.items():
        cases = [(part, case) for part in parts for case in part.cases]
        labels = case_labels([case for _, case in cases])
        for (part, case), label in zip(cases, labels, strict=True):
            shown = f"{label} on {model}" if len(views) > 1 else label
            entries.append(_Entry(part, case, identity_of(document, case), names[model], shown))
    return entries


def _by_model(document: Document) -> dict[str, list[Document]]:
    """A result's sections, by the id of their model."""
    if not document.suite.model_arms:
        return {model_name(document): [document]}
    by_name: dict[str | None, list[Document]] = defaultdict(list)
    for section in sections(document):
        by_name[section.model].append(section.document)
    return {model_name(*parts): parts for parts in by_name.values()}


def model_name(*documents: Document) -> str:
    """The ids of the models that made these documents' with-runs, as one name."""
    ran = _names(run.model for each in documents for c in each.cases for run in c.runs_in(_ARM))
    return ", ".join(ran or _names(name for each in documents for name in each.suite.models or ()))


def _partners(a: Sequence[_Entry], b: Sequence[_Entry]) -> dict[int, int]:
    """Pairs by plugin, folder and name, and then by less, so that a case may move."""
    keys: list[Callable[[_Entry], Hashable]] = [
        lambda entry: entry.identity,
        lambda entry: (entry.identity.plugin, entry.case.name),
    ]
    # Only a plugin that the other result lacks may be a rival, or the same one renamed.
    common = {entry.identity.plugin for entry in a} & {entry.identity.plugin for entry in b} - {""}

    def rival(entry: _Entry) -> str | None:
        return entry.identity.plugin if entry.identity.plugin in common else None

    keys.append(lambda entry: (rival(entry), entry.identity.folder, entry.case.name))
    keys.append(lambda entry: (rival(entry), entry.case.name))
    partners: dict[int, int] = {}
    for key in keys:
        taken = set(partners.values())
        ours = _unique({i: (e.model, key(e)) for i, e in enumerate(a) if i not in partners})
        theirs = _unique({j: (e.model, key(e)) for j, e in enumerate(b) if j not in taken})
        partners |= {i: theirs[name] for name, i in ours.items() if name in theirs}
    return partners


def _unique(keys: dict[int, Hashable]) -> dict[Hashable, int]:
    uses = Counter(keys.values())
    return {key: index for index, key in keys.items() if uses[key] == 1}


def _change(old: _Entry | None, new: _Entry | None) -> CaseChange:
    entry = new or old
    assert entry
    before = samples(old.case.runs_in(_ARM)) if old else []
    after = samples(new.case.runs_in(_ARM)) if new else []
    score_a = measured_score(before)
    score_b = measured_score(after)
    return CaseChange(
        name=entry.label,
        dir=entry.case.dir,
        model=entry.model,
        score_a=score_a,
        score_b=score_b,
        delta=None if score_a is None or score_b is None else score_b - score_a,
        runs_a=len(before),
        runs_b=len(after),
        shared_runs=len(shared_ids(before, after)),
    )


def setup_of(document: Document, case: CaseResult) -> dict[str, object]:
    """What, apart from the plugin, could move a case's score."""
    # A second arm turns some graders into indicators, which changes what the score is made of.
    indicators = {g.name for run in case.runs_in(_ARM) for g in run.graders if g.with_only}
    rules = {g.name: (g.type, g.weight, g.config, g.grader_markdown) for g in case.graders}
    return {
        "prompt": (case.prompt_markdown, case.follow_ups or [], case.user),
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
    return {each.name for each in case.graders if each.type in _JUDGED_TYPES}


def engine_name(document: Document) -> str:
    """What ran the cases, with its version."""
    return f"{document.engine or 'claude plugin eval'} {document.claude_version}".strip()


def plugin_names(document: Document) -> list[str]:
    """Each plugin's name and version."""
    return [f"{plugin.name} {plugin.version or ''}".strip() for plugin in document.suite.plugins]


def full_cost(document: Document) -> float | None:
    """What a pass cost, counting reused runs at what they first cost."""
    runs = (run for case in document.cases for run in case.all_runs)
    return total_cost([document.cost_usd, *(run.reused.saved_usd for run in runs if run.reused)])


def _side(document: Document, entries: Sequence[_Entry], score: float | None) -> Side:
    return Side(
        started_at=document.started_at,
        plugins=plugin_names(document),
        engine=engine_name(document),
        models=_names(name for each in entries for name in _models(each.document, each.case)),
        judge_models=_names(name for case in document.cases for name in _judges(document, case)),
        score=score,
        cost_usd=full_cost(document),
        spent_usd=document.cost_usd,
        commit=document.commit.sha if document.commit else None,
        partial=document.partial,
        replay=bool(document.replay),
    )
