"""A repository's tracked files as of a git ref, in a temporary folder."""

import os
import subprocess
import uuid
from pathlib import Path

from ..files import inside, real

_LINK = "120000"
_SUBMODULE = "160000"


class GitError(Exception):
    """Git is missing, or it refused. The message is its own."""


class Checkout:
    """The whole tree, so that links and relative paths lead where they did then.

    It lies under `mirror` at the repository's own path. Making one raises GitError.
    """

    def __init__(self, top: Path, ref: str, mirror: Path) -> None:
        self.top = top
        self.ref = ref
        self.submodules: dict[Path, str] = {}
        """Those that are not filled yet, by their path in today's tree, each with its commit."""
        self._mirror = mirror
        self._unpack(top, ref)
        (self.place_of(top) / ".git").mkdir()  # it marks the project's top, and holds no history

    def place_of(self, path: Path) -> Path:
        """Where one of today's paths lies in this checkout."""
        return self._mirror / path.relative_to("/")

    def today(self, place: Path) -> Path:
        """The reverse of `place_of`. A path outside the checkout stays as it is."""
        return "/" / place.relative_to(self._mirror) if inside(place, self._mirror) else place

    def fill(self, submodule: Path) -> None:
        """Unpacks a submodule at the commit that the ref records. Raises GitError."""
        self._unpack(submodule, self.submodules[submodule])
        del self.submodules[submodule]

    def changed_in(self, folder: Path) -> list[Path]:
        """The files under a folder that differ from the ref today, or are new and not ignored."""
        diff = ("diff", "--name-only", "--no-renames", "-z", "--end-of-options", self.ref)
        names = git(self.top, *diff, "--", str(folder)).split("\0")
        names += self._others(folder, "--exclude-standard")
        return [self.top / name for name in names if name]

    def untracked_in(self, folder: Path, *, ignored: bool) -> list[Path]:
        """Today's files, and whole folders, that git ignores, or neither tracks nor ignores."""
        options = ["--exclude-standard", "--directory", *(["--ignored"] if ignored else [])]
        return [self.top / name for name in self._others(folder, *options) if name]

    def _others(self, folder: Path, *options: str) -> list[str]:
        return git(self.top, "ls-files", "-z", "--others", *options, "--", str(folder)).split("\0")

    def _unpack(self, repository: Path, ref: str) -> None:
        place = self.place_of(repository)
        place.mkdir(parents=True, exist_ok=True)
        # An index of its own leaves the user's untouched; `git archive` would obey export-ignore.
        index = self._mirror.with_name(f"index-{uuid.uuid4().hex}")
        git(repository, "read-tree", "--no-sparse-checkout", "--end-of-options", ref, index=index)
        git(repository, "checkout-index", "--all", f"--prefix={place}/", index=index)
        listing = git(repository, "ls-files", "--stage", "-z", index=index)
        for line in filter(None, listing.split("\0")):
            details, _, name = line.partition("\t")
            mode, commit, _ = details.split()
            if mode == _SUBMODULE:
                self.submodules[repository / name] = commit
                (place / name).mkdir(parents=True, exist_ok=True)
            elif mode == _LINK and (place / name).is_symlink():
                self._keep_inside(place / name)

    def _keep_inside(self, link: Path) -> None:
        """A link to an absolute path in the repository would lead to today's files."""
        target = link.readlink()
        if target.is_absolute() and inside(real(target), self.top):
            link.unlink()
            link.symlink_to(self.place_of(real(target)))


def git(folder: Path, *args: str, index: Path | None = None) -> str:
    """What git prints. Raises GitError."""
    # Git sets these for its hooks, and pytest may be running in one.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in inherited}
    env["GIT_LITERAL_PATHSPECS"] = "1"
    if index:
        env["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(["git", *args], cwd=folder, env=env, capture_output=True, check=False)
    except OSError as error:
        raise GitError(str(error)) from None
    if done.returncode:
        raise GitError(done.stderr.decode("utf-8", "replace").strip())
    return os.fsdecode(done.stdout).removesuffix("\n")
