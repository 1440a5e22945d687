"""The no-regression gate's test, which also decides where runs are spent.

It bets on fresh pairs of runs, one of each version, that the old one scores higher. If no case is
worse, no bet gains in expectation, however the cases are picked and whenever the betting stops. So
the wealth ever reaches 1/alpha with a chance of at most alpha (Ville's inequality).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from .document import Finding
from .scoring import meets
from .statistics import ALPHA

# Each account stakes this share of its wealth on every pair: of all suspects, or of just one.
POOLED_STAKES = (0.3, 0.6)
SINGLE_STAKES = (0.7, 0.95)
POOLED_WEIGHT = 0.6
# Out of runs with this part of the needed evidence, a drop looks likely.
LIKELY = 0.25
# The first round has this many pairs of each suspect. None could be cleared with fewer.
FIRST_PAIRS = 2
# A suspect stays in doubt while the old version leads in this share of its pairs after the third.
LEAD_RATE = 0.3
GRACE_PAIRS = 3
# Above this pooled wealth, a drop may be spread thinly, so every suspect that is not ahead stays.
WIDE_DOUBT = 2
MOST_LOST_IN_A_ROW = 6
_LARGEST_LOG = 700  # a float holds no more


@dataclass
class Record:
    """One suspect's pairs so far."""

    drops: int = 0
    """Pairs in which the new version scored lower."""
    gains: int = 0
    ties: int = 0
    total_drop: float = 0
    lost_in_a_row: int = 0

    @property
    def pairs(self) -> int:
        return self.drops + self.gains + self.ties

    @property
    def lead(self) -> int:
        """The old version's."""
        return self.drops - self.gains

    def wealth(self, stakes: Sequence[float]) -> float:
        """The mean of what 1 has become, bet on these pairs at each stake."""
        logs = [self.drops * math.log1p(s) + self.gains * math.log1p(-s) for s in stakes]
        return sum(math.exp(min(log, _LARGEST_LOG)) for log in logs) / len(logs)


class RegressionTest:
    """Call `next_round` and `add` in turn until a round is empty, and then read the `finding`.

    `share` is this test's part of the pass's chance of a false alarm.
    """

    def __init__(self, suspects: Iterable[str], most_pairs: int, share: float = 1) -> None:
        self.records = {case: Record() for case in suspects}
        self.needed = 1 / (ALPHA * share)
        self.pairs_left = most_pairs
        self._pooled = Record()
        self._in_doubt = list(self.records)
        self._has_begun = False

    @property
    def evidence(self) -> float:
        if not self.records:
            return 1
        singles = sum(record.wealth(SINGLE_STAKES) for record in self.records.values())
        pooled = self._pooled.wealth(POOLED_STAKES)
        return POOLED_WEIGHT * pooled + (1 - POOLED_WEIGHT) * singles / len(self.records)

    @property
    def has_regressed(self) -> bool:
        """Scores must also have fallen: many small drops can go with a few large gains."""
        return self.evidence >= self.needed and bool(self.culprits)

    @property
    def in_doubt(self) -> list[str]:
        """The suspects that have not been cleared."""
        return self._in_doubt

    @property
    def unmeasured(self) -> list[str]:
        """The suspects that were given up because their runs kept being lost."""
        records = self.records.items()
        return [case for case, record in records if record.lost_in_a_row >= MOST_LOST_IN_A_ROW]

    @property
    def finding(self) -> Finding:
        if self.has_regressed:
            return "regressed"
        is_likely = bool(self._in_doubt) and self.evidence >= LIKELY * self.needed
        return "undecided" if is_likely or self.unmeasured else "no regression found"

    @property
    def culprits(self) -> list[str]:
        """The suspects that fell, the clearest first. One far behind those may just be noisy."""
        records = self.records
        fallen = [case for case in records if records[case].lead > 0 < records[case].total_drop]
        fallen.sort(key=lambda case: -records[case].lead)
        return [case for case in fallen if 2 * records[case].lead >= records[fallen[0]].lead]

    def next_round(self) -> list[str]:
        """A case for each pair to run next. They do not depend on each other."""
        if self.has_regressed:
            self._in_doubt = []
            return []
        if self._has_begun:
            self._review()
            wanted = sorted(self._in_doubt, key=lambda case: -self.records[case].lead)
        else:
            wanted = self._in_doubt * FIRST_PAIRS
        self._has_begun = True
        wanted = wanted[: self.pairs_left]
        self.pairs_left -= len(wanted)
        return wanted

    def add(self, case: str, old: float | None, new: float | None) -> None:
        """Takes in one pair's scores. None stands for a lost run, which voids its pair."""
        if old is None or new is None:
            self.records[case].lost_in_a_row += 1
            return
        for record in (self.records[case], self._pooled):
            record.lost_in_a_row = 0
            record.total_drop += old - new
            if not meets(new, old):
                record.drops += 1
            elif not meets(old, new):
                record.gains += 1
            else:
                record.ties += 1

    def _review(self) -> None:
        """Clears the suspects that further runs are unlikely to convict."""
        if self._pooled.wealth(POOLED_STAKES) > WIDE_DOUBT:
            staying = [case for case, record in self.records.items() if _is_not_ahead(record)]
        else:
            staying = [case for case in self._in_doubt if _is_behind(self.records[case])]
        given_up = set(self.unmeasured)
        self._in_doubt = [case for case in staying if case not in given_up]


def _is_behind(record: Record) -> bool:
    return record.lead > (record.pairs - GRACE_PAIRS) * LEAD_RATE


def _is_not_ahead(record: Record) -> bool:
    return record.lead >= 0


def is_suspect(new: Sequence[float], old: Sequence[float] = ()) -> bool:
    """From a case's planned runs. One that is perfect has not regressed."""
    if not new:
        return True
    if old:
        return not meets(fmean(new), fmean(old))
    return not meets(min(new), 1)


def most_runs(two_full_arms: int) -> int:
    """How many runs a gated pass may make in all."""
    return max(3 * two_full_arms, 60)
