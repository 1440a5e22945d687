"""What code outside this package may know of an engine. None of it tests an engine's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineTraits:
    """How an engine differs from the others."""

    name: str
    can_replay: bool
    """Whether its requests are the same each time, so that a recording can answer them."""
    starts_processes: bool
    """Whether every run is a process, so that the machine limits how many go at once."""
    runs_every_part: bool
    """Whether it runs all that a plugin may have, and so leaves nothing `unsupported`."""
    has_more_tools: bool
    """Whether it may offer tools beyond those that grants know."""


API_TRAITS = EngineTraits(
    "api", can_replay=True, starts_processes=False, runs_every_part=False, has_more_tools=False
)
CLAUDE_CODE_TRAITS = EngineTraits(
    "claude-code",
    can_replay=False,
    starts_processes=True,
    runs_every_part=True,
    has_more_tools=True,
)
