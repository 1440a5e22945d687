"""An earlier version of a plugin, for `--eval-against`."""

import os
import subprocess
from pathlib import Path

from ..errors import UsageError
from ..files import real


def earlier_version(against: str, root: Path, scratch: Path) -> Path:
    """The folder that `against` names, or the plugin as of that git ref, unpacked in `scratch`."""
    folder = Path(against).expanduser()
    if folder.is_dir() and not _is_ref(against, root):
        return real(folder)
    copy = scratch / root.name
    copy.mkdir(parents=True)
    # An index of its own leaves the user's untouched; `git archive` would obey export-ignore.
    env = os.environ | {"GIT_INDEX_FILE": str(scratch / "index")}
    try:
        top = _git(root, "rev-parse", "--show-toplevel")
        prefix = _git(root, "rev-parse", "--show-prefix")
        _git(Path(top), "read-tree", "--end-of-options", f"{against}:{prefix}", env=env)
        _git(Path(top), "checkout-index", "--all", f"--prefix={copy}/", env=env)
    except (OSError, subprocess.CalledProcessError) as error:
        reason = getattr(error, "stderr", str(error)).strip()
        raise UsageError(
            f"--eval-against {against} is neither a folder nor a git ref that holds {root} "
            f"({reason}); in a shallow clone, fetch that ref first"
        ) from None
    return copy


def _is_ref(against: str, root: Path) -> bool:
    """A bare word such as `main` is the branch, even beside a folder of that name."""
    if against.startswith((".", "/", "~")):
        return False
    try:
        return bool(_git(root, "rev-parse", "--verify", "--end-of-options", f"{against}^{{tree}}"))
    except (OSError, subprocess.CalledProcessError):
        return False


def _git(folder: Path, *args: str, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        ["git", *args], cwd=folder, env=env, check=True, capture_output=True, text=True
    )
    return done.stdout.rstrip("\n")
