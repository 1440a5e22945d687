"""A JSON file that can say on which line a value stands."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import FileError
from ..files import read_json
from ..jsontext import parse_written

Keys = tuple[str | int, ...]
"""The way from the top of a document to one of its values."""

_FILLER = re.compile(r"[\s,:]*")


class Slip(NamedTuple):
    """A mistake in one value, with its cure."""

    keys: Keys
    problem: str


@dataclass(frozen=True)
class JsonFile:
    """A file's value, and its text."""

    path: Path
    value: Any
    text: str

    @classmethod
    def read(cls, path: Path) -> "JsonFile":
        """Bytes that are not UTF-8 become U+FFFD. Raises FileError."""
        try:
            text = path.read_text("utf-8-sig", "replace")
            return cls(path, parse_written(text), text)
        except (OSError, ValueError):
            return cls(path, read_json(path), "")  # which words the mistake

    def error(self, keys: Keys, problem: str) -> FileError:
        """At the line of the value, or of the nearest thing that holds it."""
        at = self._skip(0)
        for key in keys:
            at = dict(self._members(at)).get(key, at)
        return FileError(self.path, self.text.count("\n", 0, at) + 1, problem)

    def _members(self, start: int) -> Iterator[tuple[str | int, int]]:
        """The key and position of each value in the object or list at `start`."""
        opening = self.text[start : start + 1]
        if opening not in ("{", "["):
            return
        decoder = json.JSONDecoder()
        at = self._skip(start + 1)
        index = 0
        while self.text[at] not in "]}":
            key: str | int = index
            if opening == "{":
                key, at = decoder.raw_decode(self.text, at)
                at = self._skip(at)
            yield key, at
            at = self._skip(decoder.raw_decode(self.text, at)[1])
            index += 1

    def _skip(self, at: int) -> int:
        filler = _FILLER.match(self.text, at)
        return filler.end() if filler else at
