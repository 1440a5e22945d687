"""What `plugineval improve --json` writes."""

from typing import Literal

from ...results.document import Finding, Interval, Part
from ..result import StudyResult
from .search import Ending


class ProposalResult(Part):
    """It has no score, since the runs that chose among the proposals flatter the winner."""

    text: str
    """A description, or the lines of a body that it removes and adds."""
    fate: Literal["best", "passed over", "refused"]
    refusal: str | None = None


class HeldOutCase(Part):
    """One held-out case's fresh runs."""

    name: str
    prompt: str
    pairs: int
    before: float
    after: float


class ConfirmationResult(Part):
    """The best proposal against the original, on fresh runs of the held-out cases."""

    confirmed: bool
    before: float
    after: float
    gain: float
    interval: Interval | None = None
    """The 95% interval of the gain over cases, which says how far it carries to others."""
    pairs: int
    evidence: float
    needed: float
    cases: list[HeldOutCase]


class RegressionResult(Part):
    """The no-regression gate's test of every case that the wording could harm."""

    finding: Finding
    checked: int
    is_selection: bool = False
    """`--case`, `--tag` or the target may have left out cases that the wording harms."""
    suspects: int
    cases: list[str]
    """Those that got worse, or that are left in doubt."""


class ImproveResult(StudyResult):
    """A patch with its evidence, or the reason that there is none."""

    result: Literal["patch", "no gain found", "undecided"] = "undecided"
    ending: Ending = "stopped"
    reason: str = ""
    part: Literal["description", "body"]
    skill: str | None = None
    file: str | None = None
    training: list[str] = []
    held_out: list[str] = []
    proposals: list[ProposalResult] = []
    confirmation: ConfirmationResult | None = None
    regression: RegressionResult | None = None
    patch: str | None = None
    patch_file: str | None = None
    apply_with: str | None = None
    """A shell command."""
