"""Where a pass writes: its results folder, the copies that were asked for, and the store."""

import hashlib
import math
import os
import re
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..clock import timestamp
from ..errors import UsageError
from ..files import is_full
from ..results.document import DOCUMENT_NAME, SUMMARY_NAME
from ..runs.agent_run import RunId
from ..store.store import Store
from ..suite.suite import Suite


class OutputPaths:
    """The files and folders that one pass writes."""

    def __init__(self, suite: Suite, folder: Path | None = None) -> None:
        """Only chooses the paths. An xdist worker is given its controller's `folder`."""
        settings = suite.settings
        self._settings = settings
        self._results = suite.results
        self.started_at = timestamp()
        self._started = time.time()
        stamp = self.started_at.replace(":", "-").replace(".", "-")
        self.folder = folder or Path(os.path.abspath(settings.output_dir or self._results / stamp))
        self.report = Path(os.path.abspath(settings.report or self.folder / "report.html"))
        self.copy = Path(os.path.abspath(settings.json)) if settings.json else None
        existing = next(each for each in (self._results, *self._results.parents) if each.exists())
        home = self._results if os.access(existing, os.W_OK) else self.folder
        self.store_folder = Path(os.path.abspath(settings.store or home / "store"))

    @property
    def private(self) -> list[Path]:
        """Folders that hold other runs' answers."""
        return [self.folder / "runs", self.store_folder]

    @property
    def files(self) -> list[Path]:
        """All that a pass writes. The results folder itself may hold the user's files too."""
        names = (DOCUMENT_NAME, SUMMARY_NAME, "mock-recordings", "replies")
        own = [self.folder / name for name in names]
        return [*self.private, *own, self.report, *filter(None, [self.copy])]

    def open(self) -> None:
        """Finds out, before anything is spent, whether the results can be written."""
        if not self._settings.output_dir:
            prepare(self._results, "--eval-output-dir", ignored=True)
        prepare(self.folder, "--eval-output-dir", ignored=not self.folder.exists())
        prepare(self.folder / "runs", "--eval-output-dir", ignored=True)
        for path, option in ((self.report, "--eval-report"), (self.copy, "--eval-json")):
            if path and path.is_dir():
                raise UsageError(f"{path} is a folder; give {option} a file's name")
            if path:
                prepare(path.parent, option, ignored=False)

    def open_store(self) -> None:
        """Finds out, before anything is spent, whether runs can be stored."""
        is_new = not self.store_folder.exists()
        if self.store_folder.parent == self._results:
            prepare(self._results, "--eval-store", ignored=True)
        prepare(self.store_folder, "--eval-store", ignored=is_new)

    def prune_store(self) -> Iterator[str]:
        """Brings the store down to its limit, but for this pass's own runs. Yields warnings."""
        limit = self._settings.store_max_mb
        spared_since = self._started if limit else math.inf  # a limit of 0 asks for no store
        pruned = Store(self.store_folder).prune(limit * 1e6, spared_since=spared_since)
        if pruned.size > limit * 1e6:
            yield (
                f"this pass's runs take {pruned.size / 1e6:.1f} MB, over the store's limit of "
                f"{limit:g} MB, so they were kept and all others dropped; raise --eval-store-max-mb"
            )


def prepare(folder: Path, option: str, *, ignored: bool) -> None:
    """Makes a folder, which git ignores if asked. Raises UsageError if it cannot be written."""
    probe = folder / f".{uuid.uuid4().hex}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            probe.write_text("probe")
        finally:
            probe.unlink(missing_ok=True)
        if ignored and not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
        problem = "the disk is full" if is_full(folder) else None
    except OSError as error:
        problem = error.strerror
    if problem:
        raise UsageError(f"cannot write to {folder}: {problem}; mend that, or pass {option}")


def case_folder_name(key: str) -> str:
    """For a case's files among the results: readable, and never the same for two cases."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", key.partition("::")[2]).strip("-")[:60]
    return f"{name}-{hashlib.sha256(key.encode('utf-8', 'replace')).hexdigest()[:8]}"


def trace_file(run_id: RunId) -> str:
    """Where a run's trace goes, relative to the results folder."""
    return f"runs/{case_folder_name(run_id.case)}/{run_id.label}.jsonl"
