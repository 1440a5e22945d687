"""What the document says of the suite and of each case, apart from what follows from scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..engines.traits import EngineTraits
from ..graders.base import Grader
from ..graders.built_in import options_of
from ..graders.judged import Judged
from ..llm.credentials import secrets
from ..results.contrast import WITH_WITHOUT
from ..results.document import (
    CaseResult,
    GraderDefinition,
    ModelArms,
    PluginInfo,
    RunResult,
    Shard,
    SuiteInfo,
)
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..settings import Settings
from ..subject.plugin import Plugin
from ..suite.arms import model_contrasts
from ..suite.case import BrokenCase
from ..suite.planned import PlannedCase
from ..suite.suite import Suite, as_written
from ..text import Json, scrub
from .functions import TEST_GRADER, FunctionCase


def suite_info(
    suite: Suite, cases: Sequence[PlannedCase], concurrency: int, selection: Json | None
) -> SuiteInfo:
    """`selection` is what narrowed the suite besides the options."""
    settings = suite.settings
    plugins = dict.fromkeys(plugin for each in cases for plugin in each.candidate.under_test)
    judges = {model for each in cases for model in each.case.grading.judge_models(settings)}
    if len(settings.case) > 1:
        selection = (selection or {}) | {"cases": list(settings.case)}
    if settings.exclude:
        selection = (selection or {}) | {"excluded": list(settings.exclude)}
    default_threshold = 0 if settings.is_pull_request_gate else 1
    shard = None
    if settings.shard:
        index, count = settings.shard
        shard = Shard(index=index, count=count, suite_digest=suite.digest)
    return SuiteInfo(
        root=str(suite.root),
        ablation="with-without"
        if any(len(each.arms) > len(each.contrasts) for each in cases)
        else "none",
        threshold=default_threshold if settings.threshold is None else settings.threshold,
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
        model_arms=_model_arms(settings),
        changed_since=(settings.changed or settings.against) if suite.unchanged else None,
        unchanged=scrub(list(suite.unchanged)) or None,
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
    result.user = case.task.user.described if case.task.user else None
    result.model = case.preferred_model
    result.description = case.description
    result.runs_per_case = case.runs
    result.planned_runs = planned.runs
    result.timeout_seconds = case.task.timeout_seconds
    result.max_turns = case.task.max_turns
    result.threshold = case.threshold
    result.judge_model = ", ".join(sorted(case.grading.judge_models(suite.settings))) or None
    result.advisories = planned.advisories or None
    for grader in case.graders:
        file = str(case.grading.sources[grader.name].path).removeprefix(f"{suite.root}/")
        result.graders.append(_definition(grader, file))
    result.plugins = [plugin.name for plugin in planned.candidate.under_test] or None
    result.is_probe = case.is_probe or None
    result.only_firing = planned.only_firing or None
    _add_runs(result, planned, outcomes, is_gated=suite.settings.no_regression)
    runs = [each.result for each in outcomes if each.result and planned.is_candidate(each.id.arm)]
    if runs and all(run.passed for run in runs):  # a hint explains a failure, and there is none
        result.advisories = [each for each in planned.advisories if each not in case.hints] or None
    return result


def function_case(
    suite: Suite,
    planned: PlannedCase,
    plans: Sequence[RunPlan],
    rubrics: Sequence[Grader],
    test_file: Path,
) -> FunctionCase:
    """A case of a test function, which asked for these runs and put these rubrics to a judge."""
    file = str(test_file).removeprefix(f"{suite.root}/")
    judges = replace(planned.case.grading, graders=rubrics).judge_models(suite.settings)
    result = case_result(suite, planned, [])
    result.dir = planned.key.partition("::")[0]
    result.runs_per_case = max(plan.number for plan in plans)
    result.planned_runs = None  # its arms need not have the same number
    result.only_firing = None
    result.judge_model = ", ".join(sorted(judges)) or None
    result.graders = [GraderDefinition(name=TEST_GRADER, type=result.source, weight=1, file=file)]
    result.graders += [_definition(rubric, file) for rubric in rubrics]
    return FunctionCase(
        key=planned.key,
        case=CaseResult.model_validate(scrub(result.model_dump(), secrets(suite.settings.environ))),
        plugins=[_plugin_info(plugin, suite.engine) for plugin in planned.candidate.under_test],
        models=sorted({plan.arm.model for plan in plans}),
        judge_models=sorted(judges),
    )


def _add_runs(
    result: CaseResult, planned: PlannedCase, outcomes: Sequence[RunOutcome], *, is_gated: bool
) -> None:
    """A run's number tells whether it was planned, or was added and why."""
    # In the document, the first contrast always has the plain names.
    names = dict(zip(planned.contrasts[0], WITH_WITHOUT, strict=True))
    result.arms = {names.get(arm.name, arm.name): [] for arm in planned.planned_arms}
    further: dict[str, list[RunResult]] = {}
    confirming: dict[str, list[RunResult]] = {}
    for outcome in outcomes:
        if not outcome.result:
            continue
        arms = result.arms
        if outcome.id.number > planned.most_runs and is_gated:
            arms = confirming
        elif planned.runs < outcome.id.number <= planned.most_runs and not planned.case.is_probe:
            arms = further
        arms.setdefault(names.get(outcome.id.arm, outcome.id.arm), []).append(outcome.result)
    result.further_runs = further or None
    result.confirming = confirming or None


def _model_arms(settings: Settings) -> list[ModelArms] | None:
    contrasts = model_contrasts(settings)
    if len(contrasts) < 2:
        return None
    contrasts[next(iter(contrasts))] = WITH_WITHOUT
    return [ModelArms(model=model, **arms._asdict()) for model, arms in contrasts.items()]


def _plugin_info(plugin: Plugin, engine: EngineTraits) -> PluginInfo:
    return PluginInfo(
        name=plugin.name,
        path=str(plugin.root),
        version=plugin.version,
        problem="manifest_invalid" if plugin.problem else None,
        unsupported=None if engine.runs_every_part else plugin.unsupported or None,
    )


def _definition(grader: Grader, file: str) -> GraderDefinition:
    return GraderDefinition(
        name=grader.name,
        type=grader.type,
        weight=grader.weight,
        grader_markdown=grader.criteria if isinstance(grader, Judged) else None,
        config=options_of(grader),
        description=grader.description,
        file=file,
    )
