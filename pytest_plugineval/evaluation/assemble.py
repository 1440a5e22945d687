"""What the document says of the suite and of each case, apart from what follows from scores."""

from collections.abc import Sequence
from pathlib import Path

from ..engines.traits import EngineTraits
from ..graders.base import Grader
from ..graders.built_in import options_of
from ..graders.judged import Judged
from ..results.document import CaseResult, GraderDefinition, PluginInfo, Shard, SuiteInfo
from ..runner.outcome import RunOutcome
from ..subject.plugin import Plugin
from ..suite.arms import PlannedCase
from ..suite.case import BrokenCase, Case
from ..suite.suite import Suite, as_written
from ..text import Json, scrub


def suite_info(
    suite: Suite, cases: Sequence[PlannedCase], concurrency: int, selection: Json | None
) -> SuiteInfo:
    """`selection` is what narrowed the suite besides the options."""
    settings = suite.settings
    plugins = dict.fromkeys(plugin for each in cases for plugin in each.candidate.plugins)
    judges = {model for each in cases for model in each.case.grading.judge_models(settings)}
    if len(settings.case) > 1:
        selection = (selection or {}) | {"cases": list(settings.case)}
    shard = None
    if settings.shard:
        index, count = settings.shard
        shard = Shard(index=index, count=count, suite_digest=suite.digest)
    return SuiteInfo(
        root=str(suite.root),
        ablation="with-without" if any(len(each.arms) > 1 for each in cases) else "none",
        threshold=1 if settings.threshold is None else settings.threshold,
        concurrency=concurrency,
        plugins=[_plugin_info(plugin, suite.engine) for plugin in plugins],
        model_override=settings.model,
        judge_model=settings.judge_model,
        case_filter=", ".join(settings.case) or None,
        tag_filters=list(settings.tag) or None,
        models=sorted({arm.model for each in cases for arm in each.arms.values()}),
        judge_models=sorted(judges),
        selection=selection or None,
        shard=shard,
        against=settings.against,
        min_delta=settings.min_delta,
        no_regression=settings.no_regression or None,
    )


def case_result(
    suite: Suite, planned: PlannedCase | BrokenCase, outcomes: Sequence[RunOutcome]
) -> CaseResult:
    """A case with the results of these runs."""
    case = as_written(planned)
    result = CaseResult(
        name=scrub(case.name),
        dir=scrub(suite.folder_of(case)),
        tags=list(case.tags) or None,
        dataset=scrub(case.dataset),
    )
    if isinstance(planned, BrokenCase):
        result.error = scrub(planned.error)
        return result

    case = planned.case
    result.source = case.origin.format
    result.prompt_markdown = case.task.prompt
    result.follow_ups = list(case.task.follow_ups) or None
    result.model = case.preferred_model
    result.description = case.description
    result.runs_per_case = case.runs
    result.planned_runs = planned.runs
    result.timeout_seconds = case.task.timeout_seconds
    result.max_turns = case.task.max_turns
    result.threshold = case.threshold
    result.judge_model = ", ".join(sorted(case.grading.judge_models(suite.settings))) or None
    result.advisories = planned.advisories or None
    result.graders = [_definition(grader, case, suite.root) for grader in case.graders]
    result.arms = {arm: [] for arm in planned.arms}
    for outcome in outcomes:
        if outcome.result:
            result.arms.setdefault(outcome.id.arm, []).append(outcome.result)
    return result


def _plugin_info(plugin: Plugin, engine: EngineTraits) -> PluginInfo:
    return PluginInfo(
        name=plugin.name,
        path=str(plugin.root),
        version=plugin.version,
        problem="manifest_invalid" if plugin.problem else None,
        unsupported=None if engine.runs_every_part else plugin.unsupported or None,
    )


def _definition(grader: Grader, case: Case, root: Path) -> GraderDefinition:
    return GraderDefinition(
        name=grader.name,
        type=grader.type,
        weight=grader.weight,
        grader_markdown=grader.criteria if isinstance(grader, Judged) else None,
        config=options_of(grader),
        description=grader.description,
        file=str(case.grading.sources[grader.name].path).removeprefix(f"{root}/"),
    )
