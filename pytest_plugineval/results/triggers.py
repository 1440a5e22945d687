"""What a document's probes show: wanted against fired, and each skill's recall and precision.

The unit is the query, decided by most of its probes. Probes of one query are not independent, so
counting them would make the intervals too narrow.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .contrast import WITH_WITHOUT
from .document import CaseResult, Document, Interval, ProbeFinding
from .scoring import meets
from .statistics import wilson

# Decides a query, even where a gate has dropped its case's threshold.
MAJORITY = 0.51


class Wanted(NamedTuple):
    """That a skill fires, or that it does not. With no skill, that none under test does."""

    skill: str | None
    should_trigger: bool


class QueryOutcome(NamedTuple):
    """One query that its probes have decided."""

    text: str
    wanted: Wanted
    passed: bool
    taker: str | None
    """What took it in most of the probes that decided it. None if the model answered alone."""
    fired: frozenset[str]
    """The taker, and whatever else most probes chose."""
    agreeing: int
    """How many probes went as the verdict did."""
    probes: int


class Share(NamedTuple):
    """So many queries out of so many."""

    part: int
    total: int

    @property
    def interval(self) -> Interval | None:
        """The 95% Wilson interval."""
        return wilson(self.part / self.total, self.total) if self.total else None


class TriggerFigures(NamedTuple):
    """Of one arm on one model."""

    queries: Sequence[QueryOutcome]
    undecided: int
    """Queries whose probes were lost or never made. They are in no figure."""
    cut: Sequence[str]
    """The skills whose descriptions were cut short in the list that the model saw."""
    dropped: Sequence[str]
    """Those that were listed by name alone."""

    @property
    def takers(self) -> dict[Wanted, Counter[str | None]]:
        """For each thing wanted, how many queries each skill took. Skills come before `none`."""
        counts: dict[Wanted, Counter[str | None]] = {}
        for query in sorted(self.queries, key=lambda each: _order(each.wanted)):
            counts.setdefault(query.wanted, Counter())[query.taker] += 1
        return counts

    @property
    def missed(self) -> list[QueryOutcome]:
        """The queries that did not go as wanted."""
        return [query for query in self.queries if not query.passed]

    def as_wanted(self, wanted: Wanted) -> Share:
        """For a skill that should fire, this is its recall."""
        passes = [query.passed for query in self.queries if query.wanted == wanted]
        return Share(sum(passes), len(passes))

    def precision(self, skill: str) -> Share:
        """Of the queries that a skill took, those meant for it.

        A query that only says which other skill should stay quiet does not count.
        """
        taken = [query.wanted for query in self.queries if skill in query.fired]
        known = [each for each in taken if each.should_trigger or each.skill in (skill, None)]
        return Share(known.count(Wanted(skill, True)), len(known))


def trigger_figures(document: Document, arm: str = WITH_WITHOUT.candidate) -> TriggerFigures | None:
    """None if the arm has no probe. With several models, give it one section's document."""
    cases = [case for case in document.cases if case.is_probe and case.graders and arm in case.arms]
    if not cases:
        return None
    outcomes = [_outcome(case, arm) for case in cases]
    findings = [run.probe for case in cases for run in case.runs_in(arm) if run.probe]
    return TriggerFigures(
        queries=[outcome for outcome in outcomes if outcome],
        undecided=outcomes.count(None),
        cut=sorted({skill for finding in findings for skill in finding.cut}),
        dropped=sorted({skill for finding in findings for skill in finding.dropped}),
    )


def _outcome(case: CaseResult, arm: str) -> QueryOutcome | None:
    """None unless the probes that were measured decide it, whatever the others would have shown."""
    runs = case.runs_in(arm)
    measured = [(run.passed, run.probe) for run in runs if run.is_sample and run.probe]
    passes = sum(has_passed for has_passed, _ in measured)
    is_open_tie = 2 * passes == len(measured) and len(measured) < len(runs)
    if not measured or is_open_tie:
        return None
    passed = meets(passes / len(measured), MAJORITY)
    agreeing = [finding for has_passed, finding in measured if has_passed == passed]
    config = case.graders[0].config
    skill = config.get("skill")
    wanted = Wanted(None if skill is None else str(skill), bool(config.get("should_trigger")))
    taker = wanted.skill if wanted.skill and passed == wanted.should_trigger else _usual(agreeing)
    times = Counter(name for _, finding in measured for name in finding.chosen)
    fired = {name for name, count in times.items() if 2 * count > len(measured)}
    return QueryOutcome(
        text=case.prompt_markdown,
        wanted=wanted,
        passed=passed,
        taker=taker,
        fired=frozenset(fired | {taker} if taker else fired),
        agreeing=len(agreeing),
        probes=len(measured),
    )


def _usual(findings: Sequence[ProbeFinding]) -> str | None:
    """The commonest first choice. In a tie a skill beats none, since it tells the author more."""
    firsts = Counter(finding.chosen[0] if finding.chosen else None for finding in findings)
    return max(firsts, key=lambda name: (firsts[name], name is not None), default=None)


def _order(wanted: Wanted) -> tuple[bool, str, bool]:
    return wanted.skill is None, wanted.skill or "", not wanted.should_trigger
