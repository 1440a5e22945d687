"""What a Python grader is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..transcript import ToolCall


@dataclass(frozen=True)
class Run:
    """One finished run of the agent, as plain data."""

    last_message: str
    """The agent's last text."""
    tool_calls: list[ToolCall]
    """In order, with those that were refused and those of subagents."""
    mock_calls: list[dict[str, Any]]
    """The calls of mocked tools, with their answers."""
    files: list[str]
    """The files that the agent created, relative to the workspace."""
    workspace: Path
    """The agent's working directory, as it left it."""
    arm: str
    """The arm's name: in a pass, `with` or `without`."""
    turns: int
    tokens: int
    """The agent's input, cached and output tokens together."""
    cost_usd: float | None
    """The agent's, without the judges'. None for a model with no known price."""
    expected: Any
    """The contents of expected/output.json, or None."""
    skills: list[str] = field(default_factory=list, kw_only=True)
    """The skills that were loaded, each once and in order, without the plugin's prefix."""
