"""JSON with the line of every value, for messages about files that users wrote."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..files import MIB, read_json, read_text
from .yamlfile import Map, SourceLine

LARGEST = 10 * MIB

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}\n]|[^\s\[\]{},:"]+', re.DOTALL)

_Token = tuple[str, SourceLine]


class Items(list[Any]):
    """A list. `places` has the line on which each item starts."""

    def __init__(self) -> None:
        self.places: list[SourceLine] = []

    def located(self) -> Iterator[tuple[Any, SourceLine]]:
        return zip(self, self.places, strict=True)


def read_located_json(path: Path) -> Any:
    """Objects come as `Map` and lists as `Items`. Raises FileError."""
    read_json(path, LARGEST)  # which explains any mistake, so that the rest can assume none
    tokens = _tokens(read_text(path, LARGEST), path)
    return _value(next(tokens), tokens)


def _tokens(text: str, path: Path) -> Iterator[_Token]:
    line = 1
    for found in _TOKEN.finditer(text):
        if found[0] == "\n":
            line += 1
        else:
            yield found[0], SourceLine(path, line)


def _value(first: _Token, rest: Iterator[_Token]) -> Any:
    text, place = first
    if text == "{":
        mapping = Map(place)
        for key, key_place in _until("}", rest):
            mapping.put(json.loads(key), _value(next(rest), rest), key_place)
        return mapping
    if text == "[":
        items = Items()
        for token in _until("]", rest):
            items.places.append(token[1])
            items.append(_value(token, rest))
        return items
    return json.loads(text)


def _until(closing: str, tokens: Iterator[_Token]) -> Iterator[_Token]:
    for token in tokens:
        if token[0] == closing:
            return
        yield token
