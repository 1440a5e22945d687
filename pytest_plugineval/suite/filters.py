"""`--eval-case`, `--eval-tag` and `--eval-exclude`."""

import re
from collections.abc import Sequence

# The innermost `{a,b}` of a glob that has been through `re.escape`.
_BRACES = re.compile(r"\\\{([^{},]*,[^{}]*)\\\}")


class CaseFilter:
    """Says which cases were asked for, before they are validated."""

    def __init__(
        self, globs: Sequence[str], tags: Sequence[str], excluded: Sequence[str] = ()
    ) -> None:
        self._wanted = [_pattern(glob) for glob in globs]
        self._excluded = [_pattern(glob) for glob in excluded]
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
    """Braces hold alternatives, and also fit a name that has those very braces."""
    literal = re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".")
    expanded = literal
    while _BRACES.search(expanded):
        expanded = _BRACES.sub(_alternatives, expanded)
    return re.compile(f"{expanded}|{literal}", re.DOTALL)


def _alternatives(group: re.Match[str]) -> str:
    options = re.split(r",(?:\\ )*", group[1])
    return f"(?:{'|'.join(options)})"
