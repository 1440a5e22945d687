"""A case's graders against its runs."""

from itertools import zip_longest
from typing import NamedTuple

from ..results.compare import judged_graders
from ..results.document import CaseResult, GraderDefinition, GraderResult, RunResult
from ..text import as_text, one_line
from . import wording


class Mark(NamedTuple):
    """One cell of the grid."""

    style: str
    symbol: str
    meaning: str


class GridRow(NamedTuple):
    """One grader, with a mark for each run."""

    name: str
    kind: str
    about: str
    is_described: bool
    marks: list[Mark]


def mark(case: CaseResult, run: RunResult, grader: GraderResult) -> Mark:
    """How one grader's result is drawn."""
    # The document fails a skipped judge to keep its arithmetic, but nobody judged the run.
    skipped = run.skipped_paid_graders and not (grader.judge_votes or grader.score)
    if grader.not_judged or (skipped and grader.name in judged_graders(case)):
        return Mark("unjudged", "?", "not judged")
    fractional = grader.score is not None and 0 < grader.score < 1
    symbol = "✓" if grader.passed else "✗"
    if fractional:
        symbol = wording.score(grader.score)
    meaning = "passed" if grader.passed else "failed"
    if not grader.scored or not grader.weight:
        return Mark("indicator", symbol, f"{meaning}, not scored")
    return Mark("part" if fractional else meaning, symbol, meaning)


def grid(case: CaseResult) -> list[GridRow]:
    """A row for each of a case's graders."""
    runs = case.all_runs
    results = [{grader.name: grader for grader in run.graders} for run in runs]
    rows = []
    for definition in case.graders:
        found = [graders.get(definition.name) for graders in results]
        marks = [
            mark(case, run, grader) if grader else Mark("absent", "·", "not graded")
            for run, grader in zip(runs, found, strict=True)
        ]
        kind = definition.type
        if not definition.weight or any(grader and grader.with_only for grader in found):
            kind += ", indicator: not scored"
        elif definition.weight != 1:
            kind += f", weight {definition.weight:g}"
        about = one_line(definition.description or _configuration(definition), 600)
        rows.append(GridRow(definition.name, kind, about, bool(definition.description), marks))
    return rows


def _configuration(definition: GraderDefinition) -> str:
    settings = (f"{k}: {as_text(v)}" for k, v in definition.config.items() if v not in ("", None))
    return ", ".join(settings) or definition.grader_markdown or ""


def reasons(grader: GraderResult) -> list[tuple[str, str]]:
    """Each judge's vote and reason, unless the explanation has already given it."""
    votes = ["PASS" if vote else "FAIL" for vote in grader.judge_votes or []]
    given = zip_longest(votes, grader.judge_reasons or [], fillvalue="")
    return [(vote, why) for vote, why in given if why and why != grader.explanation]
