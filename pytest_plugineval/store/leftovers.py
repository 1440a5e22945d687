"""Clears what a pass leaves behind when it is killed."""

import contextlib
from pathlib import Path

from ..files import inside
from ..processes.scratch import abandoned_folders
from ..workspace.folders import remove


def clear_leftovers() -> None:
    """Removes the temporary folders of dead passes, and ends what their runs left running."""
    for folder in abandoned_folders():
        _end_processes_at_home_in(folder)
        remove(folder)


def _end_processes_at_home_in(folder: Path) -> None:
    """Only what a run started has its HOME there."""
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if inside(Path(process.environ().get("HOME", "/")), folder):
                process.kill()
