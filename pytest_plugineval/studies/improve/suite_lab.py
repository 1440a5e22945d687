"""The Lab of the command, in which wordings are tried on changed copies of the plugin."""

from collections import Counter
from collections.abc import Sequence

from ...errors import UsageError
from ...graders.grading import Grading
from ...permissions.grants import Grants
from ...runner.outcome import RunOutcome
from ...runner.plan import RunPlan
from ...runs.arm import Arm
from ...runs.task import Task
from ...subject.plugin import Plugin
from ...suite.planned import PlannedCase
from ..study import Study
from ..variants import arm_with, fresh_pair, plan_in, score_of
from . import evidence, prompts
from .lab import Pair, Proposal, Scores
from .subject import trigger_of
from .wordings import Body, Wording

# On a sibling's query, a miss is better than a run in which this skill took it.
MISSED_BY_SIBLING = 0.5
PROPOSER_SECONDS = 600

Runs = dict[PlannedCase, list[RunOutcome]]


def usual_runs(study: Study, arms: Sequence[tuple[PlannedCase, Arm]]) -> list[list[RunOutcome]]:
    """For each case in its arm, as many runs as a pass would make."""
    plans = [
        [plan_in(planned, arm, number) for number in range(1, planned.runs + 1)]
        for planned, arm in arms
    ]
    outcomes = iter(study.run([plan for own in plans for plan in own]))
    return [[next(outcomes) for _ in own] for own in plans]


class SuiteLab:
    """`survey` has the runs of the original that were made already."""

    def __init__(self, study: Study, wording: Wording, survey: Runs, proposer_model: str) -> None:
        self._study = study
        self._wording = wording
        self._subject = wording.subject
        self._proposer = Arm("proposer", proposer_model)
        self._cases = {each.key: each for each in (*self._subject.own, *self._subject.rest)}
        self._runs = {wording.original: dict(survey)}
        self._copies: dict[str, tuple[str, Plugin]] = {}
        self._pairs_made: Counter[str] = Counter()

    def propose(
        self, wording: str, cases: Sequence[str], earlier: Sequence[Proposal], count: int
    ) -> list[Proposal]:
        runs = {self._cases[key]: self._runs[wording][self._cases[key]] for key in cases}
        is_body = isinstance(self._wording, Body)
        shown = evidence.of_failed_runs(runs, wording) if is_body else evidence.of_queries(runs)
        answered = [proposal for proposal in earlier if not proposal.is_lost]
        question = self._wording.question(wording, shown, answered)
        numbers = range(len(earlier), len(earlier) + count)
        outcomes = self._study.run([self._request(question, number) for number in numbers])
        return [self._proposal(outcome, wording) for outcome in outcomes]

    def explore(self, wordings: Sequence[str], cases: Sequence[str]) -> list[Scores]:
        wanted = [self._cases[key] for key in cases]
        missing = [
            (wording, planned)
            for wording in wordings
            for planned in wanted
            if planned not in self._runs.setdefault(wording, {})
        ]
        arms = [(planned, self._arm(planned, wording)) for wording, planned in missing]
        made = usual_runs(self._study, arms)
        for (wording, planned), outcomes in zip(missing, made, strict=True):
            self._runs[wording][planned] = outcomes
        return [{each.key: self._scores(each, wording) for each in wanted} for wording in wordings]

    def compare(self, wording: str, cases: Sequence[str]) -> list[Pair]:
        plans: list[RunPlan] = []
        for key in cases:
            self._pairs_made[key] += 1
            planned = self._cases[key]
            plans += fresh_pair(planned, self._arm(planned, wording), self._pairs_made[key])
        scores = [self._score(outcome) for outcome in self._study.run(plans)]
        return [Pair(old, new) for new, old in zip(scores[0::2], scores[1::2], strict=True)]

    def tell(self, news: str) -> None:
        self._study.say(news)

    def _request(self, question: str, number: int) -> RunPlan:
        """A run with no plugin and no tool, so that the store and the ceiling cover it too."""
        task = Task(
            name="improve::proposer",
            prompt=f"{question}\n\n{prompts.APPROACHES[number % len(prompts.APPROACHES)]}",
            max_turns=2,
            timeout_seconds=PROPOSER_SECONDS,
            grants=Grants(only_listed=True),
            append_system_prompt=prompts.SYSTEM,
        )
        return RunPlan(task, self._proposer, number + 1, Grading([]))

    def _proposal(self, outcome: RunOutcome, wording: str) -> Proposal:
        run = outcome.result
        if not run or run.lost:
            return Proposal(wording, "the proposer's request failed", is_lost=True)
        return self._wording.proposal_in(run.final_message or "", wording)

    def _arm(self, planned: PlannedCase, wording: str) -> Arm:
        if wording == self._wording.original:
            return planned.candidate
        plugin = self._subject.plugin
        if wording not in self._copies:
            file = self._wording.applied(wording)
            copy = self._study.changed(plugin, {file.path: file.saved})
            if copy.problem:
                raise UsageError(f"a copy of {plugin.root} does not load: {copy.problem}")
            self._copies[wording] = (f"proposal-{len(self._copies) + 1}", copy)
        name, copy = self._copies[wording]
        return arm_with(planned, plugin, copy, name)

    def _scores(self, planned: PlannedCase, wording: str) -> list[float]:
        scores = map(self._score, self._runs[wording][planned])
        return [score for score in scores if score is not None]

    def _score(self, outcome: RunOutcome) -> float | None:
        """A sibling's query is not content with the sibling's firing: ours must stay out."""
        score = score_of(outcome)
        trigger = trigger_of(self._cases[outcome.id.case])
        ours = self._subject.skill.id
        is_siblings = trigger and trigger.should_trigger and trigger.skill != ours
        if score is None or not (is_siblings and outcome.result and outcome.result.probe):
            return score
        return 0 if ours in outcome.result.probe.chosen else max(score, MISSED_BY_SIBLING)
