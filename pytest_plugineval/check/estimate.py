"""How many runs and judge calls a pass with these options makes, and about what it costs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ..errors import UsageError
from ..evaluation.confirm import most_gated_runs
from ..evaluation.output import OutputPaths
from ..graders.base import Grader
from ..graders.built_in import options_of, traits_of
from ..llm.models import resolve
from ..llm.prices import is_priced
from ..reports.wording import listing, money
from ..results.document import DOCUMENT_NAME
from ..results.folders import documents_in
from ..runner.stored import StoredRuns
from ..runs.agent_run import RunId
from ..runs.arm import Arm
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import plural
from .earlier_costs import EarlierCosts, RunKind, agent_price, judges_price


class _Batch(NamedTuple):
    """One case's planned runs in one arm."""

    model: str
    new_runs: int
    stored_runs: int
    judgings: list[Grader]
    """A grader for each judging that has to be paid for."""
    run_usd: float | None
    """One new run, without its judges. None if no earlier result tells."""
    judging_usd: float


def estimate(suite: Suite) -> list[str]:
    """Lines for the size of a pass, its price, and what may add to them."""
    settings = suite.settings
    cases = [planned for planned in suite.loaded if not planned.case.setup_error]
    if settings.replay:
        runs = sum(len(planned.plans) for planned in cases)
        return [f"{plural(runs, 'replayed run')}, at no cost"]
    earlier = EarlierCosts(_results(suite))
    stored = _stored(suite, cases) if settings.reuse else set()
    batches = [
        _batch(suite, planned, arm, earlier, stored)
        for planned in cases
        for arm in planned.planned_arms
    ]
    return [_size(batches), _price(batches), *_provisos(suite, cases)]


def _results(suite: Suite) -> list[Path]:
    roots = [*(target.root for target in suite.targets), *(each.root for each in suite.plugins)]
    places = [suite.results, *dict.fromkeys(roots)]
    output = suite.settings.output_dir
    if output and (output / DOCUMENT_NAME).exists():
        places.append(output)
    return documents_in(place for place in places if place.is_dir())


def _stored(suite: Suite, cases: Sequence[PlannedCase]) -> set[RunId]:
    output = OutputPaths(suite)
    try:
        store = StoredRuns(suite.settings, output.store_folder, [*suite.hidden, *output.files])
    except UsageError:  # the engine is not installed here
        return set()
    return {plan.id for planned in cases for plan in planned.plans if store.holds(plan)}


def _batch(
    suite: Suite,
    planned: PlannedCase,
    arm: Arm,
    earlier: EarlierCosts,
    stored: set[RunId],
) -> _Batch:
    model = resolve(arm.model, suite.settings.environ)
    plugin = " + ".join(each.name for each in planned.candidate.under_test)
    samples = earlier.samples(RunKind(plugin, planned.case.name, bool(arm.under_test)), model)
    grading = planned.grading_in(arm)
    judges = grading.judge_models(suite.settings)
    judged = [grader for grader in grading.graders if traits_of(grader).judge_calls]
    reused = sum(plan.id in stored for plan in planned.plans_in(arm.name))
    # A stored run keeps its votes on the rubrics that the case had when it last ran.
    voted = {}
    if samples and samples[0].case.judge_model == ", ".join(sorted(judges)):
        voted = {each.name: each.config for each in samples[0].case.graders}
    changed = [grader for grader in judged if voted.get(grader.name) != options_of(grader)]
    judgings = _separately_judged(judged) * (planned.runs - reused)
    judgings += _separately_judged(changed) * reused
    return _Batch(
        model=model,
        new_runs=planned.runs - reused,
        stored_runs=reused,
        judgings=judgings,
        run_usd=agent_price(samples, model),
        judging_usd=judges_price(samples, judges) / max(len(_separately_judged(judged)), 1),
    )


def _separately_judged(graders: Sequence[Grader]) -> list[Grader]:
    """With one grader standing for all those that share their requests."""
    alone = [grader for grader in graders if not traits_of(grader).shares_requests]
    sharing = {grader.type: grader for grader in graders if traits_of(grader).shares_requests}
    return [*alone, *sharing.values()]


def _size(batches: Sequence[_Batch]) -> str:
    calls = [traits_of(grader).judge_calls for batch in batches for grader in batch.judgings]
    judge_calls = "no judge calls"
    if calls:
        judge_calls = f"{sum(calls):,} to {sum(calls) + len(calls):,} judge calls"
    size = f"{plural(sum(batch.new_runs for batch in batches), 'run')} and {judge_calls}"
    reused = sum(batch.stored_runs for batch in batches)
    return f"{size}, and reuses {plural(reused, 'stored run')}" if reused else size


def _price(batches: Sequence[_Batch]) -> str:
    if not any(batch.new_runs or batch.judgings for batch in batches):
        return f"About {money(0)}: there is nothing to pay for"
    models = sorted({batch.model for batch in batches if batch.new_runs})
    unknown = [model for model in models if not is_priced(model)]
    if unknown:
        return f"There is no known price for {listing(unknown)}"
    total = 0.0
    unpriced = 0
    for batch in batches:
        run_usd = batch.run_usd
        judging_usd = batch.judging_usd
        if run_usd is None and batch.new_runs:
            alike = [b.run_usd for b in batches if b.model == batch.model and b.run_usd is not None]
            if not alike:
                return "There is no earlier result to price them from"
            run_usd = fmean(alike)
            unpriced += batch.new_runs
        if batch.judgings and not judging_usd:
            judging_usd = fmean([each.judging_usd for each in batches if each.judging_usd] or [0])
        total += batch.new_runs * (run_usd or 0) + len(batch.judgings) * judging_usd
    rest = f" ({plural(unpriced, 'new run')} at the others' mean)" if unpriced else ""
    on_models = f" on {listing(models)}" if models else ""
    return f"About {money(total)}{on_models}, going by earlier results{rest}"


def _provisos(suite: Suite, cases: Sequence[PlannedCase]) -> Iterator[str]:
    settings = suite.settings
    if settings.no_regression:
        most = plural(most_gated_runs(cases), "run")
        yield f"The gate adds runs of the cases that it suspects, up to {most} in all"
    further = sum((each.most_runs - each.runs) * len(each.contrasts) for each in cases)
    if further:
        yield f"Cases that their first runs leave in doubt get up to {plural(further, 'more run')}"
    if settings.reuse and any(planned.case.task.scaffold for planned in cases):
        yield "Runs with a scaffold count as new, though some may prove to be stored"
    if settings.max_cost_usd is not None:
        yield f"No run starts once {money(settings.max_cost_usd)} is spent"
