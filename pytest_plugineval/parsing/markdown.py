"""A suite's Markdown files, with their YAML frontmatter."""

import re
from pathlib import Path

import frontmatter
from frontmatter.default_handlers import BaseHandler

from ..files import read_text
from .yamlfile import Map, SourceLine, parse_mapping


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

    def split(self, text: str) -> tuple[str, str]:
        """Raises ValueError, which the library takes for a file with no frontmatter."""
        if not self.detect(text):
            raise ValueError
        try:
            return super().split(text)
        except ValueError:
            raise self.opening.error("frontmatter never closes; add a --- line") from None

    def load(self, fm: str) -> Map:
        start = self.opening._replace(line=self.opening.line + 1)
        self.front = parse_mapping(fm.removeprefix("\n"), start)
        return self.front


def read_markdown(path: Path) -> tuple[Map | None, str]:
    """The frontmatter, if there is any, and the trimmed body. Raises FileError."""
    text = read_text(path)
    handler = _LocatingHandler(path, text)
    _, body = frontmatter.parse(text, handler=handler)
    return handler.front, body
