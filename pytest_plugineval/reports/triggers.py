"""Trigger figures in words, for the terminal, Markdown and HTML alike."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..results.contrast import WITH_WITHOUT
from ..results.document import Document
from ..results.triggers import QueryOutcome, Share, TriggerFigures, Wanted, trigger_figures
from ..text import plural
from .overview import Note
from .rows import TableRow
from .wording import ABSENT, line, listing, percent

NO_SKILL = "no skill"

_MOST_TAKERS = 6


class Cell(NamedTuple):
    """How many of a row's queries a column's skill took."""

    queries: int
    tone: str


class TriggerView(NamedTuple):
    """One row for each thing wanted, and notes on what went wrong."""

    headings: list[str]
    rows: list[TableRow]
    notes: list[Note]
    columns: list[str]
    """All that took a query, and `no skill`."""
    cells: list[list[Cell]]
    """By row, then by column."""


def trigger_view(document: Document, most_missed: int) -> TriggerView | None:
    """None if the document has no probe. With several models, give it one section's document."""
    figures = trigger_figures(document)
    if not figures:
        return None
    earlier = trigger_figures(document, WITH_WITHOUT.baseline)
    has_intervals = not document.replay  # a replay measures no model
    takers = figures.takers
    rows = []
    for wanted, counts in takers.items():
        share = figures.as_wanted(wanted)
        shares = [share, None]
        if wanted.skill and wanted.should_trigger:
            shares[1] = figures.precision(wanted.skill)
        shown = [_share(each, has_intervals) for each in shares]
        if earlier:
            shown.append(_share(earlier.as_wanted(wanted), has_interval=False))
        is_clean = share.part == share.total
        status, tone = ("passed", "good") if is_clean else ("missed", "bad")
        rows.append(TableRow(status, tone, _wanted(wanted), shown, _fired(counts)))

    own = [wanted.skill for wanted in takers if wanted.skill]
    others = sorted({name for counts in takers.values() for name in counts if name})
    columns = [*dict.fromkeys([*own, *others]), None]
    return TriggerView(
        headings=["triggers", "wanted", "recall", "precision", *(["before"] if earlier else [])],
        rows=rows,
        notes=list(_notes(figures, most_missed)),
        columns=[_name(column) for column in columns],
        cells=[[_cell(figures, wanted, column) for column in columns] for wanted in takers],
    )


def _share(share: Share | None, has_interval: bool) -> str:
    """Such as `8/10 80% (49-94%)`."""
    if not (share and share.interval):
        return ABSENT
    text = f"{share.part}/{share.total} {percent(share.part / share.total)}"
    if not has_interval:
        return text
    return f"{text} ({percent(share.interval.low)[:-1]}-{percent(share.interval.high)})"


def _name(skill: str | None) -> str:
    return line(skill, 120) if skill else NO_SKILL


def _wanted(wanted: Wanted) -> str:
    if not wanted.skill:
        return "none"
    return _name(wanted.skill) if wanted.should_trigger else f"not {_name(wanted.skill)}"


def _fired(counts: Counter[str | None]) -> str:
    takers = [f"{_name(name)} {count}" for name, count in counts.most_common()]
    return f"fired: {listing(takers, _MOST_TAKERS)}"


def _cell(figures: TriggerFigures, wanted: Wanted, taker: str | None) -> Cell:
    in_row = (query for query in figures.queries if query.wanted == wanted)
    passes = [query.passed for query in in_row if query.taker == taker]
    return Cell(len(passes), "good" if all(passes) else "bad")


def _notes(figures: TriggerFigures, most_missed: int) -> Iterator[Note]:
    missed = figures.missed
    yield from map(_miss, missed[:most_missed])
    if len(missed) > most_missed:
        yield Note("Missed", f"{len(missed) - most_missed:,} more, which the result lists.", "bad")
    if figures.dropped:
        yield Note(
            "Description dropped",
            f"The list of skills had no room, so the model saw only the name of "
            f"{listing(figures.dropped, 20)}. Shorten the descriptions, or install fewer skills.",
            "warn",
        )
    if figures.cut:
        yield Note(
            "Description cut",
            f"The model saw only the start of the description of {listing(figures.cut, 20)}. "
            "Shorten it, or say first when the skill applies.",
            "warn",
        )
    if figures.undecided:
        count = "1 query is" if figures.undecided == 1 else f"{figures.undecided:,} queries are"
        yield Note("Not measured", f"{count} in no figure: probes were lost or not made.", "warn")


def _miss(query: QueryOutcome) -> Note:
    took = f"{_name(query.taker)} took it" if query.taker else "the model answered by itself"
    meant = f"is for {_name(query.wanted.skill)}"
    if query.wanted.skill and not query.wanted.should_trigger:
        meant = f"is not for {_name(query.wanted.skill)}"
    tally = f"{query.agreeing} of {plural(query.probes, 'probe')} failed"
    text = f'"{line(query.text, 160)}" {meant}, but {took} ({tally}).'
    return Note("Missed" if query.wanted.should_trigger else "Fired wrongly", text, "bad")
