"""What size of drop the no-regression gate would have caught."""

import random
from functools import cache

from .sequential import FIRST_PAIRS, POOLED_WEIGHT, RegressionTest, is_suspect

_TRIALS = 100
_WANTED = 0.9
_RATES = (0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.0)


@cache
def caught_rate(screening_runs: int, suspects: int, most_pairs: int, share: float) -> float | None:
    """The highest rate of passing at which a once steady case is caught nine times in ten.

    It is found by running the gate's own test on seeded draws, with the case as one more suspect
    that must convict itself alone. None if even a case that always fails may go unnoticed.
    """
    pairs = most_pairs - FIRST_PAIRS * suspects
    own_share = share * (1 - POOLED_WEIGHT) / (suspects + 1) if suspects else share
    chance = random.Random(0)
    for rate in _RATES:
        caught = sum(
            _is_caught(chance, rate, screening_runs, pairs, own_share) for _ in range(_TRIALS)
        )
        if caught >= _WANTED * _TRIALS:
            return rate
    return None


def _is_caught(chance: random.Random, rate: float, runs: int, pairs: int, share: float) -> bool:
    def score() -> float:
        return float(chance.random() < rate)

    if not is_suspect([score() for _ in range(runs)]):
        return False
    test = RegressionTest(["case"], max(pairs, 0), share)
    for round_ in iter(test.next_round, []):
        for case in round_:
            test.add(case, 1, score())
    return test.has_regressed
