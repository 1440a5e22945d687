"""`trend.html`: a history of results as charts, in one file with no script."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from ..results.identity import CaseIdentity
from ..results.trend import Point, Series, Trend
from . import trend as words
from . import wording
from .html import csp_digest, template_environment

_TEMPLATES = Path(__file__).with_name("templates")
_MOST_DOTS = 60  # with more passes than this, the line alone is clearer
_MOST_ROWS = 200
_MOST_STRETCHES = 40_000  # in all strips together, which bounds the page's size
_DATE_LABELS = 5
_LASTING = 4  # failures in a row

Shown = Callable[[float | None], str]


class Dot(NamedTuple):
    """A pass in a chart. Positions are percentages, with `y` from the top."""

    x: float
    y: float
    is_whole: bool


class Chart(NamedTuple):
    """One figure over time."""

    title: str
    latest: str
    ticks: list[tuple[float, str]]
    line: str
    """The `points` of the polyline through the whole passes."""
    dots: list[Dot]


class Stretch(NamedTuple):
    """Passes in a row in which a case did alike."""

    start: int
    length: int
    status: str


def render(trend: Trend) -> str:
    """The page."""
    style = "".join((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "trend.css"))
    room = _MOST_STRETCHES // max(len(trend.series), 1)
    return (
        template_environment()
        .get_template("trend.html")
        .render(
            trend=trend,
            words=words,
            wording=wording,
            charts=_charts,
            breaks=_breaks,
            dates=_dates,
            middle=_middle,
            strips=lambda series: _strips(series, room),
            style=Markup(style),
            digest=csp_digest,
        )
    )


def _middle(index: int, series: Series) -> float:
    """Passes stand evenly apart, each in the middle of its column."""
    return round((index + 0.5) / len(series.points) * 100, 3)


def _charts(series: Series) -> list[Chart]:
    deltas = [point.delta for point in series.points if point.delta is not None]
    costs = [point.cost_usd for point in series.points if point.cost_usd is not None]
    charts = [_chart(series, "Score", lambda point: point.score, (0, 0.5, 1), wording.score)]
    if deltas:
        reach = 0.5 if max(map(abs, deltas)) <= 0.5 else 1
        ticks = (-reach, 0, reach) if min(deltas) < 0 else (0, reach / 2, reach)
        charts.append(_chart(series, "Delta", lambda point: point.delta, ticks, wording.delta))
    if any(costs):
        top = _round_above(max(costs))
        ticks = (0, top / 2, top)
        charts.append(_chart(series, "Cost", lambda point: point.cost_usd, ticks, wording.money))
    return charts


def _round_above(value: float) -> float:
    steps = (first * 10.0**power for power in range(-4, 12) for first in (1, 2, 4, 6, 8))
    return next((step for step in steps if step >= value), value)


def _chart(
    series: Series,
    title: str,
    measure: Callable[[Point], float | None],
    ticks: Sequence[float],
    shown: Shown,
) -> Chart:
    def height(value: float) -> float:
        return round(100 - (value - ticks[0]) / (ticks[-1] - ticks[0]) * 100, 2)

    dots = []
    latest = None
    for index, point in enumerate(series.points):
        value = measure(point)
        if value is not None:
            dots.append(Dot(_middle(index, series), height(value), point.is_whole))
            latest = value if point.is_whole else latest
    return Chart(
        title=title,
        latest=shown(latest) if latest is not None else wording.ABSENT,
        ticks=[(height(tick), shown(tick)) for tick in ticks],
        line=" ".join(f"{dot.x},{dot.y}" for dot in dots if dot.is_whole),
        dots=[dot for dot in dots if len(dots) <= _MOST_DOTS or not dot.is_whole],
    )


def _breaks(series: Series) -> list[int]:
    """The passes at which a lasting failure began. A flaky case's would drown them."""

    def lasts(case: CaseIdentity, start: int) -> bool:
        marks = (point.marks.get(case) for point in series.points[start:])
        measured = (mark.status for mark in marks if mark and mark.score is not None)
        return "passed" not in itertools.islice(measured, _LASTING)

    return [
        index
        for index, point in enumerate(series.points)
        if any(lasts(case, index) for case in point.began_to_fail)
    ]


def _dates(series: Series) -> list[tuple[float, str]]:
    """A few labels for the axis: days, or times if all passes are of one day."""
    times = [wording.when(point.started_at) for point in series.points]
    is_one_day = times[0][:10] == times[-1][:10]
    last = len(times) - 1
    indexes = {round(step * last / (_DATE_LABELS - 1)) for step in range(_DATE_LABELS)}
    return [
        (_middle(index, series), times[index][11:16] if is_one_day else times[index][:10])
        for index in sorted(indexes)
    ]


def _strips(series: Series, room: int) -> list[tuple[words.CaseRecord, list[Stretch]]]:
    """The most urgent cases, as many as fit."""
    strips = []
    for record in words.case_records(series)[:_MOST_ROWS]:
        stretches = []
        start = 0
        for status, alike in itertools.groupby(mark and mark.status for mark in record.marks):
            length = len(list(alike))
            if status:
                stretches.append(Stretch(start, length, status))
            start += length
        strips.append((record, stretches))
        room -= len(stretches)
        if room < 0:
            break
    return strips
