"""Reads a skill, command or agent as Claude Code does, which is not as a suite's files are read.

Its frontmatter starts on the first line and ends at the next `---`, wherever that stands. If it is
no valid YAML, troublesome values are quoted for a second try; then it counts as empty.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ..errors import FileError
from ..files import MIB
from .yamlfile import Map, SourceLine, parse_mapping

_BLOCK = re.compile(r"---\s*\n(.*?)---\s*", re.DOTALL)
_ENTRY = re.compile(r"^([A-Za-z_-]+):[ \t]+(.+)$", re.MULTILINE)
_TROUBLESOME = re.compile(r"[{}\[\]*&#!|>%@`]|: ")
# In a file with CRLF, one such value stops the second try.
_AMBIGUOUS = re.compile(r"""\s#|^["'|>!]|^[&*]\S|^\{.*\}$|^\[.*[^\]]$""")
_SHOWN_KEYS = ("description", "when_to_use")
# Claude Code's parser takes these and libyaml does not.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_TEMPLATE = re.compile(r"^([\w-]+: +)\{\{[\w .-]*\}\} *$", re.MULTILINE)


@dataclass
class PartFile:
    """One Markdown file of a plugin."""

    path: Path
    front: Map
    body: str
    slips: list[FileError] = field(default_factory=list)
    """Where Claude Code reads something else than the author meant."""


def read_part(path: Path) -> PartFile:
    """Raises FileError for a file that Claude Code leaves out."""
    try:
        if path.stat().st_size > MIB:
            raise FileError(path, 1, "it is over 1 MiB; move the bulk into files beside it")
        return parse_part(path, path.read_bytes().decode("utf-8-sig", "replace"))
    except OSError as error:
        raise FileError(path, 1, f"it cannot be read ({error.strerror})") from None


def parse_part(path: Path, text: str) -> PartFile:
    """`path` is the file that the text stands in."""
    has_crlf = text.partition("\n")[0].endswith("\r")
    text = text.replace("\r\n", "\n")
    top = SourceLine(path, 1)
    block = _BLOCK.match(text)
    if not block:
        cure = _why_missed(text)
        slips = [top.error(f"Claude Code sees no frontmatter here; {cure}")] if cure else []
        return PartFile(path, Map(top), text.strip(), slips)
    part = PartFile(path, Map(top), text[block.end() :].strip())
    start = SourceLine(path, 1 + text.count("\n", 0, block.start(1)))
    written = _UNPRINTABLE.sub(" ", block[1])
    if written.rpartition("\n")[2]:
        end = start._replace(line=start.line + written.count("\n"))
        part.slips.append(end.error("the frontmatter is cut short at this `---`; remove it"))
    try:
        part.front = _parse(written, start)
        part.slips += _cut_by_comments(part.front, written, start)
    except FileError as error:
        try:
            part.front = _parse(_repaired(written, has_crlf=has_crlf), start)
        except FileError:
            problem = f"Claude Code ignores this whole frontmatter: {error.problem}"
            part.slips.append(FileError(path, error.line, problem))
    return part


def _why_missed(text: str) -> str | None:
    """The cure for frontmatter that was meant and is not seen."""
    if "\0" in text[:10]:
        return "save the file as UTF-8"
    if text.startswith("---\r"):
        return "save the file with LF or CRLF line ends"
    if re.match(r"---\s*\n", text):
        return "close it with a --- line"
    if re.search(r"(?m)^\s*[-\u2013\u2014]+\w*\s*\n\s*(name|description):", text[:1000]):
        return "make `---` the very first line, with nothing before or after it"
    return None


def _parse(text: str, start: SourceLine) -> Map:
    lines = [line if line.strip(" \t") else "" for line in _TEMPLATE.sub(r"\1{}", text).split("\n")]
    try:
        tokens: list[Any] = list(yaml.scan("\n".join(lines), yaml.CSafeLoader))
    except yaml.YAMLError:
        tokens = []  # `parse_mapping` words the mistake
    open_brackets = 0
    for token in tokens:
        first = token.start_mark
        last = token.end_mark
        if isinstance(token, yaml.FlowSequenceEndToken | yaml.FlowMappingEndToken):
            open_brackets -= 1
        elif isinstance(token, yaml.FlowSequenceStartToken | yaml.FlowMappingStartToken):
            open_brackets += 1
        elif isinstance(token, yaml.TagToken):  # Claude Code passes over it
            line = lines[first.line]
            lines[first.line] = line[: first.column].ljust(last.column) + line[last.column :]
        elif isinstance(token, yaml.ScalarToken):
            # libyaml lets a value in quotes or brackets go on at the margin, which YAML forbids.
            later = lines[first.line + 1 : last.line + 1] if token.style in ("'", '"') else []
            in_a_value = open_brackets and not text.lstrip().startswith("{")
            if any(line[:1].strip() for line in later) or (in_a_value and not first.column):
                place = start._replace(line=start.line + last.line)
                raise place.error("a value goes on here without indentation; indent this line")
    return parse_mapping("\n".join(lines), start, repeats=True)


def _repaired(text: str, *, has_crlf: bool) -> str:
    troublesome = (value for _, value in _ENTRY.findall(text) if _is_troublesome(value))
    if has_crlf and any(map(_AMBIGUOUS.search, troublesome)):
        return text
    quoted = _ENTRY.sub(_quoted, text)
    return re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), quoted)


def _quoted(entry: re.Match[str]) -> str:
    """This also quotes the `|` or `>` of a block, which then breaks."""
    key, value = entry.groups()
    return f"{key}: {json.dumps(value, ensure_ascii=False)}" if _is_troublesome(value) else entry[0]


def _is_troublesome(value: str) -> bool:
    is_quoted = value[0] == value[-1] and value[0] in "'\""
    return bool(_TROUBLESOME.search(value)) and not is_quoted and not _is_list(value)


def _is_list(value: str) -> bool:
    if not (value.startswith("[") and value.endswith("]")):
        return False
    try:
        return isinstance(_parse(f"key: {value}", SourceLine(Path(), 1))["key"], list)
    except FileError:
        return False


def _cut_by_comments(front: Map, text: str, start: SourceLine) -> list[FileError]:
    lines = text.split("\n")
    slips = []
    for key in _SHOWN_KEYS:
        place = front.places.get(key)
        if place and re.match(r"\s*\w+:\s+[^\s'\"|>].*\s#", lines[place.line - start.line]):
            slips.append(place.error(f"`{key}` is cut short at ` #`; put the value in quotes"))
    return slips
