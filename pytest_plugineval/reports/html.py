"""`report.html`: one file that asks for nothing else."""

import base64
import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ..files import MIB, real
from ..results.compare import engine_name, plugin_names
from ..results.contrast import WITH_WITHOUT
from ..results.document import ArmStatistics, CaseResult, Document, Interval, RunResult
from ..results.statistics import case_statistics, idle_graders, samples, wilson
from ..text import as_text, one_line, plural, printable
from . import grid, rows, wording
from .conversation import clip, read_files, read_steps, trace_of
from .overview import overview, parts_table
from .rows import Row
from .trigger_sections import trigger_views

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_WARNINGS = 100
_MAX_MISSED = 200
# Budgets for detail, by `_weight`. Grids have their own, so conversations cannot crowd them out.
GRID_BUDGET = 5 * MIB
RUN_BUDGET = 10 * MIB


def render(document: Document, folder: Path, *, saved_in: Path | None = None) -> str:
    """`folder` holds the document. Links to traces start from `saved_in`, by default the same."""
    environment = template_environment()
    seen = overview(document, _MAX_WARNINGS)
    links = _Links(real(folder), real(saved_in or folder))
    environment.globals.update(
        document=document,
        arms=wording.arm_labels(document),
        two_arms=rows.has_two_arms(document),
        words=wording,
        plural=plural,
        one_line=one_line,
        clip=clip,
        link=links.to,
        mark=grid.mark,
        reasons=grid.reasons,
    )
    details = _Details(environment.get_template("case.html").module, document, links)
    bodies = details.spend(seen.rows)
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("page.css", "page.js"))
    return environment.get_template("page.html").render(
        seen=seen,
        title=wording.listing(plugin_names(document)) or "Suite",
        facts=_facts(document),
        triggers=trigger_views(document, _MAX_MISSED),
        parts=parts_table(document, seen.parts) if seen.parts else None,
        rows=rows.grouped(seen.rows),
        counts=Counter(row.status for row in seen.rows),
        body=lambda row: bodies[id(row)],
        dots=lambda row: _dots(row, bool(document.replay)),
        shortened=details.shortened,
        style=Markup(style),
        script=Markup(script),
        digest=csp_digest,
    )


def template_environment(*further_folders: Path) -> Environment:
    """Loads our templates, and escapes all that they are given."""
    return Environment(
        loader=FileSystemLoader([_TEMPLATES, *further_folders]),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # compiling takes longer than rendering
    )


def _shown(value: Any) -> Any:
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


def _weight(markup: str) -> int:
    """In characters. A browser's time goes mostly on tags, so each counts as a hundred more."""
    return len(markup) + 100 * markup.count("<")


def csp_digest(source: str) -> str:
    """For the content security policy, which allows the page's own style and script alone."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _facts(document: Document) -> list[tuple[str, str | None]]:
    suite = document.suite
    filters = {"case": suite.case_filter, "tag": suite.tag_filters, **(suite.selection or {})}
    return [
        ("Engine", engine_name(document)),
        ("Model", wording.listing(suite.models or []) or suite.model_override),
        ("Judge", wording.listing(suite.judge_models or []) or suite.judge_model),
        ("Compared with", suite.against),
        ("Selection", wording.listing([f"{k} {as_text(v)}" for k, v in filters.items() if v], 10)),
        ("Shard", f"{suite.shard.index} of {suite.shard.count}" if suite.shard else None),
        ("Suite", suite.root),
        ("Commit", document.commit.sha[:12] if document.commit else None),
        ("pytest-plugineval", document.plugineval_version),
    ]


def _dots(row: Row, replay: bool) -> list[tuple[str, int, float, float, float]]:
    """Each arm's class, height, score and interval, the last three as percentages."""
    has_both = row.score is not None and row.other is not None
    heights = (8, 20) if has_both else (14, 14)
    dots = []
    for arm, height, score in zip(WITH_WITHOUT, heights, (row.score, row.other), strict=True):
        if score is None:
            continue
        value = min(max(score, 0), 1)
        span = Interval(low=value, high=value)
        if row.case and not replay:
            span = wilson(value, len(samples(row.case.runs_in(arm))))
        percent, low, high = (round(each * 100, 1) for each in (value, span.low, span.high))
        dots.append((arm, height, percent, low, high))
    return dots


class _Links:
    """Addresses from the report to the traces beside the document."""

    def __init__(self, folder: Path, saved_in: Path) -> None:
        self.folder = folder
        self.prefix = os.path.relpath(folder, saved_in)

    def to(self, run: RunResult) -> str | None:
        """The address of the run's trace. It begins with a folder, so it can name no scheme."""
        name = os.path.normpath(run.trace_file or "/")
        if name.startswith(("/", "..")):
            return None
        return quote(f"./{self.prefix}/{name}".replace("././", "./"), errors="replace")


class _Details:
    """Renders what opens under each case until the budgets are spent."""

    def __init__(self, macros: Any, document: Document, links: _Links) -> None:
        self.macros = macros
        self.document = document
        self.folder = links.folder
        self.grid_room = GRID_BUDGET
        self.run_room = RUN_BUDGET
        self.shortened = 0

    def spend(self, ordered: Sequence[Row]) -> dict[int, Markup]:
        return {id(row): self._case(n, row.case) for n, row in enumerate(ordered) if row.case}

    def _case(self, number: int, case: CaseResult) -> Markup:
        if self.grid_room <= 0:
            self.shortened += 1
            return Markup(self.macros.brief(case))
        head = self.macros.head(
            case,
            number if self.run_room > 0 else None,  # without runs, there is nothing to link to
            grid.grid(case),
            self.document.threshold_of(case),
            None if self.document.replay else _planned_statistics(case),
            [] if self.document.replay else idle_graders(case),
        )
        self.grid_room -= _weight(head)
        runs = case.all_runs
        bodies = {}
        for run in sorted(runs, key=lambda run: run.passed):
            if self.run_room > 0:
                bodies[id(run)] = self._run(case, run)
                self.run_room -= _weight(bodies[id(run)])
        self.shortened += len(bodies) < len(runs)
        if not bodies:
            return Markup(head + self.macros.brief(case)) if runs else Markup(head)
        worst = [min(arm, key=lambda run: run.score) for arm in case.arms.values() if arm]
        opened = {id(run) for run in worst}
        columns = self.macros.columns(
            case, number, lambda run: bodies.get(id(run)), lambda run: id(run) in opened
        )
        self.run_room -= _weight(columns) - sum(map(_weight, bodies.values()))
        return Markup(head + columns)

    def _run(self, case: CaseResult, run: RunResult) -> Markup:
        trace = trace_of(run, self.folder)
        steps = read_steps(trace, case.follow_ups or []) if trace else None
        files, more = read_files(trace) if trace and run.trace_file else ([], 0)
        return Markup(self.macros.run_body(case, run, steps, files, more))


def _planned_statistics(case: CaseResult) -> dict[str, ArmStatistics]:
    """Added runs were chosen for their scores, so an interval over them would mislead."""
    return {arm: each for arm, each in (case_statistics(case) or {}).items() if arm in WITH_WITHOUT}
