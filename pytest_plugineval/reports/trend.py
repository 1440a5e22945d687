"""A history of results in the terminal and as JSON, and the words that its page shares."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from rich.text import Text

from ..results.identity import CaseIdentity
from ..results.trend import Mark, Point, Series, Trend
from ..text import Json
from . import wording
from .overview import Note
from .rows import TableRow
from .terminal import Line, note_lines, render_blocks, table_lines
from .wording import line, listing

_MOST_PASSES = 12
_MOST_CASES = 30
_MOST_EVENTS = 8
_LONGEST_RECORD = 30
_BARS = "▁▂▃▄▅▆▇█"
_SIGNS = {"passed": ".", "failed": "F", "error": "E", "not measured": "?"}
_KEY = "Oldest first: . passed, F failed, E error, ? not measured, - not run."


class CaseRecord(NamedTuple):
    """One case's line in a history."""

    label: str
    state: str
    tone: str
    marks: list[Mark | None]
    """One for each pass."""
    passes: int
    measured: int
    story: str
    identity: CaseIdentity


def case_records(series: Series) -> list[CaseRecord]:
    """Failing cases first, then those that have failed most, and last those that are gone."""
    uses = Counter(case.name for case in series.cases)
    current = series.current_cases
    records = []
    for case, status in series.cases.items():
        marks = [point.marks.get(case) for point in series.points]
        counts = Counter(mark.status for mark in marks if mark)
        state = status if case in current else "removed"
        since = series.failing_since(case) if case in current else None
        story = ""
        if since:
            has_passed = case in since.began_to_fail
            story = f"Began to fail at {name_of(since)}." if has_passed else "It has never passed."
        record = CaseRecord(
            label=line(case.name if uses[case.name] == 1 else f"{case.name} ({case.folder})"),
            state=state,
            tone=wording.tone(state) if case in current else "",
            marks=marks,
            passes=counts["passed"],
            measured=counts["passed"] + counts["failed"],
            story=story,
            identity=case,
        )
        records.append(record)
    return sorted(records, key=_urgency)


def _urgency(record: CaseRecord) -> tuple[int, int, str]:
    rank = {"failed": 0, "passed": 2, "removed": 3}.get(record.state, 1)
    return rank, record.passes - record.measured, record.label


def commit_name(point: Point) -> str:
    """The short hash, with a plus if there were uncommitted changes; empty if there is none."""
    if not point.commit:
        return ""
    return line(point.commit.sha[:7]) + ("+" if point.commit.dirty else "")


def name_of(point: Point) -> str:
    """A pass, by its time and commit."""
    commit = commit_name(point)
    return wording.when(point.started_at) + (f" ({commit})" if commit else "")


def setup_changes(point: Point) -> list[str]:
    """A sentence for each thing besides the plugin that changed."""
    return [f"The {aspect} changed: {line(how)}." for aspect, how in point.changes.items()]


def events(point: Point) -> str:
    """All that is marked at a pass; empty if nothing is."""
    sentences = setup_changes(point)
    if point.began_to_fail:
        sentences.append(f"Began to fail: {listing([case.name for case in point.began_to_fail])}.")
    return " ".join(sentences)


def figures(point: Point) -> list[str]:
    """A pass's cases that passed, score, delta and cost."""
    passed = sum(mark.status == "passed" for mark in point.marks.values())
    cost = wording.money(point.cost_usd)
    count = f"{passed}/{len(point.marks)}"
    return [count, wording.score(point.score), wording.delta(point.delta), cost]


def span(series: Series) -> str:
    """How many passes, from when to when."""
    points = series.points
    first = wording.when(points[0].started_at)
    if len(points) == 1:
        return f"1 pass, at {first}"
    return f"{len(points):,} passes, from {first} to {wording.when(points[-1].started_at)}"


def left_out(trend: Trend) -> list[Note]:
    """The files that are in no series."""
    notes = [Note("Left out", line(reason, 500), "warn") for reason in trend.left_out[:3]]
    more = len(trend.left_out) - len(notes)
    return [*notes, Note("Left out", f"{more:,} more.", "warn")] if more else notes


def text(trend: Trend, *, width: int, color: bool) -> str:
    """For the terminal."""
    blocks = [block for series in trend.series for block in _blocks(series, width)]
    return render_blocks([*blocks, note_lines(left_out(trend))], width, color)


def _blocks(series: Series, width: int) -> Iterator[Iterable[Line]]:
    title = Text.assemble((line(series.title), "bold underline"), f": {span(series)}")
    yield [(0, title, 2), *_sparklines(series, width)]
    recent = series.points[-_MOST_PASSES:]
    rows = [
        TableRow(
            "" if each.is_whole else "part", "warn", name_of(each), figures(each), events(each)
        )
        for each in recent
    ]
    earlier = series.points[:-_MOST_PASSES]
    rest = f"Not listed: {len(earlier):,} earlier." if earlier else ""
    yield table_lines(["", "pass", "passed", "score", "delta", "cost"], rows, rest, width)
    changed = [point for point in earlier if point.changes][-_MOST_EVENTS:]
    yield note_lines(
        Note("Earlier", f"{name_of(p)}. {' '.join(setup_changes(p))}") for p in changed
    )
    records = case_records(series)
    length = min(_LONGEST_RECORD, max(8, width // 4))
    rows = [_case_row(record, length) for record in records[:_MOST_CASES]]
    more = len(records) - len(rows)
    rest = _KEY + (f" Not listed: {more:,} more cases." if more else "")
    yield table_lines(["now", "case", "record", "passed"], rows, rest, width)


def _case_row(record: CaseRecord, length: int) -> TableRow:
    signs = "".join(_SIGNS[mark.status] if mark else "-" for mark in record.marks[-length:])
    counts = f"{record.passes}/{record.measured}"
    return TableRow(record.state, record.tone, record.label, [signs, counts], record.story)


def _sparklines(series: Series, width: int) -> Iterator[Line]:
    points = [point for point in series.points if point.is_whole]
    for label, values, shown in (
        ("score", [point.score for point in points], wording.score),
        ("delta", [point.delta for point in points], wording.delta),
        ("cost", [point.cost_usd for point in points], wording.money),
    ):
        known = [value for value in values if value is not None]
        if len(known) > 1:
            bars = _bars(known, max(10, min(width - 36, 60)))
            yield 2, Text(f"{label:5}  {bars}  {shown(known[0])} to {shown(known[-1])}"), 4


def _bars(values: Sequence[float], room: int) -> str:
    """Where there are more values than room, each bar is the mean of several."""
    count = min(len(values), room)
    edges = [index * len(values) // count for index in range(count + 1)]
    means = [fmean(values[start:end]) for start, end in pairwise(edges)]
    low = min(0, *means)
    height = max(0, *means) - low or 1
    return "".join(_BARS[round((value - low) / height * (len(_BARS) - 1))] for value in means)


def as_json(trend: Trend) -> Json:
    """For programs."""
    return {"series": [_series_json(each) for each in trend.series], "leftOut": trend.left_out}


def _series_json(series: Series) -> Json:
    passes = [
        {
            "path": str(point.path),
            "startedAt": point.started_at,
            "commit": point.commit.model_dump() if point.commit else None,
            "score": point.score,
            "delta": point.delta,
            "costUsd": point.cost_usd,
            "whole": point.is_whole,
            "changes": point.changes,
            "beganToFail": [case.name for case in point.began_to_fail],
            "cases": [
                {"name": case.name, "dir": case.folder, "status": mark.status, "score": mark.score}
                for case, mark in point.marks.items()
            ],
        }
        for point in series.points
    ]
    return {"plugin": series.plugin, "model": series.model, "passes": passes}
