"""Decides which runs to make, and what they show of each part. It knows only names and scores."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ...results.sequential import RegressionTest
from .screening import Screen, Usual, baseline_runs_wanted

# The odds at which each sweep clears a case: about one good run, and then about two.
# A part that the first sweep convicts is spared the second.
SWEEPS = (0.3, 0.05)
MOST_PAIRS = 24
PAIRS_A_SUSPECT = 4
# Parts are taken up only to fill a round, so that a ceiling leaves most of those begun decided.
ROUND_RUNS = 40

Result = Literal["noticed", "unnoticed", "unloaded", "undecided"]
Doubt = Literal["stopped", "lost runs", "unclear", "failing cases", "not removable"]


class Request(NamedTuple):
    """One run that is wanted."""

    kind: Literal["whole", "screen", "fresh whole", "fresh cut"]
    """The two fresh runs with one number are a pair."""
    case: str
    number: int
    part: int | None = None


Score = float | None
"""None stands for a lost run."""
MakeRuns = Callable[[Sequence[Request]], Sequence[Score]]
_Rounds = Generator[list[Request], Sequence[Score], None]


class Pair(NamedTuple):
    """The scores of two fresh runs of a case."""

    whole: float
    cut: float


def measure_baseline(cases: Iterable[str], run: MakeRuns) -> dict[str, list[float]]:
    """By case, its scores with the whole plugin."""
    scores: dict[str, list[Score]] = {case: [] for case in cases}

    def next_round() -> list[Request]:
        return [
            Request("whole", case, len(own) + further + 1)
            for case, own in scores.items()
            for further in range(baseline_runs_wanted(own))
        ]

    for requests in iter(next_round, []):
        for request, score in zip(requests, run(requests), strict=True):
            scores[request.case].append(score)
    return {case: [each for each in own if each is not None] for case, own in scores.items()}


class Trial:
    """One part's runs. Its `result` holds at any moment, so it may be cut short.

    `baseline` has the scores of the cases that loaded the part, and none for one that may have.
    """

    def __init__(self, part: int, baseline: Mapping[str, Sequence[float]]) -> None:
        self.part = part
        usuals = {case: Usual.of(scores) for case, scores in baseline.items()}
        self.screens = {case: Screen(usual) for case, usual in usuals.items() if usual}
        self.result: Result = "undecided"
        self.doubt: Doubt | None = "stopped"
        self.fallen: list[str] = []
        self.pairs: dict[str, list[Pair]] = defaultdict(list)
        self.runs = 0
        self._lacks_baseline = not all(baseline.values())
        self._pairs_made: Counter[str] = Counter()

    def rounds(self) -> _Rounds:
        """Yields the runs that it wants next, and is sent their scores."""
        doubt: Doubt | None = None if self.screens else "failing cases"
        wealth = 1.0
        for clearing_odds in SWEEPS:
            yield from self._screen(clearing_odds)
            suspects = [
                case
                for case, screen in self.screens.items()
                if screen.is_suspect and case not in self._pairs_made
            ]
            # A second test bets only what the first has left, so both share one chance of error.
            test = RegressionTest(suspects, MOST_PAIRS + PAIRS_A_SUSPECT * len(suspects), wealth)
            yield from self._confirm(test)
            if test.has_regressed:
                self.result = "noticed"
                self.doubt = None
                self.fallen = test.culprits
                return
            if test.finding == "undecided":
                doubt = "lost runs" if test.unmeasured else "unclear"
            wealth *= test.evidence
        if self._lacks_baseline or any(screen.is_unmeasured for screen in self.screens.values()):
            doubt = "lost runs"
        self.doubt = doubt
        self.result = "undecided" if doubt else "unnoticed"

    def _screen(self, clearing_odds: float) -> _Rounds:
        def next_round() -> list[Request]:
            return [
                Request("screen", case, screen.runs + screen.lost + 1, self.part)
                for case, screen in self.screens.items()
                if screen.wants_run(clearing_odds)
            ]

        for requests in iter(next_round, []):
            scores = yield requests
            self.runs += len(requests)
            for request, score in zip(requests, scores, strict=True):
                self.screens[request.case].add(score)

    def _confirm(self, test: RegressionTest) -> _Rounds:
        for cases in iter(test.next_round, []):
            scores = yield [request for case in cases for request in self._next_pair(case)]
            self.runs += len(scores)
            for case, whole, cut in zip(cases, scores[0::2], scores[1::2], strict=True):
                test.add(case, old=whole, new=cut)
                if whole is not None and cut is not None:
                    self.pairs[case].append(Pair(whole, cut))

    def _next_pair(self, case: str) -> list[Request]:
        self._pairs_made[case] += 1
        number = self._pairs_made[case]
        return [
            Request("fresh whole", case, number, self.part),
            Request("fresh cut", case, number, self.part),
        ]


def conduct(trials: Iterable[Trial], run: MakeRuns) -> None:
    """Takes the trials to their ends, several at a time."""
    waiting = deque(trials)
    wanted: dict[Trial, list[Request]] = {}
    rounds: dict[Trial, _Rounds] = {}
    while waiting or wanted:
        if waiting and sum(map(len, wanted.values())) < ROUND_RUNS:
            trial = waiting.popleft()
            rounds[trial] = trial.rounds()
            wanted[trial] = next(rounds[trial], [])
        else:
            requests = [request for own in wanted.values() for request in own]
            scores = dict(zip(requests, run(requests), strict=True))
            for trial, own in wanted.items():
                wanted[trial] = _answer(rounds[trial], [scores[request] for request in own])
        wanted = {trial: own for trial, own in wanted.items() if own}


def _answer(rounds: _Rounds, scores: Sequence[Score]) -> list[Request]:
    try:
        return rounds.send(scores)
    except StopIteration:
        return []
