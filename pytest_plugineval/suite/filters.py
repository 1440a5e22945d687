"""`--eval-case` and `--eval-tag`."""

import re
from collections.abc import Sequence


class CaseFilter:
    """Says which cases were asked for, before they are validated."""

    def __init__(self, globs: Sequence[str], tags: Sequence[str]) -> None:
        self._patterns = [_pattern(glob) for glob in globs]
        self._tags = set(tags)

    def selects(self, tags: Sequence[str], *names: str) -> bool:
        """Whether a case with these tags, known by any of these names, is wanted."""
        if self._tags and self._tags.isdisjoint(tags):
            return False
        if not self._patterns:
            return True
        return any(pattern.fullmatch(name) for pattern in self._patterns for name in names)


def _pattern(glob: str) -> re.Pattern[str]:
    return re.compile(re.escape(glob).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
