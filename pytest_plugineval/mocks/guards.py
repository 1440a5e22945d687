"""A mock's `expect`: what a call's input must look like."""

import re
from dataclasses import dataclass
from typing import Any

from ..parsing.yamlfile import Map
from ..processes.javascript import JavaScript, regex_error
from ..text import as_text, compact, one_line

MISSING = object()

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}
_REGEX = re.compile(r"/(.+)/([A-Za-z]*)", re.DOTALL)
_ESCAPES_AND_CLASSES = re.compile(r"\\[^1-9k]|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def lookup(value: Any, path: str) -> Any:
    """The value at a dotted path, or MISSING."""
    for step in path.split("."):
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif (
            isinstance(value, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(value)
        ):
            value = value[int(step)]
        else:
            return MISSING
    return value


def _scalar_text(value: Any) -> str:
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


@dataclass(frozen=True)
class Guard:
    """What the value at one dotted path of a call's input must be."""

    path: str
    wanted: Any

    async def violation(self, given: Any, javascript: JavaScript) -> str | None:
        value = lookup(given, self.path)
        if value is not MISSING and await self._accepts(value, javascript):
            return None
        seen = "missing" if value is MISSING else one_line(compact(value))
        return f"input.{self.path} must be {as_text(self.wanted)}, and was {seen}"

    async def _accepts(self, value: Any, javascript: JavaScript) -> bool:
        if isinstance(self.wanted, str) and self.wanted in _TYPES:
            return type(value) in _TYPES[self.wanted]
        if value is None or isinstance(value, list | dict):
            return False
        regex = _as_regex(self.wanted)
        if regex:
            (found,) = await javascript.search(regex[1], regex[2], [_scalar_text(value)])
            return bool(found.total)
        literals = self.wanted if isinstance(self.wanted, list) else [self.wanted]
        return _scalar_text(value) in map(_scalar_text, literals)


def parse_guards(expect: Map, prefix: str = "") -> list[Guard]:
    """A guard for each leaf of `expect`. Raises FileError."""
    guards = []
    for key, wanted in expect.items():
        if isinstance(wanted, Map):
            guards += parse_guards(wanted, f"{prefix}{key}.")
            continue
        problem = _problem(wanted)
        if problem:
            raise expect.places[key].error(f"`expect` for {prefix}{key}: {problem}")
        guards.append(Guard(prefix + key, wanted))
    return guards


def _problem(wanted: Any) -> str | None:
    literals = wanted if isinstance(wanted, list) else [wanted]
    if not literals or any(each is None or isinstance(each, list | dict) for each in literals):
        return "give a type, a value, a list of values or a /regex/"
    regex = _as_regex(wanted)
    if not regex:
        return None
    if set(regex[2]) - set("is"):
        return "this reads as a /regex/, whose only flags are i and s; put a literal in a list"
    bare = _ESCAPES_AND_CLASSES.sub("x", regex[1]).removeprefix("^").removesuffix("$")
    if re.search(r"[()|^$\\]", bare):
        return "a guard's regex takes no groups, alternation or inner anchors; use a list of values"
    return regex_error(regex[1], regex[2])


def _as_regex(wanted: Any) -> re.Match[str] | None:
    """The pattern and the flags of a value that is written as /regex/."""
    return _REGEX.fullmatch(wanted) if isinstance(wanted, str) else None
