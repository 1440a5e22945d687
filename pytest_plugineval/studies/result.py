"""What the `--json` file of every study holds."""

from ..results.document import Part, PartialReason


class StudyResult(Part):
    """Each command adds its findings in a subclass. `Study.finish` fills in these fields."""

    schema_version: int = 1
    command: str = ""
    plugineval_version: str = ""
    started_at: str = ""
    duration_seconds: int = 0
    cost_usd: float | None = 0
    """What this invocation paid. None if a model has no known price."""
    max_cost_usd: float | None = None
    runs: int = 0
    """All that were graded, reused ones included."""
    reused_runs: int = 0
    lost_runs: int = 0
    partial: bool = False
    partial_reason: PartialReason | None = None
    warnings: list[str] = []
