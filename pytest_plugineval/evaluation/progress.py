"""How far a Runner is, in words."""

from ..reports.wording import money
from ..runner.runner import Progress
from ..text import printable


def progress_text(progress: Progress, unit: str = "runs") -> str:
    """Progress in a few words."""
    runs = f"{progress.done}/{progress.total} {unit} done"
    trouble = f"; retrying after {printable(progress.trouble)}" if progress.trouble else ""
    return f"{runs}, {progress.in_flight} in flight, {money(progress.cost_usd)}{trouble}"
