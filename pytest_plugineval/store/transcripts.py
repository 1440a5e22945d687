"""Drops the transcripts of earlier results, and keeps their documents."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from ..files import walk
from ..workspace.folders import remove
from .private import is_results


class Dropped(NamedTuple):
    """Of how many results the transcripts were dropped, and the bytes that this freed."""

    results: int
    freed: int


def drop_transcripts(results: Path, min_age_seconds: float = 0) -> Dropped:
    """In one pass's folder, or in each under it, a killed pass's too. Only the old enough go."""
    count = 0
    freed = 0
    for runs in (results / "runs", *sorted(results.glob("*/runs"))):
        if runs.is_symlink() or not runs.is_dir() or not is_results(runs, os.listdir(runs)):
            continue
        if time.time() - runs.stat().st_mtime < min_age_seconds:
            continue
        statuses = [entry.stat(follow_symlinks=False) for _, entry in walk(runs) if entry.is_file()]
        # Passes that reused a run share its trace, which takes room until the last is dropped.
        freed += sum(status.st_size for status in statuses if status.st_nlink == 1)
        count += 1
        remove(runs)
    return Dropped(count, freed)
