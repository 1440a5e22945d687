"""Reads the files that users write, and writes ours whole or not at all."""

import contextlib
import errno
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from .errors import FileError
from .jsontext import OddJson, parse_written

MIB = 1024 * 1024
LEAST_FREE = 5 * MIB

_MACHINE_TROUBLE = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EIO)


def read_text(path: Path, limit: int = MIB) -> str:
    """UTF-8, with or without a byte-order mark, with any line ends."""
    try:
        if not path.is_file():
            raise FileError(path, 1, "there is no such file; create it or correct the path")
        if path.stat().st_size > limit:
            raise FileError(
                path, 1, f"the file is over the limit of {limit // MIB} MiB; shorten it"
            )
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(path, line, "this is not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise FileError(path, 1, f"cannot be read ({error.strerror})") from None


def pasting_slip(text: str, line: int) -> str | None:
    """The cure for what a chat, a web page or a word processor left at or above a bad line."""
    near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    if re.search(r"(?m)^```", near):
        return "remove the ``` lines around it"
    if "\xa0" in near:
        return "replace the no-break spaces here with plain ones"
    if re.search(r"(?m)(^|[:,\[{])\s*[\u201c\u2018]", near):
        return "replace the curly quotes with straight ones"
    return None


def read_json(path: Path, limit: int = 10 * MIB) -> Any:
    """Raises FileError, with the cure for the usual slips."""
    try:
        return parse_written(read_text(path, limit))
    except json.JSONDecodeError as error:
        cure = pasting_slip(error.doc, error.lineno) or "check quotes, commas and brackets"
        before = error.doc[: error.pos].rstrip()
        after = error.doc[error.pos :]
        if not error.doc.strip():
            cure = "the file is empty, so fill it in or delete it"
        elif after.startswith(("//", "/*", "#")):
            cure = "JSON has no comments, so remove this one"
        elif before.endswith(",") and after.startswith(("}", "]")):
            cure = "remove the comma before the closing bracket"
        raise FileError(
            path, error.lineno, f"this is not valid JSON ({error.msg}); {cure}"
        ) from None
    except OddJson as error:
        raise FileError(path, error.line, str(error)) from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str) -> None:
    """Writes a whole file, or leaves the old one as it was."""
    with replacing(path) as file:
        file.write(text.encode("utf-8", "replace"))


def is_full(folder: Path) -> bool:
    """Whether a folder's disk has too little room left to rely on."""
    return shutil.disk_usage(folder).free < LEAST_FREE


def walk(
    root: Path | str, enter: Callable[[os.DirEntry[str]], bool] = lambda _: True
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every entry under `root` with its relative path. Links are listed, never followed."""
    pending = [(os.fspath(root), "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except OSError as error:
            if error.errno in _MACHINE_TROUBLE:  # passing over it would give a false listing
                raise
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if not enter(entry):
                    continue
                pending.append((entry.path, f"{prefix}{entry.name}/"))
            yield prefix + entry.name, entry


def real(path: Path | str) -> Path:
    """Resolves links and `..`. Unlike `Path.resolve`, a link loop raises nothing."""
    return Path(os.path.realpath(path))


def inside(path: Path, folder: Path) -> bool:
    """For resolved paths; many times quicker than `Path.is_relative_to`."""
    return f"{path}/".startswith(f"{folder}/".replace("//", "/"))


def image_type(data: bytes) -> str | None:
    """The media type of an image that the API accepts, going by content alone."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return None
