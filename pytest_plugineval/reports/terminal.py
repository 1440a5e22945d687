"""The summary at the end of a pytest run, and the output of `plugineval compare`."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ..results.compare import Comparison
from ..results.document import Document
from . import changes, rows
from .overview import Note, overview, parts_table
from .rows import Row, TableRow
from .trigger_sections import trigger_views
from .wording import line

_MAX_ROWS = 30
_MAX_WARNINGS = 10
_MAX_MISSED = 20
_MAX_WIDTH = 120
_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "": ""}
# CI services take these as commands, and wrapping could move a model's text to a line's start.
_CI_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=(?:vso)?\[)", re.MULTILINE)

Line = tuple[int, Text, int]  # the indent of the first line, the text, the indent of later ones


def summary(document: Document, *, width: int, color: bool) -> str:
    """One result."""
    seen = overview(document, _MAX_WARNINGS)
    blocks: list[Iterable[Line]] = []
    for section, part, _ in seen.parts:
        # With several models the table that follows is the point, so only trouble is listed.
        shown = [row for row in rows.listed(part.rows) if not (section.model and row.is_plain)]
        if shown:
            blocks.append([*_title(section.title), *_cases(section.document, shown, width)])
        if section.plugin and part.verdict:
            blocks.append(note_lines([part.verdict]))
    if seen.parts:
        blocks.append(table_lines(*parts_table(document, seen.parts), "", width))
    else:
        blocks.append(_cases(document, rows.listed(seen.rows), width))
    for heading, view in trigger_views(document, _MAX_MISSED):
        lines = table_lines(view.headings, view.rows, "", width)
        blocks += [[*_title(heading), *lines], note_lines(view.notes)]
    verdict = [seen.verdict] if seen.verdict else []
    blocks += [
        note_lines([*verdict, *seen.findings]),
        note_lines(seen.warnings),
        note_lines([*seen.notices, *seen.gates, seen.outcome]),
    ]
    return render_blocks(blocks, width, color)


def _title(text: str) -> list[Line]:
    return [(0, Text(line(text), "bold underline"), 0)] if text else []


def _cases(document: Document, shown: Sequence[Row], width: int) -> Iterator[Line]:
    return table_lines(rows.headings(document), *rows.entries(document, shown, _MAX_ROWS), width)


def comparison(result: Comparison, *, width: int, color: bool) -> str:
    """Two results."""
    blocks = [
        note_lines(changes.sides(result)),
        table_lines(changes.HEADINGS, *changes.entries(result, _MAX_ROWS), width),
        note_lines(changes.conclusions(result)),
    ]
    return render_blocks(blocks, width, color)


def table_lines(
    headings: list[str], entries: Sequence[TableRow], rest: str, width: int
) -> Iterator[Line]:
    """Each reason goes under its row, where it has room at any width."""
    status, name, *columns = headings
    columns = [title if len(title) <= 14 else "…" + title[-13:] for title in columns]
    entries = [TableRow(status, "", name, columns, ""), *entries] if entries else []
    widths = [max(map(cell_len, c)) for c in zip(*(e.figures for e in entries), strict=True)]
    indent = max((len(entry.status) for entry in entries), default=0) + 2
    room = min(width, _MAX_WIDTH) - indent - sum(widths) - 2 * len(widths)
    room = max(4, min(room, max((cell_len(entry.name) for entry in entries), default=0)))
    for index, entry in enumerate(entries):
        cells = zip(entry.figures, widths, strict=True)
        figures = "".join(" " * (2 + size - cell_len(cell)) + cell for cell, size in cells)
        start = Text.assemble((entry.status.ljust(indent), _STYLES[entry.tone]), entry.name)
        gap = room - cell_len(entry.name)
        if gap >= 0:
            start.stylize("" if index else "bold")
            yield 0, start.append(" " * gap + figures, "" if index else "bold"), indent
        else:  # a name is never cut, since people search logs for it
            yield 0, start, indent
            yield indent + room, Text(figures), indent
        if entry.why:
            yield indent + 2, Text(entry.why, "dim"), indent + 2
    if rest:
        yield 0, Text(rest, "dim"), 2


def note_lines(notes: Iterable[Note]) -> Iterator[Line]:
    """Each note as a labelled paragraph."""
    for note in notes:
        label = note.label + ("." if ":" in note.label else ":")
        yield 0, Text.assemble((label, f"bold {_STYLES[note.tone]}"), " ", note.text), 2


def render_blocks(blocks: Iterable[Iterable[Line]], width: int, color: bool) -> str:
    """Wraps the lines to a width, with an empty line between blocks."""
    width = max(20, min(width, _MAX_WIDTH))
    output = io.StringIO()
    console = Console(
        file=output, width=width, color_system="standard" if color else None, no_color=not color
    )
    for block in filter(None, map(list, blocks)):
        if output.tell():
            console.line()
        for first, text, later in block:
            fits = first + text.cell_len <= width
            parts = [text] if fits else text.wrap(console, max(10, width - max(first, later)))
            for index, part in enumerate(parts):
                part.rstrip()
                console.print(Text(" " * (later if index else first)) + part, soft_wrap=True)
    return _CI_COMMAND.sub(r"\g<0> ", output.getvalue()).rstrip("\n")
