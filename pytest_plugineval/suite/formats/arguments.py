"""Fills an example's `{{input.field}}` into prompts and graders. A value is always plain text."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...errors import FileError
from ...files import read_json
from ...mocks.guards import MISSING, lookup
from ...mocks.template import INPUT
from ...parsing.yamlfile import Map
from ...text import as_text, compact

Quote = Callable[[str, str], str]
"""Given a value and the template's text before it, the value as it must be written there."""

_PLACEHOLDER = re.compile(INPUT)
_SHELL_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*"|(?<!\S)#[^\n]*|(['"])""", re.DOTALL)


def has_placeholder(value: Any) -> bool:
    """Whether any text in a value has one."""
    if isinstance(value, dict | list):
        return any(map(has_placeholder, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_PLACEHOLDER.search(value))


def _as_it_is(value: str, before: str) -> str:
    return value


def _in_regex(value: str, before: str) -> str:
    """With the `u` flag, JavaScript refuses an escape that is not needed."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", value)


def _in_regex_over_json(value: str, before: str) -> str:
    return _in_regex(compact(value)[1:-1], before)


def _in_glob(value: str, before: str) -> str:
    return re.sub(r"[*?]", r"[\g<0>]", value)


def _in_javascript_string(value: str, before: str) -> str:
    return re.sub(r"['`$]", r"\\\g<0>", json.dumps(value)[1:-1])


def _in_shell(value: str, before: str) -> str:
    """One word, whether or not the author put the placeholder in quotes."""
    still_open = next((found[1] for found in _SHELL_QUOTED.finditer(before) if found[1]), None)
    if still_open:
        return f"{still_open}{shlex.quote(value)}{still_open}"
    return shlex.quote(value)


_QUOTES: dict[tuple[str, str], Quote] = {
    ("regex", "pattern"): _in_regex,
    ("tool_used", "input_match"): _in_regex_over_json,
    ("tool_order", "input_match"): _in_regex_over_json,
    ("file_exists", "path"): _in_glob,
    ("command", "run"): _in_shell,
    ("custom-script", "function"): _in_javascript_string,
}


class Arguments:
    """One example's arguments.json. Raises FileError."""

    def __init__(self, example: Path) -> None:
        self.path = Path(f"{example}/input/arguments.json")
        self._values = read_json(self.path)

    def fill(self, text: str, user: str = "the prompt", quote: Quote = _as_it_is) -> str:
        def value(found: re.Match[str]) -> str:
            given = lookup(self._values, found[1])
            if given is MISSING:
                raise FileError(self.path, 1, f"{user} uses {found[0]}; add the field `{found[1]}`")
            return quote(as_text(given), text[: found.start()])

        filled = _PLACEHOLDER.sub(value, text)
        if text and not filled:
            raise FileError(self.path, 1, f"these arguments leave {user} blank; fill them in")
        return filled

    def fill_grader(self, data: Map) -> Map:
        """A copy of a grader's keys. Its name stays, so that examples can be compared."""
        kind = str(data.get("type"))
        user = f"the grader `{data.get('name')}`"

        def filled(value: Any, key: str) -> Any:
            if isinstance(value, str) and key != "name":
                return self.fill(value, user, _QUOTES.get((kind, key), _as_it_is))
            if isinstance(value, list):
                return [filled(item, key) for item in value]
            if not isinstance(value, Map):
                return value
            copy = value.without()
            for inner in value:
                if has_placeholder(value[inner]):
                    copy[inner] = filled(value[inner], inner)
                    copy.typed[inner] = filled(value.typed[inner], inner)
            return copy

        result: Map = filled(data, "")
        return result
