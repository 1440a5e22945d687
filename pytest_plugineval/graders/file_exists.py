"""`file_exists`: a glob over the files that the run created."""

import re
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from ..text import one_line
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "."}
_TOKEN = re.compile(r"\*\*/|\*\*|\[[!^]?[^\]/]+\]|.", re.DOTALL)


@lru_cache(maxsize=1024)
def glob_regex(glob: str) -> re.Pattern[str]:
    """Not wcmatch: here `**` crosses folders anywhere, and a brace or class also fits itself."""
    tokens = _TOKEN.findall(re.sub(r"^(\./)+", "", glob))
    return re.compile(_translate(tokens), re.DOTALL)


def _translate(tokens: list[str]) -> str:
    parts = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        end = at
        group = _alternatives(tokens, at) if token == "{" else None
        if group:
            options, end = group
            literal = _wildcards_only("".join(tokens[at : end + 1]))
            parts.append(f"(?:{'|'.join(map(_translate, options))}|{literal})")
        elif len(token) > 2 and token.startswith("["):
            parts.append(f"(?:{_class(token[1:-1])}|{_wildcards_only(token)})")
        else:
            parts.append(_wildcards_only(token))
        at = end + 1
    return "".join(parts)


def _wildcards_only(glob: str) -> str:
    return "".join(_WILDCARDS.get(t) or re.escape(t) for t in re.findall(r"(?s)\*\*/|\*\*|.", glob))


def _class(inside: str) -> str:
    negated = inside[0] in "!^" and len(inside) > 1
    members = [
        f"{re.escape(low)}-{re.escape(high)}" if high and low <= high else re.escape(low + high)
        for low, high in re.findall(r"(?s)(.)(?:-(.))?", inside[negated:])
    ]
    opening = "[^/" if negated else "["
    return f"{opening}{''.join(members)}]"


def _alternatives(tokens: list[str], start: int) -> tuple[list[list[str]], int] | None:
    """The options of the brace group that opens at `start`, and where it closes."""
    options: list[list[str]] = [[]]
    depth = 0
    for at, token in enumerate(tokens[start + 1 :], start + 1):
        if token == "}" and not depth:
            return (options, at) if len(options) > 1 else None
        depth += (token == "{") - (token == "}")
        if token == "," and not depth:
            options.append([])
        else:
            options[-1].append(token)
    return None


class FileExists(BuiltInGrader):
    """Passes when the run created a file that fits a glob, or, if so asked, none."""

    type: Literal["file_exists"] = "file_exists"
    path: Annotated[str, Field(min_length=1, max_length=500)]
    exists: bool = True

    traits = GraderTraits(in_reference=True)

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        found = list(filter(glob_regex(self.path).fullmatch, run.files))
        saw = one_line(", ".join((found or run.files)[:20])) or "no new file"
        wanted = f"{'a' if self.exists else 'no'} new file {self.path}"
        return Verdict(bool(found) == self.exists, f"wanted {wanted}; saw {saw}")
