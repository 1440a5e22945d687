"""`--eval-case`, `--eval-tag` and `--eval-exclude`."""

import re
from collections.abc import Sequence

from ..text import expand_braces


class CaseFilter:
    """Says which cases were asked for, before they are validated."""

    def __init__(
        self, globs: Sequence[str], tags: Sequence[str], excluded: Sequence[str] = ()
    ) -> None:
        self._wanted = [_pattern(glob) for glob in globs]
        self._excluded = [_pattern(glob) for glob in expand_braces(excluded)]
        self._tags = set(tags)

    def selects(self, tags: Sequence[str], *names: str) -> bool:
        """Whether a case with these tags, known by any of these names, is wanted."""
        if self.excludes(*names):
            return False
        if self._tags and self._tags.isdisjoint(tags):
            return False
        return not self._wanted or _fits(self._wanted, names)

    def excludes(self, *names: str) -> bool:
        """Whether a case known by any of these names is left out, even if it does not load."""
        return _fits(self._excluded, names)


def _fits(patterns: Sequence[re.Pattern[str]], names: Sequence[str]) -> bool:
    return any(pattern.fullmatch(name) for pattern in patterns for name in names)


def _pattern(glob: str) -> re.Pattern[str]:
    """Braces are plain text here, as they are to `claude plugin eval`."""
    return re.compile(re.escape(glob).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
