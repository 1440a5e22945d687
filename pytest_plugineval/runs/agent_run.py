"""The record of what an agent did, before any grading."""

from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from ..results.document import Part, Tokens
from ..text import Json
from ..transcript import Transcript


class RunId(NamedTuple):
    """Names a run within a pass. `case` is its task's name, and numbers count from 1."""

    case: str
    arm: str
    number: int

    @property
    def label(self) -> str:
        """Such as `with-1`."""
        return f"{self.arm}-{self.number}"


class RunOf(Part):
    """What a run is a run of."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=False)

    case: str
    arm: str
    number: int
    prompt: str
    model: str
    plugins: list[str]
    engine: str

    @property
    def run_id(self) -> RunId:
        return RunId(self.case, self.arm, self.number)


class AgentRun(Part):
    """A finished run. It is complete when made, and is what the store keeps."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=False)

    id: str
    of: RunOf | None = None
    """Absent from the runs that release 0.1 stored."""
    pass_id: str = Field(alias="session")
    made_at: str
    seconds: float
    lines: list[Any]
    """The trace."""
    mock_calls: list[Any] | None = None
    error: str | None = None
    """An ending that is still graded: the turn cap, the timeout or a refusal."""
    aborted: Json | None = None
    """Set when a mock's guard ended the run."""
    mocks: Json | None = None
    """The document's summary of the mocks."""
    fired: bool | None = None
    created: list[str]
    changed: list[str]
    tokens: Tokens
    cost_usd: float | None
    user_cost_usd: float | None = 0
    """Its simulated user's, which is no part of `cost_usd`."""
    paths: dict[str, str] = {}
    """Where its workspace, plugins and so on lay, by name."""
    warnings: list[str] = []
    also_read: dict[str, str] = {}
    """By name, the digests of files outside its key that it may have read, such as a README."""

    # The rest is about this copy of the run, and is not stored.
    slot: str | None = Field(default=None, exclude=True)
    """Its place in the store, if it has one."""
    origin: Literal["new", "reused", "recovered"] = Field(default="new", exclude=True)
    """A recovered run was made in this very pass, by an xdist worker that then crashed."""
    mock_recordings: dict[str, Json] = Field(default_factory=dict, exclude=True)

    @property
    def transcript(self) -> Transcript:
        return Transcript(
            self.lines, self.mock_calls, self.error, self.aborted, warnings=self.warnings
        )
