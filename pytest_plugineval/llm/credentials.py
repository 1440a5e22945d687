"""Which variables hold credentials, so that none reaches a child process or a file."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

_SECRET = re.compile(
    r"(ANTHROPIC|CLAUDE)_\w*(KEY|TOKEN|HEADERS|PASSPHRASE)|AWS_(SECRET_ACCESS_KEY|\w*TOKEN\w*|ACCESS_KEY_ID)"
)
# A placeholder such as "x" or "dummy" is no secret, and hiding it would mangle ordinary text.
_SHORTEST = 12


def secrets(environ: Mapping[str, str]) -> list[str]:
    """The values that must be kept out of every transcript and file."""
    values = [value.strip() for name, value in environ.items() if _SECRET.fullmatch(name)]
    return [value for value in values if len(value) >= _SHORTEST]


def env_files_with(values: Sequence[str], folders: Iterable[Path]) -> Iterator[Path]:
    """A plugin is often a repository's root, which is where people keep their key."""
    for path in (path for folder in folders for path in folder.glob(".env*")):
        if path.is_file() and os.access(path, os.R_OK):
            content = path.read_bytes()
            if any(os.fsencode(value) in content for value in values):
                yield path


def without_credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process."""
    return {name: value for name, value in environ.items() if not _SECRET.fullmatch(name)}
