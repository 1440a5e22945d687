"""About how many runs or cases would settle an inconclusive verdict."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, pvariance

from .document import Settling

POWER = 0.8
# A measured delta below the first is taken for none, and the figures are then for the second.
NEGLIGIBLE = 0.02
WORTH_FINDING = 0.1


def to_settle(cases: Sequence[tuple[Sequence[float], Sequence[float]]], alpha: float) -> Settling:
    """From each case's scores on the two sides, by the normal approximation to the test.

    Gives no figures if no case's scores vary, since more of the same would show nothing.
    """
    measured = abs(fmean(fmean(ours) - fmean(other) for ours, other in cases))
    delta = measured if measured >= NEGLIGIBLE else WORTH_FINDING
    spreads = [pvariance([*ours, *other]) for ours, other in cases]
    if not any(spreads):
        return Settling(delta=0)
    normal = NormalDist()
    # The variance at which the mean delta stands far enough from 0.
    wanted = (delta / (normal.inv_cdf(1 - alpha / 2) + normal.inv_cdf(POWER))) ** 2
    count = len(cases)
    # What dealing a case's scores out at random does to its delta, at today's runs.
    dealt = [
        spread
        * (len(ours) + len(other)) ** 2
        / (len(ours) + len(other) - 1)
        / len(ours)
        / len(other)
        for spread, (ours, other) in zip(spreads, cases, strict=True)
    ]
    runs_now = max(min(len(ours), len(other)) for ours, other in cases)
    # Dealing n runs to each side gives 4 * spread / (2n - 1).
    runs = (4 * sum(spreads) / count**2 / wanted + 1) / 2
    return Settling(
        delta=delta,
        runs_per_arm=max(_rounded_up(runs), runs_now + 1),
        cases=max(_rounded_up(fmean(dealt) / wanted), count + 1),
    )


def _rounded_up(number: float) -> int:
    """To two figures, since it is a rough guide."""
    step = 10 ** max(len(str(int(number))) - 2, 0)
    return int(math.ceil(number / step) * step)
