"""What would settle an inconclusive verdict, as a sentence."""

from ..results.document import Statistics
from ..results.settling import NEGLIGIBLE
from ..text import plural

_MOST_RUNS = 50  # that --eval-runs takes


def what_would_settle(statistics: Statistics) -> str:
    """For a verdict of inconclusive."""
    settling = statistics.to_settle
    if not settling:
        return "More runs or cases would tell more."
    if not (settling.runs_per_arm and settling.cases):
        return "No case's score ever varied, so it takes harder cases, and not more runs."
    ways = f"{plural(settling.cases - statistics.cases, 'more case')} like these"
    if settling.runs_per_arm <= _MOST_RUNS:
        runs = settling.runs_per_arm
        more = 2 * runs * statistics.cases - statistics.runs
        ways = f"{plural(more, 'more run')} (--eval-runs {runs}) or {ways}"
    if abs(statistics.mean_delta or 0) < NEGLIGIBLE:
        return f"About {ways} would probably show a gap of {settling.delta:.2f}, if there is one."
    return f"If the gap is as measured, about {ways} would probably settle it."
