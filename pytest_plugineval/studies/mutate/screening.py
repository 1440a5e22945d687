"""Picks out the cases that may need a part. It only spends runs well, and proves nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from ...results.scoring import meets

FIRST_BASELINE_RUNS = 3
# Of a case whose first scores differ. All parts share them, so they are cheap.
MOST_BASELINE_RUNS = 10
# A case that reaches its bar less often than this would take too many runs to show a fall.
LEAST_RATE = 0.35
# A broken case reaches its bar this share of the times that it did.
BROKEN = 0.1
# The odds that a case is broken, at which it gets fresh pairs: at once, and on its last run.
SUSPECT_ODDS = 40
LAST_SUSPECT_ODDS = 5
MOST_RUNS = 6
MOST_LOST = 3


def baseline_runs_wanted(scores: Sequence[float | None]) -> int:
    """How many more runs a case needs with the whole plugin. None stands for a lost run."""
    if not scores:
        return FIRST_BASELINE_RUNS
    usable = [score for score in scores if score is not None]
    if not usable:
        return max(2 * FIRST_BASELINE_RUNS - len(scores), 0)
    if not meets(min(usable), max(usable)):
        return MOST_BASELINE_RUNS - len(scores)
    return min(max(FIRST_BASELINE_RUNS - len(usable), 0), MOST_BASELINE_RUNS - len(scores))


@dataclass(frozen=True)
class Usual:
    """How a case does with the whole plugin."""

    bar: float
    """A run that scores less has fallen short."""
    rate: float
    """The chance that a run reaches the bar."""

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Usual | None":
        """None for a case that fails too often to fall."""
        positive = [score for score in scores if score > 0]
        if not positive:
            return None
        bar = max(median_high(scores), min(positive))
        reached = sum(meets(score, bar) for score in scores)
        rate = (reached + 0.5) / (len(scores) + 1)  # a few runs never show that it is certain
        return cls(bar, rate) if rate >= LEAST_RATE else None


@dataclass
class Screen:
    """One case's runs without one part, as a sequential test of "broken" against "as usual"."""

    usual: Usual
    odds: float = 1
    runs: int = 0
    lost: int = 0

    @property
    def is_suspect(self) -> bool:
        return self.odds >= (SUSPECT_ODDS if self.runs < MOST_RUNS else LAST_SUSPECT_ODDS)

    @property
    def is_unmeasured(self) -> bool:
        return self.lost >= MOST_LOST

    def wants_run(self, clearing_odds: float) -> bool:
        is_over = self.is_suspect or self.is_unmeasured or self.runs >= MOST_RUNS
        return not is_over and self.odds > clearing_odds

    def add(self, score: float | None) -> None:
        if score is None:
            self.lost += 1
            return
        self.runs += 1
        if meets(score, self.usual.bar):
            self.odds *= BROKEN
        else:
            self.odds *= (1 - BROKEN * self.usual.rate) / (1 - self.usual.rate)
