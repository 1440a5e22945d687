"""Divides a skill's file at its headings."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from ...parsing.partfile import parse_part


class Section(NamedTuple):
    """A heading, and the text up to the next one of any level. Lines count from 0."""

    heading: str
    """Empty for the text before the first heading."""
    start: int
    end: int
    cut_from: int
    """A heading with subsections stays, so that they do not pass to the section before."""


class _Heading(NamedTuple):
    """A Markdown heading, and the lines that it takes."""

    text: str
    level: int
    start: int
    end: int


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def read_source(path: Path) -> str:
    """As Claude Code reads it, with its line ends kept."""
    return path.read_bytes().decode("utf-8-sig", "replace")


def body_start(text: str) -> int:
    """The first whole line after the frontmatter that has any text."""
    body = parse_part(Path(), text).body
    plain = text.replace("\r\n", "\n").rstrip()
    before = plain[: len(plain) - len(body)]
    starts_mid_line = bool(before.rpartition("\n")[2].strip())
    return before.count("\n") + starts_mid_line


def sections_of(text: str) -> list[Section]:
    """Those that have text of their own. A bare title above other headings is none."""
    lines = lines_of(text)
    first = body_start(text)
    opening = _Heading("", level=7, start=first, end=first)
    closing = _Heading("", level=0, start=len(lines), end=len(lines))
    headings = [opening, *_headings(lines, first)]
    sections = []
    for heading, following in zip(headings, [*headings[1:], closing], strict=True):
        if "".join(lines[heading.end : following.start]).strip():
            cut_from = heading.end if following.level > heading.level else heading.start
            sections.append(Section(heading.text, heading.start, following.start, cut_from))
    return sections


def _headings(lines: list[str], first: int) -> list[_Heading]:
    # With HTML on, a tag such as <steps> would hide the heading on the line below it.
    parser = MarkdownIt("commonmark", {"html": False})
    tokens = parser.parse("".join(lines[first:]).replace("\r", " "))
    headings = []
    for index, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            start, end = token.map
            text = " ".join(tokens[index + 1].content.split())
            headings.append(_Heading(text, int(token.tag[1:]), first + start, first + end))
    return headings
