"""Which variables hold credentials, so that none reaches a child process or a file."""

import re
from collections.abc import Mapping

_SECRET = re.compile(
    r"(ANTHROPIC|CLAUDE)_\w*(KEY|TOKEN|HEADERS|PASSPHRASE)|AWS_(SECRET_ACCESS_KEY|\w*TOKEN\w*|ACCESS_KEY_ID)"
)
# A placeholder such as "x" or "dummy" is no secret, and hiding it would mangle ordinary text.
_SHORTEST = 12


def secrets(environ: Mapping[str, str]) -> list[str]:
    """The values that must be kept out of every transcript and file."""
    values = [value.strip() for name, value in environ.items() if _SECRET.fullmatch(name)]
    return [value for value in values if len(value) >= _SHORTEST]


def without_credentials(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process."""
    return {name: value for name, value in environ.items() if not _SECRET.fullmatch(name)}
