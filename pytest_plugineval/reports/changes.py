"""What a comparison of two results means, for the terminal and for Markdown."""

from collections.abc import Iterator

from ..results.compare import CaseChange, Comparison, PartVerdict, Side
from ..text import plural
from . import wording
from .overview import Note, evidence, verdict
from .rows import TableRow
from .wording import line, listing

HEADINGS = ["change", "case", "A", "B", "delta"]


def sides(result: Comparison) -> list[Note]:
    """A line about each of the two results."""
    return [Note("A", _describe(result.a)), Note("B", _describe(result.b))]


def entries(result: Comparison, limit: int) -> tuple[list[TableRow], str]:
    """Up to `limit` cases of each kind, regressions first, and what is left out."""
    shown = []
    rest = []
    for kind, tone, changes in _kinds(result):
        listed = [] if kind == "unchanged" and len(changes) > limit else changes[:limit]
        shown += [_entry(kind, tone, change) for change in listed]
        more = len(changes) - len(listed)
        if more:
            rest.append(f"{more:,} {kind}")
    return shown, f"Not listed: {', '.join(rest)}." if rest else ""


def conclusions(result: Comparison) -> Iterator[Note]:
    """The counts, the verdict, and what else differs between the results."""
    counts = [f"{len(changes):,} {kind}" for kind, _, changes in _kinds(result) if changes]
    yield Note("Cases", f"{', '.join(counts) or 'None'}.")
    if result.statistics:
        yield verdict(result.statistics, "B", "A")
        yield from evidence(result.statistics)
        yield from map(_part, result.parts or ())
    elif result.paired:
        yield Note(
            "No verdict", "A replay of saved replies is not a measurement of a model.", "warn"
        )
    else:
        yield Note("No verdict", "The results have no case in common.", "warn")
    if result.improved or result.regressed:
        yield Note("Single cases", "With few runs, one case can move by chance alone.")
    shared = sum(change.shared_runs for change in result.paired)
    if shared:
        text = f"Both results hold the same {plural(shared, 'run')}, which the verdict leaves out."
        yield Note("Reused", text)
    yield from _differences(result)


def _part(part: PartVerdict) -> Note:
    statistics = part.statistics
    text = f"{line(part.title, 120)}: {statistics.verdict}"
    if statistics.p_value is not None and statistics.verdict != "invalid":
        text += f" ({wording.delta(statistics.mean_delta)}, {wording.p_value(statistics.p_value)})"
    return Note("Part", f"{text}.", wording.tone(statistics.verdict))


def _kinds(result: Comparison) -> list[tuple[str, str, list[CaseChange]]]:
    return [
        ("regressed", "bad", result.regressed),
        ("improved", "good", result.improved),
        ("not measured", "warn", result.not_measured),
        ("only in A", "warn", result.only_in_a),
        ("only in B", "warn", result.only_in_b),
        ("unchanged", "", result.unchanged),
    ]


def _entry(kind: str, tone: str, change: CaseChange) -> TableRow:
    scores = map(wording.score, (change.score_a, change.score_b))
    why = f"Not the same {', '.join(change.differs)}." if change.differs else ""
    return TableRow(kind, tone, line(change.name), [*scores, wording.delta(change.delta)], why)


def _describe(side: Side) -> str:
    parts = [
        listing(side.plugins),
        listing(side.models),
        f"engine {line(side.engine)}",
        wording.when(side.started_at),
        f"commit {line(side.commit[:7])}" if side.commit else "",
    ]
    if side.score is not None:
        parts.append(f"score {wording.score(side.score)}")
    parts.append(f"cost {wording.money(side.cost_usd)}")
    if side.spent_usd != side.cost_usd:
        parts[-1] += f" ({wording.money(side.spent_usd)} after reuse)"
    if side.partial:
        parts.append("a partial result")
    if side.replay:
        parts.append("a replay")
    return ", ".join(filter(None, parts))


def _differences(result: Comparison) -> Iterator[Note]:
    a = result.a
    b = result.b
    if "cases" in result.differs:
        yield Note("Cases differ", "Only those in both results count towards the verdict.", "warn")
    if "engine" in result.differs:
        yield Note("Engines differ", f"A used {line(a.engine)} and B {line(b.engine)}.", "warn")
    rescored = "A change there may come from that and not from the plugin."
    for aspect, label, detail in [
        ("prompt", "Prompts differ", rescored),
        ("graders", "Graders differ", rescored),
        ("judge", "Judges differ", _used(a.judge_models, b.judge_models)),
        ("model", "Models differ", _used(a.models, b.models)),
    ]:
        names = [change.name for change in result.paired if aspect in change.differs]
        if names:
            yield Note(label, f"In {listing(names, 3)}. {detail}", "warn")


def _used(a: list[str], b: list[str]) -> str:
    unknown = "a default that it did not record"
    return f"A used {listing(a) or unknown} and B {listing(b) or unknown}."
