"""An earlier version of a plugin, for `--eval-against` and `--eval-changed`."""

import tempfile
from functools import lru_cache
from pathlib import Path

from ..errors import UsageError
from ..files import real
from ..layout import is_plugin, plugins_below
from .checkout import Checkout, GitError, git
from .loading import load_plugin
from .untracked import complete

_DEEPEST_PLUGIN = 4


class NoSuchVersion(UsageError):
    """What the user named is no earlier version of anything."""


def earlier_version(
    against: str, root: Path, scratch: Path, *, option: str = "--eval-against"
) -> Path | None:
    """A plugin's root in the folder or as of the git ref that `against` names; None if it is new.

    Calls with the same `scratch` share one checkout in it. Raises UsageError.
    """
    folder = Path(against).expanduser()
    if folder.is_dir() and not _is_ref(against, root):
        found = _in_folder(real(folder), root)
        if not found and not plugins_below(folder, _DEEPEST_PLUGIN):
            raise NoSuchVersion(f"{option} {against} holds no plugin; name an earlier copy of it")
        return found
    try:
        return _as_of(against, root, scratch)
    except GitError as error:
        raise NoSuchVersion(
            f"{option} {against} is neither a folder nor a git ref of the repository that holds "
            f"{root} ({error}); in a shallow clone, fetch that ref first"
        ) from None
    except OSError as error:
        raise UsageError(f"{option} {against} could not be unpacked: {error}") from None


def _in_folder(folder: Path, root: Path) -> Path | None:
    """The folder may be a copy of the plugin, or of a marketplace or repository around it."""
    below = (folder.joinpath(*root.parts[start:]) for start in range(1, len(root.parts)))
    same_place = next((real(each) for each in below if _holds_plugin(each)), None)
    if is_plugin(folder) and load_plugin(folder).name == load_plugin(root).name:
        return folder
    if same_place:
        return same_place
    # A marketplace's folder of plugins would pass for a folder of skills.
    has_others = any(each.parent != folder for each in plugins_below(folder, _DEEPEST_PLUGIN))
    is_itself = is_plugin(folder) or (folder / "skills").is_dir() or not has_others
    return folder if is_itself and _holds_plugin(folder) else None


@lru_cache(maxsize=1024)
def _as_of(ref: str, root: Path, scratch: Path) -> Path | None:
    checkout = _checkout(real(git(root, "rev-parse", "--show-toplevel")), ref, scratch)
    earlier = real(checkout.place_of(root))
    if _holds_plugin(earlier):
        complete(checkout, root)
        return earlier
    if earlier.is_dir() and any(each.is_symlink() for each in earlier.glob("**/*")):
        complete(checkout, root)  # its skills may all lie in a submodule
        return earlier if _holds_plugin(earlier) else None
    if _is_ignored(root):
        raise UsageError(
            f"git ignores {root}, so {ref} cannot hold it; "
            "build the earlier version elsewhere, and give that folder in place of the ref"
        )
    return None


@lru_cache(maxsize=16)
def _checkout(top: Path, ref: str, scratch: Path) -> Checkout:
    return Checkout(top, ref, Path(tempfile.mkdtemp(dir=scratch)) / "tree")


def _holds_plugin(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    plugin = load_plugin(folder)
    return is_plugin(folder) or any([plugin.skills, plugin.agents, plugin.hooks, plugin.servers])


def _is_ignored(root: Path) -> bool:
    try:
        return bool(git(root, "ls-files", "--others", "--ignored", "--exclude-standard")) and (
            not git(root, "ls-files", "--cached", "--others", "--exclude-standard")
        )
    except GitError:
        return False


def _is_ref(against: str, root: Path) -> bool:
    """A bare word such as `main` is the branch, even beside a folder of that name."""
    if against.startswith((".", "/", "~")):
        return False
    try:
        return bool(git(root, "rev-parse", "--verify", "--end-of-options", f"{against}^{{tree}}"))
    except GitError:
        return False
