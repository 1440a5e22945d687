"""The no-regression gate's second stage: fresh runs of both arms, for the cases in doubt."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..results.document import Confirmation
from ..results.power import caught_rate
from ..results.sequential import RegressionTest, is_suspect, most_runs
from ..runner.outcome import RunOutcome
from ..runner.plan import RunPlan
from ..settings import Settings
from ..suite.planned import PlannedCase
from .ledger import Ledger

MakeRuns = Callable[[Sequence[RunPlan]], list[RunOutcome]]


@dataclass(eq=False)
class _Subject:
    """One plugin on one model, which has a test and a gate of its own."""

    plugin: str | None
    model: str
    contrast_index: int
    cases: dict[str, PlannedCase] = field(default_factory=dict)
    """By key, those that can be compared."""
    suspects: list[str] = field(default_factory=list)
    pairs_made: Counter[str] = field(default_factory=Counter)


class Confirmer:
    """Picks the suspects from the planned runs, and then runs pairs until each test has ended."""

    def __init__(self, cases: Sequence[PlannedCase], ledger: Ledger, settings: Settings) -> None:
        self._subjects = _subjects(cases, ledger.by_case())
        runs_made = len(ledger.outcomes)
        self._spare_pairs = max(most_gated_runs(cases) - runs_made, 0) // 2
        self._pairs_left = self._spare_pairs
        # The chance of a false alarm is divided among all that could raise one.
        shards = settings.shard[1] if settings.shard else 1
        suspected = sum(bool(subject.suspects) for subject in self._subjects)
        self._share = 1 / (shards * max(suspected, 1))
        self._tests = {
            subject: RegressionTest(subject.suspects, self._spare_pairs, self._share)
            for subject in self._subjects
        }
        self._ended: set[_Subject] = set()
        self.ran_out_of: Literal["money", "time", "usable runs"] | None = "time"

    @property
    def suspects(self) -> int:
        return sum(len(subject.suspects) for subject in self._subjects)

    def confirm(self, run: MakeRuns) -> None:
        """`run` makes runs concurrently and waits for them."""
        for pairs in iter(self._next_round, []):
            plans = [plan for subject, key in pairs for plan in _next_pair(subject, key)]
            outcomes = run(plans)
            news = outcomes[0::2]
            olds = outcomes[1::2]
            for (subject, key), new, old in zip(pairs, news, olds, strict=True):
                if not (new.skipped or old.skipped):
                    self._tests[subject].add(key, old=_score(old), new=_score(new))
            if any(outcome.skipped for outcome in outcomes):
                is_ceiling = any(outcome.partial_reason == "cost_ceiling" for outcome in outcomes)
                self.ran_out_of = "money" if is_ceiling else "time"
                return
        self.ran_out_of = None

    def confirmations(self) -> list[Confirmation]:
        """How each test stands. One that was cut short with a suspect left is undecided."""
        return [self._confirmation(subject) for subject in self._subjects if subject.cases]

    def _next_round(self) -> list[tuple[_Subject, str]]:
        pairs = []
        for subject, test in self._tests.items():
            if subject in self._ended:
                continue
            test.pairs_left = self._pairs_left
            wanted = test.next_round()
            self._pairs_left -= len(wanted)
            pairs += [(subject, key) for key in wanted]
            if not wanted:
                self._ended.add(subject)
        return pairs

    def _confirmation(self, subject: _Subject) -> Confirmation:
        test = self._tests[subject]
        confirmation = Confirmation(
            plugin=subject.plugin,
            model=subject.model,
            finding=test.finding,
            evidence=test.evidence,
            needed=test.needed,
            suspects=len(subject.suspects),
            runs=2 * subject.pairs_made.total(),
        )
        was_cut_short = self.ran_out_of and subject not in self._ended and test.in_doubt
        if test.has_regressed:
            confirmation.cases = test.culprits
        elif was_cut_short:
            confirmation.finding = "undecided"
            confirmation.ran_out_of = self.ran_out_of
            confirmation.cases = test.in_doubt
        elif test.finding == "undecided":
            confirmation.ran_out_of = "usable runs" if test.unmeasured else "runs"
            confirmation.cases = test.unmeasured or test.culprits or test.in_doubt
        else:
            fewest_runs = min(planned.runs for planned in subject.cases.values())
            suspects = len(subject.suspects)
            confirmation.catches = caught_rate(
                fewest_runs, suspects, self._spare_pairs, self._share
            )
        return confirmation


def most_gated_runs(cases: Sequence[PlannedCase]) -> int:
    """How many runs a pass over these cases may make under the gate."""
    return most_runs(sum(2 * planned.runs * len(planned.contrasts) for planned in cases))


def _subjects(
    cases: Sequence[PlannedCase], outcomes: Mapping[str, list[RunOutcome]]
) -> list[_Subject]:
    subjects: dict[tuple[str | None, int], _Subject] = {}
    for planned in cases:
        plugin = " + ".join(each.name for each in planned.candidate.under_test) or None
        own = outcomes.get(planned.key, [])
        for index, contrast in enumerate(planned.contrasts):
            model = planned.arms[contrast.candidate].model
            subject = subjects.setdefault((plugin, index), _Subject(plugin, model, index))
            is_comparable = contrast.baseline in planned.arms and not planned.only_firing
            if planned.case.setup_error or not is_comparable:
                continue
            subject.cases[planned.key] = planned
            if is_suspect(_scores(own, contrast.candidate), _scores(own, contrast.baseline)):
                subject.suspects.append(planned.key)
    return list(subjects.values())


def _next_pair(subject: _Subject, key: str) -> tuple[RunPlan, RunPlan]:
    planned = subject.cases[key]
    subject.pairs_made[key] += 1
    return planned.confirming_pair(
        planned.contrasts[subject.contrast_index], subject.pairs_made[key]
    )


def _scores(outcomes: Sequence[RunOutcome], arm: str) -> list[float]:
    scores = (_score(outcome) for outcome in outcomes if outcome.id.arm == arm)
    return [score for score in scores if score is not None]


def _score(outcome: RunOutcome) -> float | None:
    return outcome.result.score if outcome.result and outcome.result.is_sample else None
