"""The store of finished runs: one zip for each, and beside it its judges' answers.

The files that runs began with are kept once, in a base that their zips name.

A zip appears by an atomic rename and answers are appended a line at a time, so two processes and
`kill -9` need no lock. Whatever cannot be read is a miss.
"""

import contextlib
import json
import math
import os
import re
import threading
import time
import uuid
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..files import replacing, walk
from ..runs.agent_run import AgentRun
from ..text import Json, map_strings
from .archive import Start, base_of, mover, new_archive, pack, pack_base, unpack

FORMAT = "v1"

_OWN_FILE = re.compile(r"[0-9a-f]{32}-\d+\.(zip|votes)|[0-9a-f]{32}\.base|\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 60  # a file that is being written is never so long untouched
_CLOCK_SLACK_SECONDS = 0.02  # files are stamped by a coarser clock
_CORRUPT = (EOFError, zipfile.BadZipFile, zlib.error)
_DAMAGED = (OSError, ValueError, KeyError, TypeError, *_CORRUPT)


class Pruned(NamedTuple):
    """How many runs, and how many bytes, a pruning removed and kept."""

    removed: int
    freed: int
    kept: int
    size: int


@dataclass
class _Entry:
    """Files that are kept or dropped together: a run with its votes, or a scaffold's files."""

    paths: list[Path] = field(default_factory=list)
    size: int = 0
    used: float = 0
    is_run: bool = False


class VoteFile:
    """The judges' answers about one stored run."""

    def __init__(self, path: Path, run_id: str) -> None:
        self._path = path
        self._run_id = run_id

    def get(self, key: str) -> Json | None:
        """The `text` and `cost` of an earlier answer."""
        return self._known.get(key)

    def put(self, key: str, text: str, cost: float | None) -> None:
        line = json.dumps({"run": self._run_id, "key": key, "text": text, "cost": cost})
        # The newline comes first, so that a line torn by a crash cannot swallow the next.
        with contextlib.suppress(OSError), self._path.open("ab", buffering=0) as file:
            file.write(f"\n{line}".encode())

    @cached_property
    def _known(self) -> dict[str, Json]:
        known = {}
        with contextlib.suppress(OSError):
            for line in self._path.read_bytes().split(b"\n"):
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    vote = json.loads(line)
                    if vote["run"] == self._run_id:
                        known[vote["key"]] = {"text": vote["text"], "cost": vote["cost"]}
        return known


class Store:
    """A folder of runs, each in the slot that its key names."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / FORMAT
        self._making_base = threading.Lock()

    def save(
        self,
        slot: str,
        run: AgentRun,
        home: Path,
        secrets: Sequence[str],
        start: Start | None = None,
    ) -> None:
        """Stores a run with its final home, in place of whatever the slot held."""
        if start:
            self._make_base(start, home, secrets)
        with (
            self._base(start.digest if start else None) as base,
            replacing(self._folder / f"{slot}.zip") as file,
            new_archive(file) as archive,
        ):
            archive.writestr("run.json", json.dumps(run.model_dump()))
            pack(archive, home, secrets, base)
        (self._folder / f"{slot}.votes").unlink(missing_ok=True)

    def look_up(self, slot: str) -> AgentRun | None:
        """The run in a slot, without its workspace."""
        try:
            with zipfile.ZipFile(self._folder / f"{slot}.zip") as archive:
                return _read_run(archive, slot)
        except _DAMAGED:
            return None

    def runs(self) -> Iterator[AgentRun]:
        """Every stored run that can be read, without its workspace."""
        slots = sorted(path.stem for path in self._folder.glob("*.zip"))
        return filter(None, map(self.look_up, slots))

    def take(
        self, slot: str, accept: Callable[[AgentRun], bool], into: Path, paths: Mapping[str, str]
    ) -> AgentRun | None:
        """The stored run, as if made at `paths`, with its final home unpacked at `into`/home."""
        path = self._folder / f"{slot}.zip"
        try:
            with zipfile.ZipFile(path) as archive:
                run = _read_run(archive, slot)
                if not accept(run):
                    return None
                with self._base(base_of(archive)) as base:
                    unpack(archive, into, mover(run.paths, paths), base)
                    _touch(path)
        except _DAMAGED:
            return None
        return moved(run, paths)

    def votes(self, run: AgentRun) -> VoteFile:
        """The votes on a stored run."""
        return VoteFile(self._folder / f"{run.slot}.votes", run.id)

    def prune(
        self, max_bytes: float, max_age_seconds: float = math.inf, *, spared_since: float = math.inf
    ) -> Pruned:
        """Drops the longest unused runs until the rest fit, and all that are too old.

        Whatever has been used since the time `spared_since` stays, even beyond the limit.
        """
        now = time.time()
        removed = 0
        freed = 0
        kept = 0
        size = 0
        is_full = False
        # A scaffold's files are touched with each run that needs them, so they outlast those runs.
        for entry in sorted(self._entries(), key=lambda each: (-each.used, each.is_run)):
            is_full = is_full or size + entry.size > max_bytes
            is_spared = entry.used >= spared_since - _CLOCK_SLACK_SECONDS
            if is_spared or not (is_full or now - entry.used > max_age_seconds):
                kept += entry.is_run
                size += entry.size
                continue
            removed += entry.is_run
            freed += entry.size
            for path in entry.paths:
                path.unlink(missing_ok=True)
        return Pruned(removed, freed, kept, size)

    def _make_base(self, start: Start, home: Path, secrets: Sequence[str]) -> None:
        path = self._folder / f"{start.digest}.base"
        with self._making_base:
            with contextlib.suppress(*_DAMAGED), self._base(start.digest):
                return
            self._folder.mkdir(parents=True, exist_ok=True)
            partial = self._folder / f".{uuid.uuid4().hex}.partial"
            try:
                with partial.open("wb") as file, new_archive(file) as base:
                    pack_base(base, home, start, secrets)
                _add_unless_there(partial, path)
            finally:
                partial.unlink(missing_ok=True)

    @contextlib.contextmanager
    def _base(self, digest: str | None) -> Iterator[zipfile.ZipFile | None]:
        """Opens a base. One that proves corrupt is removed, so that the next run makes it anew."""
        if not digest:
            yield None
            return
        path = self._folder / f"{digest}.base"
        try:
            with zipfile.ZipFile(path) as base:
                yield base
        except _CORRUPT:
            path.unlink(missing_ok=True)
            raise
        _touch(path)

    def _entries(self) -> list[_Entry]:
        """What the store holds. Removes the files that a killed process left half written."""
        entries: dict[str, _Entry] = defaultdict(_Entry)
        for name, file in walk(self._folder, lambda _: False):
            if not _OWN_FILE.fullmatch(name):
                continue
            with contextlib.suppress(FileNotFoundError):  # another process may be pruning too
                status = file.stat()
                stem, _, suffix = name.rpartition(".")
                if suffix == "partial":
                    if time.time() - status.st_mtime > _ABANDONED_SECONDS:
                        os.unlink(file)
                    continue
                entry = entries[stem]
                entry.paths.append(Path(file))
                entry.size += status.st_size
                if suffix != "votes":
                    entry.used = status.st_mtime
                if suffix == "zip":
                    entry.is_run = True
        return list(entries.values())


def moved(run: AgentRun, paths: Mapping[str, str]) -> AgentRun:
    """The run as if it had been made at these paths."""
    move = mover(run.paths, paths)
    changes = {
        "lines": map_strings(run.lines, move),
        "mock_calls": map_strings(run.mock_calls, move),
        "paths": {**run.paths, **paths},
    }
    return run.model_copy(update=changes)


def _touch(path: Path) -> None:
    """Pruning takes the longest unused first."""
    with contextlib.suppress(OSError):
        os.utime(path)


def _add_unless_there(new: Path, path: Path) -> None:
    """Another process may have stored runs that rely on the file that it put there."""
    try:
        path.hardlink_to(new)
    except OSError:  # it is there, or this disk has no hard links
        if not path.exists():
            new.rename(path)


def _read_run(archive: zipfile.ZipFile, slot: str) -> AgentRun:
    stored = json.loads(archive.read("run.json"))
    return AgentRun.model_validate({**stored, "slot": slot, "origin": "reused"})
