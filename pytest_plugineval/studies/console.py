"""What a study prints while it works."""

import shutil
import sys
import time

from ..evaluation.progress import progress_text
from ..runner.runner import Progress
from ..text import printable

PLAIN_EVERY_SECONDS = 10
_CLEAR_LINE = "\r\x1b[K"


class Console:
    """Lines go to standard output. Progress goes to standard error, in place on a terminal."""

    def __init__(self) -> None:
        self._next_plain_line = time.monotonic() + PLAIN_EVERY_SECONDS
        self._has_status = False

    def say(self, text: str = "") -> None:
        self.clear()
        print(printable(text), flush=True)

    def show(self, progress: Progress, unit: str = "runs") -> None:
        text = progress_text(progress, unit)
        if sys.stderr.isatty():
            room = shutil.get_terminal_size().columns - 1
            print(_CLEAR_LINE + text[:room], end="", file=sys.stderr, flush=True)
            self._has_status = True
        elif time.monotonic() >= self._next_plain_line:
            self._next_plain_line = time.monotonic() + PLAIN_EVERY_SECONDS
            print(text, file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._has_status:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._has_status = False
