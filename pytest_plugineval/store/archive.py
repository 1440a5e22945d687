"""A run's home inside a zip. Files that its scaffold left are in a base, which runs share."""

import hashlib
import json
import os
import re
import shutil
import stat
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from ..files import MIB, walk
from ..text import REDACTED

LARGEST_REWRITTEN = 16 * MIB
_SHARED = "shared.json"

Move = Callable[[str], str]


class Start(NamedTuple):
    """What a run's home held before the agent began."""

    digest: str
    """The same for runs that began with the same files."""
    time_ns: int
    """A file that has not changed since then is one of them."""


def mover(then: Mapping[str, str], now: Mapping[str, str]) -> Move:
    """Turns the paths of the pass that made a run into those of the pass that reuses it."""
    moves = {path: now[name] for name, path in then.items() if name in now}
    pattern = re.compile("|".join(map(re.escape, sorted(moves, key=len, reverse=True))) or "(?!)")
    return lambda text: pattern.sub(lambda found: moves[found[0]], text)


def new_archive(file: IO[bytes]) -> zipfile.ZipFile:
    return zipfile.ZipFile(
        file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
    )


def pack_base(base: zipfile.ZipFile, home: Path, start: Start, secrets: Sequence[str]) -> None:
    """Adds the files that the agent left alone, each named by its content."""
    added = set()
    for _, entry in walk(home):
        if not _is_readable_file(entry) or entry.stat().st_ctime_ns > start.time_ns:
            continue
        name = _content_name(entry)
        if name not in added and not _holds_any(entry, secrets):
            added.add(name)
            base.write(entry, name)


def pack(
    archive: zipfile.ZipFile, home: Path, secrets: Sequence[str], base: zipfile.ZipFile | None
) -> None:
    """Adds a home's files, with credentials taken out. Those that `base` has are only listed."""
    links = {}
    shared = {}
    in_base = set(base.namelist()) if base else set()
    for name, entry in walk(home):
        member = f"home/{name.encode('utf-8', 'replace').decode()}"
        if entry.is_symlink():
            links[name] = os.readlink(entry)
        elif entry.is_dir():
            archive.write(entry, member)
        elif _is_readable_file(entry):
            content = _content_name(entry) if in_base else None
            if content in in_base:
                shared[name] = [content, entry.stat().st_mode, entry.stat().st_mtime]
            else:
                _pack_file(archive, entry, member, secrets)
    archive.writestr("links.json", json.dumps(links))
    if base:
        listing = {"base": Path(str(base.filename)).stem, "files": shared}
        archive.writestr(_SHARED, json.dumps(listing))


def base_of(archive: zipfile.ZipFile) -> str | None:
    """The digest of the base that an archive needs."""
    if _SHARED not in archive.namelist():
        return None
    digest = str(json.loads(archive.read(_SHARED))["base"])
    if not digest.isalnum():
        raise ValueError(digest)
    return digest


def unpack(archive: zipfile.ZipFile, into: Path, move: Move, base: zipfile.ZipFile | None) -> None:
    """Writes the home to `into`/home, with the paths in its text files and links moved."""
    home = into / "home"
    home.mkdir(parents=True)
    for member in archive.infolist():
        if not member.filename.startswith("home/"):
            continue
        path = Path(archive.extract(member, into))
        if not member.is_dir():
            modified = time.mktime((*member.date_time, 0, 0, -1))
            _restore(path, member.external_attr >> 16, modified, move)
    if base:
        for name, (content, mode, modified) in json.loads(archive.read(_SHARED))["files"].items():
            path = _place_in(home, name)
            with base.open(content) as source, path.open("wb") as file:
                shutil.copyfileobj(source, file)
            _restore(path, mode, modified, move)
    # Links come last, and never through another link, so nothing is written outside `into`.
    for name, destination in json.loads(archive.read("links.json")).items():
        _place_in(home, name).symlink_to(move(destination))


def _is_readable_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and os.access(entry, os.R_OK)


def _content_name(entry: os.DirEntry[str]) -> str:
    with open(entry, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _holds_any(entry: os.DirEntry[str], secrets: Sequence[str]) -> bool:
    if entry.stat().st_size > LARGEST_REWRITTEN:
        return False
    data = Path(entry).read_bytes()
    return any(secret.encode() in data for secret in secrets)


def _pack_file(
    archive: zipfile.ZipFile, entry: os.DirEntry[str], member: str, secrets: Sequence[str]
) -> None:
    info = zipfile.ZipInfo.from_file(entry, member, strict_timestamps=False)
    if info.file_size > LARGEST_REWRITTEN:
        archive.write(entry, member)
        return
    data = Path(entry).read_bytes()
    for secret in secrets:  # a scaffold may have copied an .env
        data = data.replace(secret.encode(), REDACTED.encode())
    archive.writestr(info, data, archive.compression, archive.compresslevel)


def _place_in(home: Path, name: str) -> Path:
    """Raises ValueError for a name that leads outside."""
    path = Path(os.path.normpath(home / name))
    if not path.is_relative_to(home) or os.path.realpath(path.parent) != str(path.parent):
        raise ValueError(name)
    return path


def _restore(path: Path, mode: int, modified: float, move: Move) -> None:
    if path.stat().st_size <= LARGEST_REWRITTEN:
        _move_paths_in(path, move)
    os.chmod(path, stat.S_IMODE(mode) & 0o777)
    os.utime(path, (modified, modified))


def _move_paths_in(path: Path, move: Move) -> None:
    data = path.read_bytes()
    if b"\0" in data:
        return
    text = data.decode("utf-8", "surrogateescape")
    moved_text = move(text)
    if moved_text != text:
        path.write_bytes(moved_text.encode("utf-8", "surrogateescape"))
