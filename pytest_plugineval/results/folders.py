"""Finds the results that earlier passes left."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from ..files import real
from ..layout import eval_folder, nearest_plugin, plugins_below
from .document import DOCUMENT_NAME

_MARKETPLACE_DEPTH = 3
_TOP_BYTES = 500
_STARTED_AT = re.compile(rb'"startedAt":\s*"([0-9TZ:.+-]+)"')


def documents_in(places: Iterable[Path]) -> list[Path]:
    """Each place is a document, a pass's folder, a folder of either, a plugin or a marketplace."""
    found = (document for place in places for document in _documents_in(place))
    return list({real(document): document for document in found}.values())


def oldest_first(documents: Iterable[Path]) -> list[Path]:
    """By when each pass started. A checkout or a cache does not keep the times of files."""
    return sorted(documents, key=lambda path: (_started_at(path), path))


def _started_at(document: Path) -> str:
    """From the top of the file, so that a long history need not be parsed."""
    try:
        with document.open("rb") as file:
            found = _STARTED_AT.search(file.read(_TOP_BYTES))
        if found:
            return found[1].decode()
        return datetime.fromtimestamp(document.stat().st_mtime, UTC).isoformat()
    except OSError:
        return ""


def _documents_in(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    if (place / DOCUMENT_NAME).is_file():
        return [place / DOCUMENT_NAME]
    direct = sorted(place.glob(f"*/{DOCUMENT_NAME}"))
    plugins = plugins_below(place, _MARKETPLACE_DEPTH)
    if direct and not plugins:
        return direct
    around = nearest_plugin(real(place), Path("/"))
    roots = [place, *plugins, *filter(None, [around])]
    folders = [place / "results", *(eval_folder(root) / "results" for root in roots)]
    below = [each for folder in folders for each in sorted(folder.glob(f"*/{DOCUMENT_NAME}"))]
    if direct or below or plugins:
        return direct + below
    return sorted(place.glob("*.json"))  # as --eval-json writes them
