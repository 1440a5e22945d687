"""Decides whether a run's `Bash(...)` grants allow a command."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ..files import real
from ..text import one_line
from .access import Access
from .read_only import only_reads
from .shell_syntax import Redirect, SimpleCommand, Unparsable, Word, deciding_part, parse

# Variables that change how a program reports, never which program runs.
_HARMLESS_ASSIGNMENT = re.compile(
    r"(NODE_ENV|CI|TZ|TERM|LANG|LANGUAGE|LC_[A-Z]+|NO_COLOR|FORCE_COLOR|COLORTERM|GOOS|GOARCH"
    r"|CGO_ENABLED|GO111MODULE|RUST_LOG|RUST_BACKTRACE|PYTHONUNBUFFERED|PYTHONDONTWRITEBYTECODE)"
    r"""=["']?[\w.,:=/+-]*["']?"""
)
# Each wrapper with its own arguments, up to the command that it runs.
_WRAPPER = re.compile(
    r"(timeout( (-[ks] ?\w+|-v|--[a-z-]+(=\w+)?))* \d[\d.]*[smhd]?|time( -p)?|nohup"
    r"|nice( -n ?-?\d+| -\d+)?|stdbuf( -[ioe] ?\w+)+)( --)? "
)
_STREAMS = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"}
_ONE_IS_AN_ANSWER = re.compile(
    r"([ef]?grep|rg|find|diff|test|\[|git( --no-pager| -C \S+)* (diff|grep))( |$)"
)
_MOST_FOLDERS = 16


def refusal(command: str, rules: Sequence[str | None], access: Access, cwd: Path) -> str | None:
    """What to tell the model, or None if the command may run. A rule of None allows everything."""
    patterns = [rule.strip() for rule in rules if rule is not None]
    if None in rules or "*" in patterns or command.strip() in patterns:
        return None
    try:
        steps = parse(command)
    except Unparsable:
        return "Nothing was run: the command could not be checked. Write it in a simpler form."
    folders = {cwd}  # every place where the shell may be by now; empty if that is not known
    for step in steps:
        if isinstance(step, Redirect):
            reason = _redirect_refusal(step, access, folders)
            if reason:
                return f"Nothing was run: {reason}"
        elif _is_allowed(step, patterns, access, folders):
            folders = _folders_after(step, folders)
        else:
            granted = ", ".join(f"Bash({pattern})" for pattern in patterns) or "nothing else"
            return (
                f"Nothing was run: `{one_line(_join(step.assignments, step.words))}` is not "
                f"permitted. This run allows commands that only read its own files, and {granted}."
            )
    return None


def any_part_fits(command: str, pattern: str) -> bool:
    """For a hook's `if`. A command that cannot be parsed fits, so that a guard still sees it."""
    try:
        parts = [step for step in parse(command) if isinstance(step, SimpleCommand)]
    except Unparsable:
        return True
    texts = [_join((), words) for part in parts for words in _unwrapped(part.words)]
    return any(_fits(text, pattern.strip()) for text in [command.strip(), *texts])


def exit_one_is_fine(command: str) -> bool:
    """Whether exit code 1 means "no match" or "they differ", and not failure."""
    try:
        part = deciding_part(command)
        if part is None:
            return False
    except Unparsable:
        return False
    *_, words = _unwrapped(part.words)
    return bool(_ONE_IS_AN_ANSWER.match(_join((), words)))


def _is_allowed(
    part: SimpleCommand, patterns: list[str], access: Access, folders: set[Path]
) -> bool:
    kept = [text for text in part.assignments if not _HARMLESS_ASSIGNMENT.fullmatch(text)]
    forms = list(_unwrapped(part.words))
    texts = [_join(part.assignments, part.words), *(_join(kept, words) for words in forms)]
    if any(_fits(text, pattern) for text in texts for pattern in patterns):
        return True
    return bool(folders) and not kept and all(only_reads(forms[-1], access, f) for f in folders)


def _fits(text: str, pattern: str) -> bool:
    if pattern.endswith((" *", ":*")):
        return _fits_whole(text, pattern[:-2]) or _fits_whole(text, f"{pattern[:-2]} *")
    return _fits_whole(text, pattern)


def _fits_whole(text: str, pattern: str) -> bool:
    return fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", pattern))


def _join(assignments: Sequence[str], words: Sequence[Word]) -> str:
    return " ".join([*assignments, *(word.text for word in words)])


def _unwrapped(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """The command as written, then without each wrapper in turn."""
    yield words
    while True:
        wrapper = _WRAPPER.match(_join((), words))
        if not wrapper:
            return
        words = words[wrapper[0].count(" ") :]
        yield words


def _folders_after(part: SimpleCommand, folders: set[Path]) -> set[Path]:
    *_, words = _unwrapped(part.words)
    if not words or words[0].value not in ("cd", "pushd", "popd"):
        return folders
    target = words[1].value if len(words) == 2 and not words[1].is_glob else None
    if target is None or target.startswith("-") or len(folders) > _MOST_FOLDERS:
        return set()
    reached = {real(folder / target) for folder in folders}
    return reached if part.leads and all(map(os.path.isdir, reached)) else reached | folders


def _redirect_refusal(redirect: Redirect, access: Access, folders: set[Path]) -> str | None:
    target = redirect.target
    if target.value in _STREAMS:
        return None
    if target.value is None or target.is_glob or not folders:
        return f"it is not certain which file `{one_line(target.text)}` is. Spell out its path."
    check = access.write_refusal if redirect.writes else access.read_refusal
    reasons = (check(folder / target.value) for folder in sorted(folders))
    reason = next(filter(None, reasons), None)
    return reason and f"the redirection to `{one_line(target.text)}` is not permitted. {reason}"
