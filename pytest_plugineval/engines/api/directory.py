"""Where a run's agent stands."""

import os
from pathlib import Path

from ...workspace.workspace import Workspace


class WorkingDirectory:
    """The current directory, which a shell command may move within the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.current = workspace.folders.work
        # SessionStart hooks put variables here, for every later command.
        self.exports_file = workspace.folders.root / "hook-env.sh"

    def resolve(self, given: str) -> Path:
        """A path as the model wrote it, made absolute."""
        if given == "~" or given.startswith("~/"):
            given = f"{self.workspace.folders.home}{given[1:]}"
        return Path(os.path.join(self.current, given.replace("\0", "")))
