"""A run's temporary home, and what changes in its workspace."""

import contextlib
import os
import shutil
import stat
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from ..errors import SetupError
from ..files import is_full, walk

# Writing these few files is `git init` with an identity, at a twentieth of the cost.
_IDENTITY = "[user]\n\tname = Plugin Eval\n\temail = eval@example.invalid\n"
_HOME_FILES = {
    ".git/HEAD": "ref: refs/heads/main\n",
    ".git/config": f"[core]\n\trepositoryformatversion = 0\n\tbare = false\n{_IDENTITY}",
    ".gitconfig": f"{_IDENTITY}[init]\n\tdefaultBranch = main\n",
}
_GIT_PRECAUTIONS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "protocol.ext.allow": "never",
}
_PASSED_ON = ("LANG", "LC_ALL", "LC_CTYPE", "TZ")

Listing = dict[str, tuple[int, int]]


class Folders:
    """A run's temporary folders: `work` is the agent's working directory, inside its `home`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.home = root / "home"
        self.work = self.home / "work"
        self.tmp = root / "tmp"

    def create(self) -> None:
        for folder in (self.root, self.home, self.work):
            folder.mkdir()

    def furnish(self) -> None:
        """Adds what only a child process would miss. Most runs start none, and are spared this."""
        self.tmp.mkdir(exist_ok=True)
        if not any(os.path.lexists(f"{self.home}/{name}") for name in (".git", ".gitconfig")):
            for folder in (".git", ".git/objects", ".git/refs"):
                os.mkdir(f"{self.home}/{folder}")
            for name, text in _HOME_FILES.items():
                (self.home / name).write_text(text)

    def plugin_data(self, plugin: str) -> Path:
        """The folder that a plugin knows as CLAUDE_PLUGIN_DATA."""
        folder = self.home / ".plugin-data" / plugin.replace("/", "_")
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            if not folder.parent.is_symlink():  # a command may have put anything in its place
                folder.mkdir(parents=True, exist_ok=True)
        return folder

    def check_disk(self) -> None:
        """Raises SetupError if a program may have failed only because the disk is full."""
        scratch = self.root.parent
        if is_full(scratch):
            raise SetupError(f"{scratch.parent} is full; make room, or set TMPDIR to another disk")

    def environment(self, environ: Mapping[str, str]) -> dict[str, str]:
        """What every child of the run starts from: nothing of the user's but PATH and locale."""
        return {name: environ[name] for name in _PASSED_ON if name in environ} | {
            "PATH": environ.get("PATH", os.defpath),
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "TERM": "dumb",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def listing(self) -> Listing:
        """The size and modification time of each file in the workspace."""
        found: Listing = {}
        for name, entry in walk(self.work):
            if not entry.is_dir(follow_symlinks=False):
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                found[name] = (status.st_size, status.st_mtime_ns)
        return found

    def stand_in(self) -> Path:
        """Puts a copy in the home's place, and returns where the original waits."""
        original = self.home.rename(self.root / f"original-{uuid.uuid4().hex[:8]}")
        shutil.copytree(original, self.home, symlinks=True, copy_function=_copy_if_regular)
        return original

    def put_back(self, original: Path) -> None:
        """Undoes `stand_in`."""
        self.home.rename(f"{original}-copy")
        original.rename(self.home)


def git_precautions(environ: Mapping[str, str]) -> dict[str, str]:
    """Variables for a git that runs unconfined in a repository which the agent can configure."""
    first = int(environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + len(_GIT_PRECAUTIONS))}
    for number, (key, value) in enumerate(_GIT_PRECAUTIONS.items(), first):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def _copy_if_regular(source: str, destination: str) -> None:
    if stat.S_ISREG(os.lstat(source).st_mode) and os.access(source, os.R_OK):
        shutil.copy2(source, destination)


def remove(root: Path) -> None:
    """Deletes a folder, whatever a run has done to it."""
    with contextlib.suppress(RecursionError):
        shutil.rmtree(root, ignore_errors=True)
    if root.exists():  # it is very deep, or has folders that may not be written, as Go leaves
        script = 'chmod -R u+rwX "$0"; rm -rf "$0"'
        subprocess.run(["/bin/sh", "-c", script, root], stderr=subprocess.DEVNULL, check=False)
