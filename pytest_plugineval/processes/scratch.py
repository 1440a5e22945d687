"""Temporary folders that a later pass can tell from those of a process that is still alive."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from ..files import real

PREFIX = "plugineval-"
_LOCK = ".in-use"


def claim(folder: Path) -> IO[bytes]:
    """Marks a temporary folder as in use until the returned file is closed, or this process dies.

    If the folder is still there after that, a later pass removes it.
    """
    # Locked before it gets its name, so that nobody sees it unlocked.
    unnamed = folder / f"{_LOCK}.new"
    lock = unnamed.open("wb")
    with contextlib.suppress(OSError):  # where files cannot be locked, nothing is cleared
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        unnamed.rename(folder / _LOCK)
    return lock


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A claimed temporary folder, which is removed at the end."""
    with tempfile.TemporaryDirectory(prefix=PREFIX) as folder, claim(Path(folder)):
        yield real(folder)


def abandoned_folders() -> Iterator[Path]:
    """This user's claimed folders whose process has died."""
    for folder in real(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with contextlib.suppress(OSError):
            if folder.is_symlink() or folder.stat().st_uid != os.getuid():
                continue
            with (folder / _LOCK).open("r+b") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield folder
