"""Tells a program that the sandbox stopped from one that would have failed anywhere.

The kernel does not report what a sandbox refused. So this goes by the program's own complaints, and
checks each path in them against the view and the real machine.
"""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..files import inside, real
from .view import TMP, View

_READ_ONLY = re.compile(r"(?i:read-only file ?system)|\bEROFS\b")
_COMPLAINT = re.compile(
    r"no such file|directory nonexistent|not found|does not exist|permission denied"
    r"|operation not permitted|can(not|'t) (open|find|connect|cd|access|create|load|stat)"
    r"|unable to (open|access|read|create)|device or resource busy|\b(ENOENT|EACCES|EPERM)\b",
    re.IGNORECASE,
)
# After one of these, a missing file would be missing outside too.
_READING = re.compile(
    r"^(cat|ls|grep|head|tail|jq|stat|find|sed|awk|wc|rm|du):|not found|does not exist|\bcd\b"
    r"|can(not|'t) (open|find|connect|access|load|stat)",
    re.IGNORECASE,
)
_CAUGHT = re.compile(r"\[Errno \d+\]|\bE[A-Z]{4,5}:")
_PATH_START = re.compile(r"""(?:^|(?<=[\s'"`\u2018=(<>])|(?<=://))/""")
_PATH_ENDS = (re.compile(r"""[:'"`\u2019\\]"""), re.compile(r"""[\s:'"`\u2019\\,;)]"""))
_LOOKED_AT = 20_000
_LONGEST_LINE = 1000
_SANDBOX_OWN = (Path("/proc"), Path("/dev"))


def denial(
    view: View, *, has_failed: bool, output: str, errors: str = "", given: str
) -> str | None:
    """The line in which a program complains of the sandbox, if there is one.

    `given` is its input. What it only repeats from there is the agent's doing.
    """
    printed = [line for line in _lines(output) if has_failed or _CAUGHT.search(line)]
    for line in (*_lines(errors), *printed):
        if _READ_ONLY.search(line) and not _READ_ONLY.search(given):
            return line
        if _COMPLAINT.search(line) or _READ_ONLY.search(line):
            paths = [path for path in _paths_in(line) if path not in given]
            may_write = not _READING.search(line)
            if any(_is_withheld(view, path, has_failed, may_write) for path in paths):
                return line
    return None


def withheld_path(view: View, command: str) -> str | None:
    """A path in a command's text that the sandbox withholds. For one that failed in silence."""
    return next((path for path in _paths_in(command) if _is_withheld(view, path, True, True)), None)


def _lines(text: str) -> list[str]:
    ends = text if len(text) < 2 * _LOOKED_AT else f"{text[:_LOOKED_AT]}\n{text[-_LOOKED_AT:]}"
    return [line[:_LONGEST_LINE] for line in ends.replace("\0", "").splitlines()]


def _paths_in(line: str) -> Iterator[str]:
    """Each both with and without the spaces that may belong to it."""
    for start in _PATH_START.finditer(line):
        for end in _PATH_ENDS:
            yield end.split(line[start.start() :], maxsplit=1)[0].rstrip(". ")


def _is_withheld(view: View, named: str, has_failed: bool, may_write: bool) -> bool:
    path = real(named)
    if view.mode_of(path) != "hide" or any(inside(path, own) for own in _SANDBOX_OWN):
        return False
    is_private = (
        view.private_tmp and inside(path, TMP) and not view.covers_in_tmp() & {*path.parents}
    )
    # What the host has under that name is likely left from the plugin's everyday use.
    if is_private and (not has_failed or TMP in (path, path.parent)):
        return False
    if "*" in path.name:  # a shell leaves a pattern as written when it finds nothing
        return any(view.mode_of(real(each)) == "hide" for each in glob.iglob(str(path)))
    if os.path.lexists(path):
        return path != path.parent
    return may_write and path.parent != Path("/") and os.path.isdir(path.parent)
