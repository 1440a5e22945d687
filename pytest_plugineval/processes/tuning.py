"""Tunes this process for a large pass, and puts it back afterwards.

The process may be a user's test session, whose later tests must find it as it was.
"""

import contextlib
import gc
import importlib
import resource
import sys
import threading
from collections.abc import Iterator

OPEN_FILES = 8192
GC_THRESHOLD = 50_000


class _Tuning:
    """Counts its users, because two Runners may be open at once."""

    def __init__(self) -> None:
        self.users = 0
        self.undo = contextlib.ExitStack()
        self.lock = threading.Lock()


_tuning = _Tuning()


@contextlib.contextmanager
def tuned_process() -> Iterator[None]:
    """More open files and less garbage collection, for as long as anybody is inside."""
    with _tuning.lock:
        if not _tuning.users:
            _raise_file_limit()
            _collect_less_often()
        _tuning.users += 1
    try:
        yield
    finally:
        with _tuning.lock:
            _tuning.users -= 1
            if not _tuning.users:
                _tuning.undo.close()


def import_without_collecting(module: str) -> None:
    """For a library of thousands of classes, which the collector would walk again and again.

    That is a third of the time that the `anthropic` SDK takes to import, and a second of a pass.
    """
    if module in sys.modules:
        return
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        importlib.import_module(module)
        # Thawing is all or nothing, so a process that froze objects of its own is left alone.
        if _tuning.users and not gc.get_freeze_count():
            gc.freeze()
            _tuning.undo.callback(gc.unfreeze)
    finally:
        if was_enabled:
            gc.enable()


def _raise_file_limit() -> None:
    """Each run in flight holds sockets and pipes, and macOS allows only 256 by default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        _tuning.undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def _collect_less_often() -> None:
    """By default the collector takes an eighth of a large pass, walking results that stay."""
    young, *older = gc.get_threshold()
    gc.set_threshold(max(young, GC_THRESHOLD), *older)
    _tuning.undo.callback(gc.set_threshold, young, *older)
