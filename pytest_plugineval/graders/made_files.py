"""The files that a run created or changed, as checks and their judge see them."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from ..media import PDF, MediaError, image_block, media_type, pdf_block
from ..text import Json, compact, cut_middle, shortened
from ..transcript import text_block
from .evidence import Evidence, NoEvidence

MOST_SHOWN = 40
MOST_MEDIA = 4
MOST_PDF_PAGES = 5
TEXT_BUDGET = 90_000  # characters, which the files share

_NOT_THE_AGENTS_WORK = {".git", "node_modules", "__pycache__", ".venv", "venv"}


class ShownFiles(NamedTuple):
    """Content blocks for a judge, and each file's name with the digest of its bytes."""

    blocks: list[Json]
    digests: list[list[str]]


def made_files(run: Evidence) -> list[str]:
    """Their paths, the shallowest first."""
    names = [*run.files, *run.changed]
    own = [name for name in names if _NOT_THE_AGENTS_WORK.isdisjoint(name.split("/"))]
    return sorted(own, key=lambda name: (name.count("/"), name))


def made_texts(run: Evidence) -> dict[str, str]:
    """By path, the contents of those that are text."""
    contents = _contents(run, made_files(run))
    return {name: _decoded(data) for name, data in contents if _is_text(data)}


def shown_files(run: Evidence) -> ShownFiles:
    """Text is cut to fit, a few images and PDFs are attached, and the rest are only named."""
    names = made_files(run)
    contents = dict(_contents(run, names[:MOST_SHOWN]))
    room = _room_for_each([len(data) for data in contents.values() if _is_text(data)])
    blocks = []
    attached = 0
    for name, data in contents.items():
        opening = f"<file path={compact(name)}>"
        media = _media_block(data) if attached < MOST_MEDIA else None
        if media:
            attached += 1
            blocks += [text_block(opening), media, text_block("</file>")]
            continue
        if _is_text(data):
            shown = shortened(_decoded(data), room)
        else:
            shown = f"({len(data):,} bytes that are not text)"
        blocks.append(text_block(f"{opening}\n{shown}\n</file>"))
    unshown = [name for name in names if name not in contents]
    if unshown:
        listed = cut_middle("\n".join(unshown), 4000, 1000)
        blocks.append(text_block(f"<other_files>\n{listed}\n</other_files>"))
    digests = [[name, _digest(data, run)] for name, data in contents.items()]
    return ShownFiles(blocks, [*digests, unshown])


def _contents(run: Evidence, names: list[str]) -> Iterator[tuple[str, bytes]]:
    for name in names:
        try:
            yield name, run.file(name)
        except NoEvidence:  # too large, or a link that leads out
            continue


def _is_text(data: bytes) -> bool:
    return not media_type(data) and b"\0" not in data


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def _digest(data: bytes, run: Evidence) -> str:
    """The workspace's path is left out, since it differs in a replay."""
    return hashlib.sha256(data.replace(bytes(run.workspace), b"")).hexdigest()


def _room_for_each(sizes: list[int]) -> int:
    """The longest that a file may be. What short files leave goes to the long ones."""
    left = TEXT_BUDGET
    for index, size in enumerate(sorted(sizes)):
        share = left // (len(sizes) - index)
        if size > share:
            return share
        left -= size
    return TEXT_BUDGET


def _media_block(data: bytes) -> Json | None:
    kind = media_type(data)
    try:
        if kind == PDF:
            return pdf_block(data, f"1-{MOST_PDF_PAGES}")
        return image_block(data) if kind else None
    except MediaError:
        return None
