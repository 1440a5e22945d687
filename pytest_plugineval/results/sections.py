"""Divides a pass on several plugins or models into plain documents of one each."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .contrast import WITH_WITHOUT, Contrast
from .document import CaseResult, Confirmation, Document, RunResult
from .scoring import case_aggregates, suite_aggregates, total_cost
from .verdict import verdict_in

# Beside several plugins' sections, that of the cases that do not load or that test no plugin.
NO_PLUGIN = "(no plugin)"


class Section(NamedTuple):
    """One plugin on one model. Either is None if the pass has only one."""

    plugin: str | None
    model: str | None
    document: Document
    """Its cases, with this model's arms under the names `with` and `without`."""

    @property
    def title(self) -> str:
        return " on ".join(filter(None, (self.plugin, self.model)))


def contrasts_of(document: Document) -> dict[str | None, Contrast]:
    """By model, or under None if the pass has only one."""
    several = document.suite.model_arms
    if not several:
        return {None: WITH_WITHOUT}
    return {each.model: Contrast(each.candidate, each.baseline) for each in several}


def plugin_of(case: CaseResult) -> str | None:
    """What a case tests, as one name."""
    return " + ".join(case.plugins or ()) or None


def sections(document: Document) -> list[Section]:
    """Plugin by plugin, and model by model within each. A plain pass is its own one section."""
    by_plugin: dict[str | None, list[CaseResult]] = defaultdict(list)
    for case in document.cases:
        by_plugin[plugin_of(case) or NO_PLUGIN].append(case)
    if len(by_plugin.keys() - {NO_PLUGIN}) < 2:
        by_plugin = {None: document.cases}
    if len(by_plugin) == 1 and not document.suite.model_arms:
        return [Section(None, None, document)]
    return [
        Section(plugin, model, _narrowed(document, plugin, model, cases, contrast))
        for plugin, cases in by_plugin.items()
        for model, contrast in contrasts_of(document).items()
    ]


def _narrowed(
    document: Document,
    plugin: str | None,
    model: str | None,
    cases: list[CaseResult],
    contrast: Contrast,
) -> Document:
    suite = document.suite.model_copy(update={"model_arms": None})
    if model:
        suite.models = [model]
        suite.model_override = model
        cases = [_in_contrast(case, contrast, document.threshold_of(case)) for case in cases]
    if plugin:
        names = {name for case in cases for name in case.plugins or ()}
        suite.plugins = [each for each in suite.plugins if each.name in names]
    stored = (
        each for each in document.sections or () if (each.plugin, each.model) == (plugin, model)
    )
    summary = next(stored, None)
    gates = [gate for gate in document.gates or () if (gate.plugin, gate.model) == (plugin, model)]
    changes = {
        "suite": suite,
        "cases": cases,
        "aggregates": suite_aggregates(cases, WITH_WITHOUT),
        "statistics": summary.statistics if summary else None,
        "cost_usd": total_cost(run.cost_usd for case in cases for run in case.all_runs),
        "gates": gates or None,
        "sections": None,
        "confirmations": _confirmations(document, plugin, model),
    }
    return document.model_copy(update=changes)


def _in_contrast(case: CaseResult, contrast: Contrast, threshold: float) -> CaseResult:
    def renamed(arms: Mapping[str, list[RunResult]] | None) -> dict[str, list[RunResult]]:
        arms = arms or {}
        names = zip(WITH_WITHOUT, contrast, strict=True)
        return {plain: arms[name] for plain, name in names if name in arms}

    changes = {
        "arms": {WITH_WITHOUT.candidate: []} | renamed(case.arms),
        "further_runs": renamed(case.further_runs) or None,
        "confirming": renamed(case.confirming) or None,
        "statistics": None,
    }
    narrowed = case.model_copy(update=changes)
    verdict = verdict_in(narrowed, WITH_WITHOUT.candidate, threshold)
    narrowed.passed = verdict.passed
    narrowed.flaky = verdict.is_flaky or None
    narrowed.aggregates = case_aggregates(narrowed, WITH_WITHOUT)
    return narrowed


def _confirmations(
    document: Document, plugin: str | None, model: str | None
) -> list[Confirmation] | None:
    if document.confirmations is None:
        return None
    return [
        each
        for each in document.confirmations
        if plugin in (None, each.plugin) and model in (None, each.model)
    ]
