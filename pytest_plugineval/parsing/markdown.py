"""Markdown files with YAML frontmatter."""

import json
import re
from pathlib import Path

import frontmatter
from frontmatter.default_handlers import BaseHandler

from ..errors import FileError
from ..files import MIB, read_text
from .yamlfile import Map, SourceLine, parse_mapping

_UNQUOTED_VALUE = re.compile(r"^([\w-]+: +)([^\s\"'|>].*)$", re.MULTILINE)


class _LocatingHandler(BaseHandler):
    """Reads one file's frontmatter as YAML 1.2, with the line of every key.

    The library copies what `load` returns into a plain dict, so the lines are kept in `front`.
    """

    FM_BOUNDARY = re.compile(r"^---[ \t]*$", re.MULTILINE)

    def __init__(self, path: Path, text: str) -> None:
        super().__init__()
        # The library strips the text first, which would shift the lines.
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        self.opening = SourceLine(path, 1 + blank_lines)
        self.front: Map | None = None
        self.body = text.strip()

    def split(self, text: str) -> tuple[str, str]:
        """Raises ValueError, which the library takes for a file with no frontmatter."""
        if not self.detect(text):
            raise ValueError
        try:
            head, body = super().split(text)
        except ValueError:
            raise self.opening.error("frontmatter never closes; add a --- line") from None
        self.body = body.strip()
        return head, body

    def load(self, fm: str) -> Map:
        self.front = self.parse(
            fm.removeprefix("\n"), self.opening._replace(line=self.opening.line + 1)
        )
        return self.front

    def parse(self, text: str, start: SourceLine) -> Map:
        return parse_mapping(text, start)


class _RepairingHandler(_LocatingHandler):
    """Lets a key repeat, and quotes values that YAML would not take as they are."""

    def parse(self, text: str, start: SourceLine) -> Map:
        try:
            return parse_mapping(text, start, repeats=True)
        except FileError:
            return parse_mapping(_UNQUOTED_VALUE.sub(_quote_if_invalid, text), start, repeats=True)


def read_markdown(path: Path) -> tuple[Map | None, str]:
    """The frontmatter, if there is any, and the trimmed body. Raises FileError."""
    text = read_text(path)
    handler = _LocatingHandler(path, text)
    _, body = frontmatter.parse(text, handler=handler)
    return handler.front, body


def read_loose_markdown(path: Path) -> tuple[Map, str, FileError | None]:
    """As Claude Code reads a plugin's files: frontmatter that is beyond repair counts as empty."""
    text = read_text(path, 10 * MIB)
    handler = _RepairingHandler(path, text)
    problem = None
    try:
        frontmatter.parse(text, handler=handler)
    except FileError as error:
        problem = error
    return handler.front or Map(SourceLine(path, 1)), handler.body, problem


def _quote_if_invalid(line: re.Match[str]) -> str:
    try:
        parse_mapping(line[0], SourceLine(Path(), 1))
    except FileError:
        return line[1] + json.dumps(line[2].strip(), ensure_ascii=False)
    return line[0]
