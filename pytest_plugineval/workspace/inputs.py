"""Puts a task's single files into its workspace."""

import shutil
import stat
from collections.abc import Mapping
from pathlib import Path

from ..errors import SetupError


def place_files(files: Mapping[str, Path | str], work: Path) -> None:
    """Each is a file to copy, or its text. Raises SetupError."""
    for name, source in files.items():
        path = work / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, str):
                path.write_bytes(source.encode("utf-8", "replace"))
            else:
                shutil.copy(source, path)
                path.chmod(path.stat().st_mode | stat.S_IWUSR)
        except OSError as error:
            raise SetupError(f"the input {name} could not be copied: {error.strerror}") from None
