"""What the files of a saved conversation held when one of its turns began."""

import base64
import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..suite.formats.session_file import as_mapping, blocks_in
from ..text import Json
from ..transcript import blocks

_NUMBERED = re.compile(r"(?m)^ *(\d{1,7})[\t→](.*)$")


class Content(NamedTuple):
    """A file, as far as the conversation shows it."""

    data: str | bytes
    is_whole: bool = True


class _Use(NamedTuple):
    """One call's view of a file. None stands for one that is absent, or was not shown."""

    path: str
    before: Content | None
    after: Content | None
    changes: bool


def files_at(earlier: list[Json], turn: list[Json]) -> dict[str, Content]:
    """By path, the files that were read or written. What `turn` itself changed is undone."""
    files: dict[str, Content] = {}
    for use in _uses(earlier, files):
        if use.after:
            files[use.path] = use.after
    changed: set[str] = set()
    for use in _uses(turn, files):
        if use.before and use.path not in changed:
            files[use.path] = use.before
        if use.changes:
            changed.add(use.path)
    return files


def _uses(entries: list[Json], known: dict[str, Content]) -> Iterator[_Use]:
    calls: dict[str, Json] = {}
    for entry in entries:
        mention = as_mapping(entry.get("attachment"))
        if mention.get("type") == "file":  # written as @PATH in a prompt
            named = str(mention.get("filename"))
            content = _read(as_mapping(mention.get("content")), {}, {}, known.get(named))
            yield _Use(named, content, content, changes=False)
        for block in blocks_in(entry):
            if block.get("type") == "tool_use":
                calls[str(block.get("id"))] = block
            call = calls.get(str(block.get("tool_use_id")), {})
            given = as_mapping(call.get("input"))
            path = given.get("file_path")
            if block.get("is_error") or not isinstance(path, str):
                continue
            details = as_mapping(entry.get("toolUseResult"))
            if call.get("name") == "Read":
                content = _read(details, block, given, known.get(path))
                yield _Use(path, content, content, changes=False)
            elif call.get("name") in ("Write", "Edit", "MultiEdit"):
                original = details.get("originalFile")
                before = Content(original) if original and isinstance(original, str) else None
                yield _Use(path, before, _written(given, before or known.get(path)), changes=True)


def _read(details: Json, result: Json, given: Json, known: Content | None) -> Content | None:
    """From Claude Code's own record of the read, or else from what the model was shown."""
    file = as_mapping(details.get("file"))
    written = result.get("content")
    shown = blocks(written) if isinstance(written, str | list) else []
    for encoded in (file.get("base64"), *(as_mapping(b.get("source")).get("data") for b in shown)):
        if isinstance(encoded, str):
            with contextlib.suppress(ValueError):
                return Content(base64.b64decode(encoded))
    if isinstance(file.get("content"), str):
        is_whole = file.get("numLines") == file.get("totalLines")
        start = file.get("startLine")
        numbered = enumerate(file["content"].split("\n"), start if isinstance(start, int) else 1)
        return Content(file["content"]) if is_whole else _with_lines(known, dict(numbered))
    text = "\n".join(str(block.get("text", "")) for block in shown)
    lines = {int(number): line for number, line in _NUMBERED.findall(text)}
    if not lines:
        return None
    if given.get("offset") or given.get("limit"):
        return _with_lines(known, lines)
    return Content("\n".join(lines.values()))


def _with_lines(known: Content | None, lines: dict[int, str]) -> Content:
    """Lines that nobody read stay blank, so that the others keep their numbers."""
    earlier = known.data.split("\n") if known and isinstance(known.data, str) else []
    every = dict(enumerate(earlier, 1)) | lines
    text = "\n".join(every.get(number, "") for number in range(1, max(every) + 1))
    return Content(text, is_whole=bool(known and known.is_whole))


def _written(given: Json, before: Content | None) -> Content | None:
    if isinstance(given.get("content"), str):
        return Content(given["content"])
    text = before.data if before else ""
    if not isinstance(text, str):
        return None
    edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
    for edit in map(as_mapping, edits):
        old = str(edit.get("old_string", ""))
        text = text.replace(
            old, str(edit.get("new_string", "")), -1 if edit.get("replace_all") else 1
        )
    return Content(text, before.is_whole if before else True) if before or text else None
