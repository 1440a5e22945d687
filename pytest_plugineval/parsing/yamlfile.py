"""YAML 1.2, keeping the line of every value and its text as typed.

PyYAML's own constructor is YAML 1.1, keeps the last of two equal keys and expands alias bombs, so
values are built here from its parser's events.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ..errors import FileError
from ..files import MIB, pasting_slip, read_text

MAX_DEPTH = 64
MAX_EXPANSION = 1_000_000  # values, plus one for every 20 characters, that aliases may add

_BOOLEANS = {w: w[0] in "tT" for w in ("true", "True", "TRUE", "false", "False", "FALSE")}
_NULLS = {"", "~", "null", "Null", "NULL"}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}|0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


class SourceLine(NamedTuple):
    """A line of a file that a user wrote."""

    path: Path
    line: int

    def error(self, problem: str) -> FileError:
        return FileError(self.path, self.line, problem)


class Map(dict[str, Any]):
    """A mapping. `typed` has the same keys, with every scalar as the text that was typed."""

    def __init__(self, place: SourceLine) -> None:
        self.place = place
        self.places: dict[str, SourceLine] = {}
        self.typed: dict[str, Any] = {}

    def put(self, key: str, value: Any, place: SourceLine) -> None:
        """Sets a key whose value was not typed in any other form."""
        self[key] = value
        self.typed[key] = value
        self.places[key] = place

    def take(self, other: "Map", key: str, new_key: str | None = None) -> None:
        """Copies a key from another mapping, with its line and its text."""
        self.put(new_key or key, other[key], other.places[key])
        self.typed[new_key or key] = other.typed[key]

    def without(self, *keys: str) -> "Map":
        rest = Map(self.place)
        for key in self:
            if key not in keys:
                rest.take(self, key)
        return rest


class _Node(NamedTuple):
    """A value, the same with its scalars as typed, and how large and deep it is once expanded."""

    value: Any
    typed: Any
    size: int = 1
    depth: int = 0


def parse_number(text: str) -> int | float | None:
    """The number that YAML 1.2 reads in this text, if any."""
    if _INTEGER.fullmatch(text):
        return int(text, 0 if text[1:2] in ("o", "x") else 10)
    if _FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else None


class _Builder:
    """Builds one document from the parser's events. With `repeats`, a key may be set twice."""

    def __init__(self, text: str, start: SourceLine, repeats: bool) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._start = start
        self._repeats = repeats
        self._anchors: dict[str, _Node] = {}
        self._expansion = 0

    def document(self) -> Any:
        found: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), 0).value
                if found and value is not None:
                    raise self._place(event).error("a second YAML document starts; remove this ---")
                found.append(value)
        return found[0] if found else None

    def _place(self, event: Any) -> SourceLine:
        return SourceLine(self._start.path, self._start.line + event.start_mark.line)

    def _node(self, event: Any, depth: int) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            node = self._alias(event)
        elif depth > MAX_DEPTH:
            node = _Node(None, None)
        elif isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event)
        elif isinstance(event, yaml.MappingStartEvent):
            node = self._mapping(event, depth)
        else:
            items = [self._node(each, depth + 1) for each in self._until(yaml.SequenceEndEvent)]
            node = _holding([n.value for n in items], [n.typed for n in items], items)
        if depth + node.depth > MAX_DEPTH:
            raise self._place(event).error(f"this is nested over {MAX_DEPTH} deep; flatten it")
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _until(self, end: type) -> Iterator[Any]:
        """The events before the next one of this kind."""
        for event in self._events:
            if isinstance(event, end):
                return
            yield event

    def _alias(self, event: Any) -> _Node:
        if event.anchor not in self._anchors:
            raise self._place(event).error(
                f"*{event.anchor} names no anchor; quote it if it is text"
            )
        self._expansion += self._anchors[event.anchor].size
        if self._expansion > MAX_EXPANSION:
            raise self._place(event).error("aliases expand this file too far; use fewer of them")
        return self._anchors[event.anchor]

    def _scalar(self, event: Any) -> _Node:
        text = event.value
        if event.tag and not event.tag.startswith("tag:yaml.org"):
            raise self._place(event).error(f"YAML reads {event.tag} as a tag; quote the value")
        if event.style or event.tag == "tag:yaml.org,2002:str":
            return _Node(text, text, 1 + len(text) // 20)
        if text in _NULLS:
            return _Node(None, None)
        value = _BOOLEANS.get(text, parse_number(text))
        return _Node(text if value is None else value, text, 1 + len(text) // 20)

    def _mapping(self, start: Any, depth: int) -> _Node:
        found = Map(self._place(start))
        children = []
        merged = []
        for event in self._until(yaml.MappingEndEvent):
            place = self._place(event)
            key = self._node(event, depth + 1).typed
            if not isinstance(key, str):
                raise place.error("this key is not text; quote a value that starts with { or [")
            if key in found and not self._repeats:
                raise place.error(f"`{key}` is also set on line {found.places[key].line}; keep one")
            child = self._node(next(self._events), depth + 1)
            children.append(child)
            if key == "<<" and not getattr(event, "style", None):
                merged += child.value if isinstance(child.value, list) else [child.value]
            else:
                found.put(key, child.value, place)
                found.typed[key] = child.typed
        for other in merged:
            if not isinstance(other, Map):
                raise found.place.error("`<<` merges mappings only; point it at one")
            for key in other:
                if key not in found:
                    found.take(other, key)
        return _holding(found, found.typed, children)


def _holding(value: Any, typed: Any, children: list[_Node]) -> _Node:
    depth = max((child.depth + 1 for child in children), default=0)
    return _Node(value, typed, 1 + sum(child.size for child in children), depth)


def parse_mapping(text: str, start: SourceLine, *, repeats: bool = False) -> Map:
    """The mapping in a text that begins at `start`. Raises FileError."""
    try:
        value = _Builder(text, start, repeats).document()
    except yaml.MarkedYAMLError as error:
        raise _explained(error, text, start) from None
    except yaml.reader.ReaderError as error:
        line = start.line + text.encode()[: error.position].count(b"\n")
        problem = "this holds a control character; remove it, or save the file as UTF-8"
        raise FileError(start.path, line, problem) from None
    if value is not None and not isinstance(value, Map):
        cure = pasting_slip(text, 1) or "put a space after each colon"
        raise start.error(f"this must be `key: value` lines; {cure}")
    return Map(start) if value is None else value


def _explained(error: yaml.MarkedYAMLError, text: str, start: SourceLine) -> FileError:
    unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
    mark = error.context_mark if unclosed else error.problem_mark
    line = mark.line if mark else 0
    slip = pasting_slip(text, line + 1)
    if slip:
        cure = slip
    elif "escape" in (error.problem or ""):
        cure = "use single quotes around a value with backslashes"
    elif "nesting" in (error.problem or ""):
        cure = f"it is nested over {MAX_DEPTH} deep, so flatten it"
    elif re.match(r" *\t", text.split("\n")[min(line, text.count("\n"))]):
        cure = "indent with spaces, not tabs"
    else:
        cure = "check indentation and brackets, and quote a value that holds `: ` or starts oddly"
    return FileError(start.path, start.line + line, f"invalid YAML ({error.problem}); {cure}")


def read_yaml(path: Path, limit: int = MIB) -> Map:
    """The mapping in a file. Raises FileError."""
    return parse_mapping(read_text(path, limit), SourceLine(path, 1))
