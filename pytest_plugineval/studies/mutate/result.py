"""What `plugineval mutate --json` holds."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from ...results.document import Part
from ..result import StudyResult
from .parts import Kind
from .trial import Doubt, Result


class Fall(Part):
    """A case that fell, on the fresh pairs of runs alone."""

    name: str
    pairs: int
    score_with: float
    score_without: float


class PartResult(Part):
    """What came of removing one part."""

    plugin: str
    file: str
    """Relative to the plugin."""
    section: str | None
    """Its heading; empty before the first heading, and null for a part that is no section."""
    kind: Kind
    name: str
    lines: tuple[int, int] | None = None
    """A section's first and last."""
    result: Result = "undecided"
    reason: Doubt | None = "stopped"
    """Why it is undecided."""
    cases: list[Fall] = []
    """Those that fell."""
    loaded_by: list[str] = []
    tokens: int | None = None
    """About what it adds to a run that loads it."""
    runs: int = 0

    @model_serializer(mode="wrap")
    def _omit_absent(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return dict(dump(self))  # every part has every key


class MutateResult(StudyResult):
    """Every part, in the plugin's order."""

    parts: list[PartResult] = []
    failing_cases: list[str] = []
    """Those that fail too often with the whole plugin to show a fall."""
