"""The one scoring path: every grader of a run, whatever its type."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from ..errors import GraderError, RunLost, RunSkipped
from ..files import real
from ..graders.base import Grader, Verdict
from ..graders.built_in import BuiltInGrader, GraderServices, traits_of
from ..graders.evidence import Evidence, NoEvidence
from ..graders.grading import Grading
from ..graders.voting import settled
from ..llm.answers import NoAnswer
from ..llm.judge import Judge, JudgeSkipped
from ..llm.models import judge_model
from ..llm.recorded_votes import EvidenceChanged, NotJudged
from ..llm.steady_cost import steady_cost
from ..processes.pool import WorkerFailed
from ..processes.threads import in_own_thread
from ..results.document import GraderResult
from ..results.scoring import meets
from ..runs.agent_run import AgentRun
from ..runs.skills_used import skills_used
from ..text import scrub
from .attempt import Attempt

logger = logging.getLogger(__name__)

SKIPPED = "not judged: the cost ceiling was reached"
NOT_JUDGED = "not judged: the replay holds no vote on this rubric and evidence"
USER_GRADER_SECONDS = 120


async def grade(
    attempt: Attempt, run: AgentRun, grading: Grading, when_paid: Callable[[], None]
) -> list[GraderResult]:
    """Grades a run whose final workspace is in place. A run that a mock aborted is not graded.

    Calls `when_paid` once the judges have answered, since the rest costs nothing.
    """
    if run.aborted:
        return []
    graders = grading.graders
    if not all(traits_of(grader).in_reference for grader in graders):  # it may look at git
        attempt.folders.furnish()
    evidence = evidence_of(attempt, run, grading)
    services = _services(attempt, run, grading)
    results: dict[str, GraderResult] = {}

    async def grade_one(grader: Grader) -> None:
        result = await _result(grader, evidence, services(grader), grading)
        results[grader.name] = _scrubbed(result, attempt.resources.secrets)
        logger.debug("%s: `%s` scored %s", attempt.id, grader.name, result.score)

    async def judge_all(judged: list[Grader]) -> None:
        await settled(*map(grade_one, judged))
        attempt.stop_spending()
        when_paid()

    judged = [grader for grader in graders if traits_of(grader).judge_calls]
    unjudged = [grader for grader in graders if not traits_of(grader).judge_calls]
    readers = [grader for grader in unjudged if not traits_of(grader).may_change_workspace]
    writers = [grader for grader in unjudged if traits_of(grader).may_change_workspace]
    await settled(judge_all(judged), *map(grade_one, readers))
    # Commands first: each gets a copy, whereas a Python grader's changes last.
    for grader in sorted(writers, key=lambda each: not traits_of(each).needs_sandbox):
        await grade_one(grader)
    return [results[grader.name] for grader in graders]


def evidence_of(attempt: Attempt, run: AgentRun, grading: Grading) -> Evidence:
    """What graders see of a run whose final workspace is in place."""
    transcript = run.transcript.for_graders()
    return Evidence(
        last_message=transcript.last_message,
        tool_calls=transcript.tool_calls,
        mock_calls=run.mock_calls or [],
        files=run.created,
        workspace=attempt.folders.work,
        arm=attempt.arm.side,
        turns=transcript.turns,
        tokens=run.tokens.total,
        cost_usd=steady_cost(run.cost_usd, run.lines),
        expected=grading.expected,
        transcript=transcript,
        case_folder=real(grading.folder) if grading.folder else None,
        meta=grading.meta,
        changed=run.changed,
        skills=skills_used(attempt.task, attempt.arm, transcript.tool_calls),
    )


def _services(
    attempt: Attempt, run: AgentRun, grading: Grading
) -> Callable[[Grader], GraderServices]:
    """Gives each grader its services. They differ only in the judge's model."""
    resources = attempt.resources
    votes = resources.store.votes(run) if resources.store and run.slot else None
    judge_names = grading.judge_names(resources.settings)
    # The ceiling is checked once, when the first of this run's judges has to be paid.
    may_spend = cache(lambda: asyncio.ensure_future(attempt.may_judge()))
    shared: dict[object, Any] = {}

    def services_for(grader: Grader) -> GraderServices:
        model = judge_model(judge_names.get(grader.name), resources.settings.environ)
        return GraderServices(
            judge=Judge(attempt.client, model, votes, may_spend, run.transcript.warn),
            javascript=resources.javascript,
            python=resources.python,
            python_calls=attempt.python_calls,
            workspace=attempt.workspace,
            cpu_slots=resources.grader_slots,
            shared=shared,
        )

    return services_for


async def _result(
    grader: Grader, evidence: Evidence, services: GraderServices, grading: Grading
) -> GraderResult:
    not_judged = None
    is_skipped = None
    try:
        verdict = await _verdict(grader, evidence, services)
    except NoEvidence as lack:
        verdict = Verdict(0, str(lack))
    except JudgeSkipped:
        verdict = Verdict(0, SKIPPED)
        is_skipped = True
    except NotJudged as lack:
        if lack.args:
            services.judge.warn(str(lack))
        verdict = Verdict(0, NOT_JUDGED)
        not_judged = True
    except (NoAnswer, EvidenceChanged) as error:
        raise GraderError(f"the grader `{grader.name}` has no verdict: {error}") from None
    except (GraderError, WorkerFailed) as error:
        raise _broke(grader, grading, str(error)) from None
    except (RunLost, RunSkipped):
        raise
    except Exception as error:
        raise _broke(grader, grading, repr(error)) from None
    is_indicator = grader.name in grading.indicators
    return GraderResult(
        name=grader.name,
        passed=meets(verdict.score, verdict.passes_at),
        weight=grader.weight,
        explanation=str(verdict.explanation),
        with_only=is_indicator,
        scored=not is_indicator and not not_judged and grader.weight > 0,
        score=float(verdict.score),
        not_judged=not_judged,
        is_skipped=is_skipped,
        judge_votes=verdict.votes,
        judge_reasons=verdict.reasons,
        evidence=verdict.evidence,
    )


async def _verdict(grader: Grader, evidence: Evidence, services: GraderServices) -> Verdict:
    if isinstance(grader, BuiltInGrader):
        return await grader.grade_with(evidence, services)
    try:
        async with asyncio.timeout(USER_GRADER_SECONDS):
            if inspect.iscoroutinefunction(grader.grade):
                verdict: object = await grader.grade(evidence)
            else:
                verdict = await in_own_thread(grader.grade, evidence)
    except TimeoutError:
        raise GraderError(f"it did not finish within {USER_GRADER_SECONDS} s") from None
    if not isinstance(verdict, Verdict) or not 0 <= verdict.score <= 1:
        raise GraderError(f"it returned {verdict!r:.200}; return a Verdict scored from 0 to 1")
    return verdict


def _broke(grader: Grader, grading: Grading, reason: str) -> GraderError:
    source = grading.sources.get(grader.name)
    where = f" ({source.path})" if source else ""
    return GraderError(f"the grader `{grader.name}`{where} broke: {reason}")


def _scrubbed(result: GraderResult, hidden: Sequence[str]) -> GraderResult:
    result.explanation = scrub(result.explanation, hidden)
    result.evidence = scrub(result.evidence, hidden)
    return result
