"""Student's t distribution, for whole degrees of freedom."""

import math

_BISECTIONS = 60


def t_quantile(probability: float, degrees: int) -> float:
    """The value that a draw falls below with this probability, which must be at least a half."""
    # The search is over the angle atan(t / sqrt(degrees)), which is bounded, as t is not.
    low = 0.0
    high = math.pi / 2
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if _central_mass(middle, degrees) < 2 * probability - 1:
            low = middle
        else:
            high = middle
    return math.sqrt(degrees) * math.tan((low + high) / 2)


def _central_mass(angle: float, degrees: int) -> float:
    """The chance that a draw lies between -t and t. For whole degrees it is a finite series."""
    cosine = math.cos(angle)
    is_odd = degrees % 2 == 1
    term = cosine if is_odd else 1.0
    series = 0.0
    for power in range(degrees % 2, degrees - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    if is_odd:
        return 2 / math.pi * (angle + math.sin(angle) * series)
    return math.sin(angle) * series
