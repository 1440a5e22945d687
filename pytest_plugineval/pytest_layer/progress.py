"""Shows how far the suite is while pytest waits for a run."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from ..evaluation.progress import progress_text
from ..runner.runner import Progress
from . import compat

FIRST_PLAIN_SECONDS = 1
PLAIN_EVERY_SECONDS = 10

_SAVE = "\x1b7"
_RESTORE = "\x1b8"
_CLEAR = "\x1b[K"


class Display:
    """On a terminal, a status after pytest's own dots; elsewhere, a plain line now and then."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        self._next_line = time.monotonic() + FIRST_PLAIN_SECONDS

    def line(self, text: str) -> None:
        """Says one thing on a line of its own, unless pytest was asked to be very quiet."""
        if self._reporter and self._config.get_verbosity() >= -1:
            self._reporter.write_line(f"plugineval: {text}")
            self._reporter.flush()

    @contextlib.contextmanager
    def waiting(self) -> Iterator[Callable[[Progress], None]]:
        """Yields a function to call with the progress. Most waits end before it is ever called."""
        with contextlib.ExitStack() as stack:
            is_showing = False

            def show(progress: Progress) -> None:
                nonlocal is_showing
                if not self._reporter:
                    return
                if not is_showing:
                    is_showing = True
                    stack.enter_context(compat.capture_suspended(self._config))
                    if self._reporter.isatty:
                        stack.callback(compat.write_uncounted, self._config, _CLEAR)
                if self._reporter.isatty:
                    self._redraw(progress)
                else:
                    self._now_and_then(progress)

            yield show

    def _now_and_then(self, progress: Progress) -> None:
        if time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + PLAIN_EVERY_SECONDS
            self.line(progress_text(progress))

    def _redraw(self, progress: Progress) -> None:
        writer = self._config.get_terminal_writer()
        room = shutil.get_terminal_size().columns - 1
        text = f" [{progress_text(progress)}]"[:room]
        if writer.width_of_current_line + len(text) > room:
            writer.line()
        compat.write_uncounted(self._config, f"{_SAVE}{text}{_CLEAR}{_RESTORE}")
