"""What a result means, in the sentences that all three reports share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..results.conclude import REPLAY_NOTICE
from ..results.contrast import WITH_WITHOUT
from ..results.document import Document, GateResult, Overhead, Statistics
from ..results.scoring import mean
from ..results.sections import Section, sections
from ..results.split_votes import split_votes
from ..results.statistics import ALPHA, MAX_MISSING, suite_statistics
from ..text import plural
from . import wording
from .rows import Row, TableRow, by_urgency, case_rows, tally
from .settling import what_would_settle
from .wording import line, listing, money, tone

_FEW_GRADERS = 5  # so few are each named, even if their votes never split


class Note(NamedTuple):
    """One labelled statement in a report."""

    label: str
    text: str
    tone: str = ""  # good, bad, warn or none


@dataclass
class Overview:
    """All that the reports say of a result, apart from single runs."""

    rows: list[Row]
    statistics: Statistics | None
    outcome: Note
    """Whether the suite passed, with the count of cases and the cost."""
    verdict: Note | None
    """What the plugin is worth; None with one arm, and in a replay."""
    notices: list[Note]
    """What a reader must know before believing any figure."""
    findings: list[Note]
    gates: list[Note]
    warnings: list[Note]
    score: float | None
    other: float | None
    parts: list["PartOverview"] = field(default_factory=list)
    """In a pass on several plugins or models, each of them by itself."""


class PartOverview(NamedTuple):
    """One plugin on one model."""

    section: Section
    seen: Overview
    cost_per_run: float | None


def overview(document: Document, max_warnings: int) -> Overview:
    """Reads a document as the reports tell it."""
    parts = _parts(document)
    rows = by_urgency(row for part in parts for row in _titled(part)) or case_rows(document)
    # A verdict on several plugins pooled, or on the first model alone, would mislead.
    statistics = None if parts else document.statistics
    if not (statistics or document.replay or parts):  # `claude plugin eval` records none
        statistics = suite_statistics(document.cases)
    paired = [row for row in rows if row.delta is not None]
    warnings = list(_warnings(document, rows))
    more = len(warnings) - max_warnings
    if more > 0:
        warnings[max_warnings:] = [Note("Warning", f"{more:,} more are in the document.", "warn")]
    return Overview(
        rows=rows,
        statistics=statistics,
        outcome=_outcome(document, rows),
        verdict=_verdict(document, statistics) if statistics else None,
        notices=list(_notices(document)),
        findings=[
            *(_findings(statistics) if statistics else []),
            *_split_votes(document, max_warnings),
            *_reuse(document),
            *_unchanged(document),
        ],
        gates=[_gate(gate) for gate in document.gates or []],
        warnings=warnings,
        score=mean(row.score for row in paired or rows),
        other=mean(row.other for row in paired),
        parts=parts,
    )


def _gate(gate: GateResult) -> Note:
    state = "passed" if gate.passed else "failed"
    return Note(f"{wording.gate_title(gate)} {state}", line(gate.explanation, 1000), tone(state))


def _outcome(document: Document, rows: Sequence[Row]) -> Note:
    statuses = {row.status for row in rows}
    if document.partial:
        # A document from `claude plugin eval` has no outcome.
        is_interrupted = document.partial_reason == "interrupted"
        state: str = document.outcome or ("interrupted" if is_interrupted else "partial")
    elif "failed" in statuses or any(not gate.passed for gate in document.gates or []):
        state = "failed"
    elif "error" in statuses:
        state = "error"
    else:
        state = "passed" if "passed" in statuses else "not measured"
    if not rows and document.suite.unchanged:
        state = "passed"
    runs = sum(len(case.all_runs) for case in document.cases)
    text = (
        f"{plural(len(rows), 'case')}{f' ({tally(rows)})' if rows else ''}, {plural(runs, 'run')}, "
        f"{wording.duration(document.duration_seconds)}, cost {money(document.cost_usd)}."
    )
    return Note(state.capitalize(), text, tone(state))


def _verdict(document: Document, statistics: Statistics) -> Note:
    against = document.suite.against
    if against:
        return verdict(statistics, "This version", line(against, 60))
    headlines = {
        "helps": "The plugin helps on these cases.",
        "hurts": "The plugin hurts on these cases.",
        "inconclusive": "These runs do not show whether the plugin helps.",
    }
    general = verdict(statistics, "The plugin", "no plugin")
    return general._replace(text=headlines.get(statistics.verdict, general.text))


def verdict(statistics: Statistics, ours: str, other: str) -> Note:
    """The statistics' verdict as a sentence about two named sides."""
    text = {
        "helps": f"{ours} does better than {other} on these cases.",
        "hurts": f"{ours} does worse than {other} on these cases.",
        "inconclusive": f"These runs do not show a difference from {other}, nor rule one out.",
        "invalid": "Too many runs are missing for a verdict.",
    }[statistics.verdict]
    return Note(f"Verdict: {statistics.verdict}", text, tone(statistics.verdict))


def evidence(statistics: Statistics) -> Iterator[Note]:
    """The two questions that the statistics answer, and what they had to do without."""
    invalid = statistics.verdict == "invalid"
    if statistics.missing_runs:
        text = f"{plural(statistics.missing_runs, 'run')} lost, unjudged or never made."
        if invalid:
            text += f" A verdict needs {1 - MAX_MISSING:.0%} of them; --eval-reuse makes the rest."
        yield Note("Missing", text if invalid else f"{text} None counts as a low score.", "warn")
    if invalid:
        return
    p = statistics.p_value
    if p is None:
        if not statistics.firing_only_cases:
            yield Note("On these cases", "No case has runs of its own on both sides to compare.")
        return
    text = f"The mean delta is {wording.delta(statistics.mean_delta)}"
    text += f" over {plural(statistics.cases, 'case')}. "
    shown = wording.p_value(p)
    if p < ALPHA:
        text += f"Chance alone would rarely give a gap this large ({shown})."
    else:
        text += f"Chance alone could give that ({shown}). A real gain or loss is not ruled out. "
        text += what_would_settle(statistics)
    yield Note("On these cases", text)
    span = statistics.interval
    if span:
        text = f"Expect a delta from {wording.delta(span.low)} to {wording.delta(span.high)}"
        text += " (95% interval)."
        if span.low <= 0 <= span.high:
            text += " That leaves room for a loss as well as a gain; more cases would narrow it."
    else:
        text = "One case cannot say; add more."
    yield Note("On similar prompts", text)


def _findings(statistics: Statistics) -> Iterator[Note]:
    yield from evidence(statistics)
    if statistics.firing_only_cases:
        text = (
            f"The verdict leaves out {plural(statistics.firing_only_cases, 'case')} graded only on "
            "firing, which even an empty skill would win. Add a grader of the result."
        )
        yield Note("Only firing", text, "warn")
    rate = statistics.fired_rate
    if rate is not None:
        called = "The model called a skill, command, agent or MCP tool of the plugin"
        yield Note("Fired", f"{called} in {wording.percent(rate)} of runs.")
    if statistics.overhead:
        added = _overhead(statistics.overhead)
        yield Note("Overhead", f"A run differs from one in the other arm by {added}.")
    idle = statistics.idle_graders
    if idle:
        names = [f"{name} in {case}" for case, graders in idle.items() for name in graders]
        text = f"{plural(len(names), 'grader')} passed in every run of both arms"
        yield Note("Idle graders", f"{text} and so cannot tell them apart: {listing(names, 3)}.")


def _overhead(overhead: Overhead) -> str:
    parts = []
    if overhead.tokens is not None:
        parts.append(f"{round(overhead.tokens):+,} tokens")
    if overhead.turns is not None:
        parts.append(f"{overhead.turns:+.1f} turns")
    cost = overhead.cost_usd
    if cost is None:
        return ", ".join([*parts, "an unknown cost"])
    cost = round(cost, 9)
    return ", ".join([*parts, f"{'-' if cost < 0 else '+'}{money(abs(cost))}"])


def _split_votes(document: Document, most_named: int) -> Iterator[Note]:
    graders = split_votes(document.cases)  # `claude plugin eval` records only the votes
    if not graders:
        return
    split = sum(each.split for each in graders)
    gradings = plural(sum(each.gradings for each in graders), "grading")
    named = graders if len(graders) <= _FEW_GRADERS else [each for each in graders if each.split]
    shares = [
        f"{line(each.grader, 40)} in {line(each.case, 50)} "
        f"{each.split} of {each.gradings} ({wording.percent(each.share)})"
        for each in named
    ]
    text = f"The judge's votes split in {split:,} of {gradings}"
    text += f": {listing(shares, most_named)}." if shares else "."
    if split and len(named) < len(graders):
        text += f" They never split for {plural(len(graders) - len(named), 'other grader')}."
    if split:
        text += " Check the judge with plugineval label, then plugineval calibrate."
    yield Note("Split votes", text, "warn" if split else "")


def _reuse(document: Document) -> Iterator[Note]:
    reuse = document.reuse
    if reuse:
        saved = wording.saving(reuse.saved_usd)
        oldest = wording.age(reuse.oldest, document)
        runs = plural(reuse.runs, "stored run")
        yield Note("Reused", f"{runs}, {saved}. The oldest was {oldest}.")


def _notices(document: Document) -> Iterator[Note]:
    if document.replay or document.notice:
        yield Note("Replay", line(document.notice or REPLAY_NOTICE, 500), "warn")
    if document.partial_reason:
        yield Note("Partial result", wording.why_partial(document), "warn")
    for plugin in document.suite.plugins:
        name = line(plugin.name, 80)
        if plugin.unsupported:
            text = f"{name} uses what this engine does not run: {listing(plugin.unsupported, 20)}."
            yield Note("Not run", f"{text} Use --eval-engine claude-code to include it.", "warn")
        if plugin.problem:
            yield Note("Plugin problem", f"{name}: {line(plugin.problem, 500)}", "warn")


def _warnings(document: Document, rows: Sequence[Row]) -> Iterator[Note]:
    for warning in dict.fromkeys(document.warnings):
        yield Note("Warning", line(warning, 1000), "warn")
    cases: dict[str, list[str]] = {}  # a dataset's examples all get the same advice
    for row in rows:
        for advisory in (row.case and row.case.advisories) or []:
            cases.setdefault(advisory, []).append(row.name)
    for advisory, names in cases.items():
        yield Note("Advice", f"{listing(names, 3)}: {line(advisory, 1000)}", "warn")


def _parts(document: Document) -> list[PartOverview]:
    found = sections(document)
    if len(found) < 2:
        return []
    costs = {(each.plugin, each.model): each.cost_per_run_usd for each in document.sections or []}
    return [
        PartOverview(section, overview(section.document, 0), costs.get(section[:2]))
        for section in found
    ]


def _titled(part: PartOverview) -> list[Row]:
    """A part's rows, named so that they can stand among the other parts'."""
    title = line(part.section.title, 120)
    rows = []
    for row in part.seen.rows:
        case = row.case
        if case and case.dataset:
            case = case.model_copy(update={"dataset": f"{case.dataset} ({title})"})
        rows.append(replace(row, name=f"{row.name} ({title})", case=case))
    return rows


def parts_table(
    document: Document, parts: Sequence[PartOverview]
) -> tuple[list[str], list[TableRow]]:
    """The headings, and a line for each plugin on each model."""
    labels = wording.arm_labels(document)
    compares = any(part.seen.other is not None for part in parts)
    columns = (
        [*(labels[arm] for arm in WITH_WITHOUT), "delta", "verdict"] if compares else ["score"]
    )
    lines = []
    for section, seen, cost in parts:
        figures = [wording.score(seen.score)]
        if compares:
            delta = None if seen.score is None or seen.other is None else seen.score - seen.other
            verdict = seen.statistics.verdict if seen.statistics else wording.ABSENT
            figures += [wording.score(seen.other), wording.delta(delta), verdict]
        figures.append(wording.ABSENT if cost is None else money(cost))
        status = seen.outcome.label.lower()
        lines.append(TableRow(status, seen.outcome.tone, line(section.title), figures, ""))
    subject = "model" if parts[0].section.plugin is None else "plugin"
    return ["result", subject, *columns, "cost a run"], lines


def _unchanged(document: Document) -> Iterator[Note]:
    names = document.suite.unchanged
    if names:
        since = line(document.suite.changed_since or "", 60)
        text = f"{plural(len(names), 'case')} unchanged since {since}: {listing(names)}."
        yield Note("Left out", text)
