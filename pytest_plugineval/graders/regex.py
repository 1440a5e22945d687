"""`regex`: a JavaScript pattern over text."""

import re
from typing import ClassVar, Literal

from pydantic import ValidationInfo, field_validator

from ..processes.javascript import regex_error
from ..text import one_line, plural
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence, Target, label


def checked_pattern(pattern: str, flags: str = "") -> str:
    """The pattern, if it compiles. Raises ValueError with the cure."""
    problem = regex_error(pattern, flags)
    if problem:
        cure = "use `flags: i`" if "(?i)" in pattern else "escape special characters with \\"
        raise ValueError(f"this is not a JavaScript regex ({problem}); {cure}")
    return pattern


class Regex(BuiltInGrader):
    """Passes when a pattern is found, is not, or is found so many times."""

    type: Literal["regex"] = "regex"
    target: Target = "last_message"
    flags: str = ""
    pattern: str
    match: str = "contains"

    traits = GraderTraits(body_key="pattern", in_reference=True)
    _synonyms: ClassVar = {"focus": "target"}

    @field_validator("flags")
    @classmethod
    def _known_flags(cls, flags: str) -> str:
        if set(flags) - set("dgimsuvy") or regex_error("", flags):
            raise ValueError("give each of the letters dgimsuvy at most once, and not both u and v")
        return flags

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str, info: ValidationInfo) -> str:
        return checked_pattern(pattern, info.data.get("flags", ""))

    @field_validator("match")
    @classmethod
    def _known_mode(cls, match: str) -> str:
        if not re.fullmatch(r"contains|not_contains|count: ?[0-9]{1,9}", match):
            raise ValueError("give contains, not_contains or count:N")
        return match

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        text = run.text(self.target)
        count = self.match.partition(":")[2]
        (found,) = await services.javascript.search(
            self.pattern, self.flags, [text], count=bool(count)
        )
        what = f"/{one_line(self.pattern)}/{self.flags} in {label(self.target)}"
        if count:
            wanted = plural(int(count), "time")
            return Verdict(found.total == int(count), f"wanted {what} {wanted}; saw {found.total}")
        if self.match == "not_contains":
            saw = repr(found.first) if found.total else "none"
            return Verdict(not found.total, f"wanted no {what}; saw {saw}")
        saw = repr(found.first if found.total else one_line(text, 300))
        return Verdict(bool(found.total), f"wanted {what}; saw {saw}")
