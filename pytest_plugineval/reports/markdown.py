"""Summaries for a pull request or a CI job's page, in GitHub's Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ..results.compare import Comparison, plugin_names
from ..results.document import Document
from . import changes, rows
from .overview import Note, overview, parts_table
from .rows import TableRow
from .trigger_sections import trigger_views
from .wording import listing

_MAX_ROWS = 50
_MAX_WARNINGS = 20
_MAX_MISSED = 30
_MAX_TABLE = 30_000  # characters; a comment on a pull request holds 65,536
_MARKS = {"good": "✅ ", "bad": "❌ ", "warn": "⚠️ ", "": ""}
# A number, or letters alone: nothing that GitHub could take for markup, a link or a reference.
_PLAIN_WORD = re.compile(
    r"""[("']*(?![0-9a-fA-F]{7})
    (?:[+-]?\$?\d+(?:[,.:-]\d+)*%?|[^\W\d_]+(?:['-][^\W\d_]+)*|=)
    [)"',;:?]*\.?""",
    re.VERBOSE,
)


def summary(document: Document) -> str:
    """One result."""
    seen = overview(document, _MAX_WARNINGS)
    title = _prose(f"Plugin eval of {listing(plugin_names(document)) or 'a suite'}")
    parts = [
        f"## {title}",
        *(f"> {_note(notice)}" for notice in seen.notices),
        *map(_note, [seen.verdict, seen.outcome] if seen.verdict else [seen.outcome]),
        _list(seen.gates),
        _table(*parts_table(document, seen.parts), "") if seen.parts else "",
        _table(rows.headings(document), *rows.entries(document, rows.listed(seen.rows), _MAX_ROWS)),
        *_triggers(document),
        _list([*seen.findings, *seen.warnings]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def comparison(result: Comparison) -> str:
    """Two results."""
    parts = [
        "## Plugin eval: B against A",
        _list([*changes.sides(result), *changes.conclusions(result)]),
        _table(changes.HEADINGS, *changes.entries(result, _MAX_ROWS)),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _triggers(document: Document) -> Iterator[str]:
    for title, view in trigger_views(document, _MAX_MISSED):
        yield f"### Triggers of {_prose(title)}" if title else "### Triggers"
        yield _table(view.headings, view.rows, "")
        yield _list(view.notes)


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text or not text else f"`{text}`"


def _prose(text: str) -> str:
    """Puts every doubtful word in a code span: backslashes do not stop mentions and links."""
    words = []
    for word in text.split():
        core = word.rstrip(".,:;") or word
        if _PLAIN_WORD.fullmatch(word):
            words.append(word.replace("$", r"\$"))
        else:
            words.append(_code(core) + word[len(core) :])
    return " ".join(words)


def _note(note: Note) -> str:
    label = note.label + ("." if ":" in note.label else ":")
    return f"{_MARKS[note.tone]}**{label}** {_prose(note.text)}"


def _list(notes: Iterable[Note]) -> str:
    return "\n".join(f"- {_note(note)}" for note in notes)


def _table(headings: list[str], entries: Sequence[TableRow], rest: str) -> str:
    if not entries:
        return rest
    lines = [
        _cells([*map(_prose, headings), "notes"]),
        _cells([":--", ":--", *["--:"] * (len(headings) - 2), ":--"]),
    ]
    size = 0
    for index, entry in enumerate(entries):
        if size > _MAX_TABLE:
            rest = f"{len(entries) - index:,} more rows did not fit. {rest}"
            break
        figures = [figure.replace("$", r"\$") for figure in entry.figures]
        status = _MARKS[entry.tone] + entry.status
        lines.append(_cells([status, _code(entry.name), *figures, _prose(entry.why)]))
        size += len(lines[-1])
    return "\n".join([*lines, "", rest]).rstrip()


def _cells(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
