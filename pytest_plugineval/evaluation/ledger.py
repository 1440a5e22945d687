"""Keeps the outcomes of a pass, and saves each run as it ends."""

import contextlib
import json
import threading
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from ..files import write_text
from ..results.document import DOCUMENT_NAME, RunResult, SavedRun
from ..runner.outcome import RunOutcome
from ..runs.agent_run import RunId

_MOST_EARLIER_FOLDERS = 20


class Ledger:
    """Any thread may add to it. `results` is where earlier passes wrote by default."""

    def __init__(self, folder: Path, results: Path | None = None) -> None:
        self.folder = folder
        self._results = results
        self.outcomes: dict[RunId, RunOutcome] = {}
        self.write_error: str | None = None
        self._lock = threading.Lock()

    def add(self, outcome: RunOutcome) -> None:
        """Raises OSError if the run cannot be saved. It is kept all the same."""
        with self._lock:
            earlier = self.outcomes.get(outcome.id)
            if earlier and earlier.result:
                return  # a worker that takes over from a crashed one may report it again
            self.outcomes[outcome.id] = outcome.without_bulk()
        if outcome.result and outcome.result.trace_file:
            self._save(outcome, outcome.result, self.folder / outcome.result.trace_file)

    def disregard(self, run_id: RunId) -> None:
        """Leaves a run out of the verdict. What it cost still counts."""
        if run_id in self.outcomes:
            changes = {"result": None, "partial_reason": None}
            self.outcomes[run_id] = self.outcomes[run_id].model_copy(update=changes)

    def by_case(self) -> dict[str, list[RunOutcome]]:
        """Every outcome, planned or added later, in the order of the runs' numbers."""
        grouped = defaultdict(list)
        for run_id in sorted(self.outcomes, key=lambda each: each.number):
            grouped[run_id.case].append(self.outcomes[run_id])
        return grouped

    def _save(self, outcome: RunOutcome, result: RunResult, path: Path) -> None:
        result.trace_path = str(path)
        saved = SavedRun(
            case=outcome.id.case.partition("::")[2],
            arm=outcome.id.arm,
            run=result,
            files=outcome.files,
            more_files=outcome.more_files,
        )
        try:
            if not (result.reused and self._link_earlier_trace(result, path)):
                write_text(path, outcome.trace + "\n")
            write_text(path.with_suffix(".json"), json.dumps(saved.model_dump()))
        except OSError as error:
            self.write_error = f"cannot write to {self.folder}: {error.strerror}"
            raise

    def _link_earlier_trace(self, result: RunResult, path: Path) -> bool:
        """Makes `path` a hard link to the trace that an earlier pass saved of this very run.

        That takes no room, and either folder can still be moved or deleted by itself.
        """
        for folder in self._earlier_folders:
            earlier = folder / str(result.trace_file)
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                saved = json.loads(earlier.with_suffix(".json").read_bytes())
                if saved["run"]["id"] != result.id or earlier.is_symlink():
                    continue
                if not (path.exists() and path.samefile(earlier)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.unlink(missing_ok=True)
                    path.hardlink_to(earlier)
                return True
        return False

    @cached_property
    def _earlier_folders(self) -> list[Path]:
        """The latest results folders beside this one and in the default place, newest first."""
        written = {}
        for parent in filter(None, {self.folder.parent, self._results}):
            with contextlib.suppress(OSError):
                for document in parent.glob(f"*/{DOCUMENT_NAME}"):
                    written[document.parent] = document.stat().st_mtime
        return sorted(written, key=written.__getitem__, reverse=True)[:_MOST_EARLIER_FOLDERS]
