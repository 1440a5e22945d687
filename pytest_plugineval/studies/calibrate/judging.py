"""Puts labelled answers to judges.

Each answer is stored as a run and graded by the Runner. So the judge gets the very request that a
pass would send, under the same ceiling and retries, and its votes are kept for the next time.
"""

import concurrent.futures
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ...clock import timestamp
from ...errors import RunSkipped, UsageError
from ...evaluation.evaluation import POLL_SECONDS
from ...graders.built_in import traits_of
from ...graders.exhibit import fitted
from ...graders.llm_judge import LlmJudge
from ...llm.credentials import secrets
from ...llm.prices import price
from ...llm.question import digest
from ...llm.tokens import CHARACTERS_PER_TOKEN
from ...processes.scratch import scratch_folder
from ...results.document import GraderResult, Tokens
from ...results.scoring import total_cost
from ...runner.budget import check_prices
from ...runs.agent_run import AgentRun, RunOf
from ...text import scrub
from ...workspace.folders import Folders
from ..study import Stopped, Study
from .answer import StandIn, content_digest, stand_in
from .label_file import is_in_workspace
from .labels import Label

_MOST_AT_ONCE = 32
_GUESSED_OVERHEAD_TOKENS = 200
_GUESSED_REPLY_TOKENS = 150


@dataclass(eq=False)
class Trial:
    """One label and one judge. It has a `result` or an `error`, unless the work was stopped."""

    label: Label
    model: str
    result: GraderResult | None = None
    error: str | None = None
    cost_usd: float | None = 0
    """What the votes cost when they were cast."""


@dataclass
class _Grading:
    """The trials that one grading settles: a single one, or the checks of one answer."""

    run: StandIn
    slot: str
    model: str
    trials: list[Trial] = field(default_factory=list)

    @property
    def calls(self) -> int:
        return traits_of(self.trials[0].label.specimen.rubric.grader).judge_calls

    @property
    def likely_usd(self) -> float | None:
        specimen = self.trials[0].label.specimen
        answer = specimen.answer
        files = [each for each in answer.files.values() if isinstance(each, str)]
        texts = [specimen.rubric.text, answer.evidence, answer.steps, "".join(files)]
        length = sum(len(fitted(text)) for text in texts)
        usage = {
            "input_tokens": _GUESSED_OVERHEAD_TOKENS + length // CHARACTERS_PER_TOKEN,
            "output_tokens": _GUESSED_REPLY_TOKENS * len(self.trials),
        }
        usd = price(self.model, usage)
        return None if usd is None else usd * self.calls


class Workload(NamedTuple):
    """The fewest calls that the trials take, and a guess at their price."""

    calls: int
    usd: float | None


class Judging:
    """Fills in trials."""

    def __init__(self, study: Study, trials: Sequence[Trial]) -> None:
        self._study = study
        gradings: dict[tuple[str, str], _Grading] = {}
        for trial in trials:
            run = stand_in(trial.label.specimen.rubric, trial.label.specimen.answer)
            slot = _slot(trial.label, run)
            grading = gradings.setdefault((slot, trial.model), _Grading(run, slot, trial.model))
            grading.trials.append(trial)
        self._gradings = list(gradings.values())
        check_prices({trial.model for trial in trials}, study.settings)

    @property
    def workload(self) -> Workload:
        calls = sum(grading.calls for grading in self._gradings)
        return Workload(calls, total_cost(grading.likely_usd for grading in self._gradings))

    def run(self) -> None:
        """Raises Stopped if the ceiling or the API left some trials open."""
        runner = self._study.runner
        runs = self._stored_runs()
        pool = concurrent.futures.ThreadPoolExecutor(min(runner.concurrency, _MOST_AT_ONCE))
        try:
            futures = [pool.submit(self._grade, each, runs[each.slot]) for each in self._gradings]
            while concurrent.futures.wait(futures, POLL_SECONDS).not_done:
                progress = replace(
                    runner.progress,
                    done=sum(future.done() for future in futures),
                    total=len(futures),
                    in_flight=sum(future.running() for future in futures),
                )
                self._study.console.show(progress, "answers")
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        were_asked = [future.result() for future in futures]
        try:
            runner.check_account()
        except RunSkipped:
            raise Stopped("auth_failed") from None
        if not all(were_asked):
            raise Stopped("cost_ceiling")

    def _stored_runs(self) -> dict[str, AgentRun]:
        by_slot = {grading.slot: grading for grading in self._gradings}
        with scratch_folder() as scratch:
            return {slot: self._stored(grading, scratch) for slot, grading in by_slot.items()}

    def _stored(self, grading: _Grading, scratch: Path) -> AgentRun:
        store = self._study.runner.store
        assert store
        settings = self._study.settings
        stored = store.look_up(grading.slot) if settings.reuse else None
        if not stored:
            specimen = grading.trials[0].label.specimen
            for name in grading.run.files:
                if not is_in_workspace(name):
                    raise UsageError(f"{specimen.rubric.source}: {name} leads out of the workspace")
            folders = Folders(Path(tempfile.mkdtemp(dir=scratch)))
            grading.run.write_files(folders.work)
            keys = secrets(settings.environ)
            store.save(grading.slot, _as_run(grading, keys), folders.home, keys)
            stored = store.look_up(grading.slot)
        if not stored:
            raise UsageError(f"cannot read back from {store.root}; pass another --store")
        return stored

    def _grade(self, grading: _Grading, run: AgentRun) -> bool:
        """False if the judge could not be asked."""
        specimens = [trial.label.specimen for trial in grading.trials]
        graders = {}
        for grader in (specimen.rubric.grader for specimen in specimens):
            unbound = {"model": None} if isinstance(grader, LlmJudge) else {}
            graders[grader.name] = grader.model_copy(update=unbound)
        own = specimens[0].case.grading
        try:
            result = self._study.runner.grade(
                run, replace(own, graders=list(graders.values()), judge_model=grading.model)
            )
        except RunSkipped:
            return False
        usd = total_cost([result.judge_cost_usd, result.reused.saved_usd if result.reused else 0])
        verdicts = {each.name: each for each in result.graders if not each.is_skipped}
        for trial, specimen in zip(grading.trials, specimens, strict=True):
            trial.cost_usd = None if usd is None else usd / len(grading.trials)
            trial.error = result.error
            trial.result = verdicts.get(specimen.rubric.grader.name)
        return not result.skipped_paid_graders


def _slot(label: Label, run: StandIn) -> str:
    """The same under any rubric and judge, since a vote is kept under its whole request."""
    specimen = label.specimen
    asker = None if specimen.rubric.is_check else specimen.rubric.grader.name
    files = {name: content_digest(content) for name, content in run.files.items()}
    parts = [specimen.case.task.identity, asker, run.lines, run.mock_calls, run.created, files]
    return f"{digest(['labelled', *parts])[:32]}-1"


def _as_run(grading: _Grading, keys: Sequence[str]) -> AgentRun:
    specimen = grading.trials[0].label.specimen
    of = RunOf(
        case=specimen.rubric.owner,
        arm="labelled",
        number=1,
        prompt="",
        model="",
        plugins=[],
        engine="",
    )
    return AgentRun(
        id=grading.slot,
        of=of,
        pass_id="labelled",
        made_at=timestamp(),
        seconds=0,
        lines=scrub(grading.run.lines, keys),
        mock_calls=scrub(grading.run.mock_calls, keys),
        created=scrub(grading.run.created, keys),
        changed=[],
        tokens=Tokens(),
        cost_usd=0,
    )
