"""What a run's Python graders printed, and what it takes to call one again in a debugger."""

import os
from dataclasses import dataclass, field
from typing import IO, Any

from ..results.document import Part
from ..text import Json

KEPT_BYTES = 50_000  # of each end of a stream


class PythonCall(Part):
    """One call of a Python grader."""

    grader: str
    stdout: str = ""
    stderr: str = ""
    job: dict[str, Any] | None = None
    """What the grader was given, if it is to be debugged."""


@dataclass
class PythonCalls:
    """The calls of one run's Python graders that left something to show."""

    debugs_failures: bool = False
    """Whether a grader that raised is to be debugged. One that met a breakpoint always is."""
    made: list[PythonCall] = field(default_factory=list)

    def add(self, grader: str, job: Json, answer: Json, out: IO[bytes], err: IO[bytes]) -> None:
        """Notes a call. `answer` is the worker's, and is empty if it gave none."""
        call = PythonCall(grader=grader, stdout=_both_ends(out), stderr=_both_ends(err))
        if answer.get("met_breakpoint") or (self.debugs_failures and answer.get("raised")):
            call.job = job
        if call.stdout or call.stderr or call.job:
            self.made.append(call)

    @property
    def need_workspace(self) -> bool:
        """Whether the workspace must outlast the run, for a debugger's sake."""
        return any(call.job for call in self.made)


def _both_ends(stream: IO[bytes]) -> str:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if size <= 2 * KEPT_BYTES:
        return stream.read(size).decode("utf-8", "replace")
    start = stream.read(KEPT_BYTES)
    stream.seek(size - KEPT_BYTES)
    gap = f"\n[{size - 2 * KEPT_BYTES:,} bytes left out]\n".encode()
    return (start + gap + stream.read(KEPT_BYTES)).decode("utf-8", "replace")
