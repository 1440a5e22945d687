"""Files for output that is too long to show."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .base import ToolContext

PREVIEW = 2000


@contextlib.contextmanager
def output_file(context: ToolContext) -> Iterator[tuple[Path, IO[str]]]:
    """A new file that the agent may read."""
    path = context.workspace.folders.tmp / f"output-{context.background.next_id()}.txt"
    path.parent.mkdir(exist_ok=True)  # a run that starts no process has none yet
    # Commands can write in this folder; "x" will not follow a link that one has put here.
    with path.open("x", encoding="utf-8", errors="replace") as file:
        yield path, file


def set_aside(context: ToolContext, output: str) -> str:
    """Saves the output, and returns what the model is shown in its place."""
    with output_file(context) as (path, file):
        file.write(output)
    return f"The output is long, so it is in {path}. It starts:\n{output[:PREVIEW]}"
