"""A run's home inside a zip."""

import json
import os
import re
import stat
import time
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..files import MIB, walk
from ..text import REDACTED

LARGEST_REWRITTEN = 16 * MIB

Move = Callable[[str], str]


def mover(then: Mapping[str, str], now: Mapping[str, str]) -> Move:
    """Turns the paths of the pass that made a run into those of the pass that reuses it."""
    moves = {path: now[name] for name, path in then.items() if name in now}
    pattern = re.compile("|".join(map(re.escape, sorted(moves, key=len, reverse=True))) or "(?!)")
    return lambda text: pattern.sub(lambda found: moves[found[0]], text)


def pack(archive: zipfile.ZipFile, home: Path, secrets: Sequence[str]) -> None:
    """Adds a home's files to the archive, with credentials taken out."""
    links = {}
    for name, entry in walk(home):
        member = f"home/{name.encode('utf-8', 'replace').decode()}"
        if entry.is_symlink():
            links[name] = os.readlink(entry)
        elif entry.is_dir():
            archive.write(entry, member)
        elif entry.is_file() and os.access(entry, os.R_OK):
            info = zipfile.ZipInfo.from_file(entry, member, strict_timestamps=False)
            if info.file_size > LARGEST_REWRITTEN:
                archive.write(entry, member)
                continue
            with open(entry, "rb") as file:
                data = file.read()
            for secret in secrets:  # a scaffold may have copied an .env
                data = data.replace(secret.encode(), REDACTED.encode())
            archive.writestr(info, data, archive.compression, archive.compresslevel)
    archive.writestr("links.json", json.dumps(links))


def unpack(archive: zipfile.ZipFile, into: Path, move: Move) -> None:
    """Writes the home to `into`/home, with the paths in its text files and links moved."""
    home = into / "home"
    home.mkdir(parents=True)
    for member in archive.infolist():
        if not member.filename.startswith("home/"):
            continue
        path = Path(archive.extract(member, into))
        if member.is_dir():
            continue
        if member.file_size <= LARGEST_REWRITTEN:
            _move_paths_in(path, move)
        os.chmod(path, stat.S_IMODE(member.external_attr >> 16) & 0o777)
        os.utime(path, (time.mktime((*member.date_time, 0, 0, -1)),) * 2)
    # Links come last, and never through another link, so nothing is written outside `into`.
    for name, destination in json.loads(archive.read("links.json")).items():
        link = Path(os.path.normpath(home / name))
        if not link.is_relative_to(home) or os.path.realpath(link.parent) != str(link.parent):
            raise ValueError(name)
        link.symlink_to(move(destination))


def _move_paths_in(path: Path, move: Move) -> None:
    data = path.read_bytes()
    if b"\0" in data:
        return
    text = data.decode("utf-8", "surrogateescape")
    moved_text = move(text)
    if moved_text != text:
        path.write_bytes(moved_text.encode("utf-8", "surrogateescape"))
