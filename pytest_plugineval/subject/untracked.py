"""Gives a plugin as of a git ref what it needs and git does not hold, or says why it cannot."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..errors import UsageError
from ..files import inside, real
from ..layout import DEFAULT_EVAL_DIR, eval_folder
from .checkout import Checkout, GitError
from .loading import load_plugin
from .references import References, find_references, is_cache, is_installed, is_prose

_COMPONENTS = {"skills", "commands", "agents", "hooks", "bin", ".claude-plugin"}
_BUILD_FOLDERS = {"dist", "build", "out", "target"}
_BUILT_FILE = re.compile(r".*\.([cm]?js|py|pyz|sh|so|dylib|node|wasm|jar)")
_NO_SOURCE = {DEFAULT_EVAL_DIR, "test", "tests", ".claude-plugin", "hooks.json", ".mcp.json"}
_NO_SOURCE |= {".github", ".gitignore", "LICENSE"}
_DEPENDENCY_FILES = (
    "package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock "
    "pyproject.toml requirements.txt uv.lock poetry.lock Pipfile.lock"
)
_OWN_VERSION = re.compile(rb'(?m)^\s*"?version"? ?[:=].*$')


def complete(checkout: Checkout, root: Path) -> None:
    """Adds submodules, and lends today's packages and builds where they would be the same.

    Raises UsageError where they might not be.
    """
    today = _references(root)
    around = [path for path in {*today.outside, *today.link_targets} if not inside(path, root)]
    for path in sorted(around):
        if not inside(path, checkout.top) and not inside(checkout.top, path):
            _lend(checkout, path, as_link=True)  # the ref says nothing of what lies outside
    then = _fill_submodules(checkout, root)
    for path in _missing(checkout, root, [each for each in around if inside(each, checkout.top)]):
        if _is_needed(path, root, then):
            _check_unchanged(checkout, path, root)
            _lend(checkout, path, as_link=is_installed(path) or path.name.startswith(".env"))
    for path in then.absolute:
        if inside(path, checkout.top) and checkout.changed_in(path):
            raise UsageError(
                f"the plugin at {checkout.ref} names {path} by its absolute path, so it would use "
                "today's file; write the path from ${CLAUDE_PLUGIN_ROOT}, and commit that first"
            )


def _references(root: Path) -> References:
    evals = eval_folder(root)
    return find_references(
        load_plugin(root), lambda folder: folder == evals or folder.name == DEFAULT_EVAL_DIR
    )


def _fill_submodules(checkout: Checkout, root: Path) -> References:
    """Fills those that the plugin uses, and returns what it then refers to."""
    while True:
        then = _references(checkout.place_of(root))
        used = [root, *map(checkout.today, {*then.outside, *then.link_targets})]
        wanted = [
            submodule
            for submodule in checkout.submodules
            if any(inside(submodule, path) or inside(path, submodule) for path in used)
            if not inside(submodule, root / "tests") or then.names(root / "tests")
            if not _is_left_empty(submodule)
        ]
        if not wanted:
            return then
        for submodule in wanted:
            commit = checkout.submodules[submodule]
            try:
                checkout.fill(submodule)
            except GitError as error:
                raise UsageError(
                    f"the plugin at {checkout.ref} needs the submodule {submodule} at {commit} "
                    f"({error}); run `git fetch origin {commit}` there, or {_cure(checkout)}"
                ) from None


def _is_left_empty(submodule: Path) -> bool:
    """Then today's version goes without it too."""
    return submodule.is_dir() and not any(submodule.iterdir())


def _missing(checkout: Checkout, root: Path, around: list[Path]) -> Iterator[Path]:
    """What is here today, and would be in no commit."""
    for folder in [root, *around]:
        ignored = checkout.untracked_in(folder, ignored=True)
        others = checkout.untracked_in(folder, ignored=False)
        builds = [path for path in others if is_installed(path) or path.name in _BUILD_FOLDERS]
        for path in sorted({*ignored, *builds}):
            if not os.path.lexists(checkout.place_of(path)):
                yield path


def _is_needed(path: Path, root: Path, then: References) -> bool:
    is_noise = is_cache(path.name) or path.name == ".DS_Store" or path.suffix in (".log", ".pyc")
    if is_noise or (path.is_dir() and _holds_only_caches(path)):
        return False
    is_beside_skill = any(os.path.exists(folder / "SKILL.md") for folder in path.parents)
    if path.is_dir() and not (is_beside_skill or _holds_skill(path) or path.name in then.own_words):
        return path == root / "bin"
    if not inside(path, root):
        return then.names(path) or _holds_skill(path)
    parts = path.relative_to(root).parts
    if DEFAULT_EVAL_DIR in parts or inside(path, eval_folder(root)):
        return False
    if parts[0] in _COMPONENTS and (_holds_skill(path) or parts[0] == "bin"):
        return True
    return then.names(path) and not os.path.exists(path / ".gitignore")  # as results have


def _holds_only_caches(folder: Path) -> bool:
    return all(is_cache(entry.name) for entry in folder.iterdir())


def _holds_skill(path: Path) -> bool:
    return path.name == "SKILL.md" or any([*path.glob("SKILL.md"), *path.glob("*/SKILL.md")])


def _check_unchanged(checkout: Checkout, path: Path, root: Path) -> None:
    """Raises UsageError if what an untracked path is made from has changed since the ref."""
    changed = []
    is_packages = is_installed(path) and path.name != "target"
    if is_packages:
        listed = (path.parent / name for name in _DEPENDENCY_FILES.split())
        changed += [file for file in listed if _listing(file) != _listing(checkout.place_of(file))]
    if _leads_to_sources(path, checkout.top) if is_packages else _is_build(path):
        scope = root if inside(path, root) else path.parent
        changed += [
            file
            for file in checkout.changed_in(scope)
            if not inside(file, path) and _NO_SOURCE.isdisjoint(file.relative_to(scope).parts)
            if _holds_skill(path) or not is_prose(file)
        ]
    if changed:
        raise UsageError(
            f"the plugin at {checkout.ref} needs {path}, which git does not hold, and today's will "
            f"not do because {changed[0]} has changed; {_cure(checkout)}"
        )


def _listing(file: Path) -> bytes | None:
    """A list of dependencies, less the version of the package that it belongs to."""
    if not file.is_file():
        return None
    own_versions = {"package.json": 1, "pyproject.toml": 1, "package-lock.json": 2}.get(file.name)
    data = file.read_bytes()
    return _OWN_VERSION.sub(b"", data, count=own_versions) if own_versions else data


def _leads_to_sources(packages: Path, top: Path) -> bool:
    """Whether the project's own code is installed there, as a workspace or an editable package."""
    links = (real(path) for path in (*packages.glob("*"), *packages.glob("@*/*")))
    if any(inside(path, top) and not inside(path, packages) for path in links):
        return True
    records = packages.glob("lib/*/site-packages/*.dist-info/direct_url.json")
    return any(top.as_uri().encode() in record.read_bytes() for record in records)


def _is_build(path: Path) -> bool:
    """Any other file is a local setting, which every version would share."""
    is_program = os.access(path, os.X_OK) or bool(_BUILT_FILE.fullmatch(path.name))
    return path.is_dir() or is_program or _holds_skill(path)


def _lend(checkout: Checkout, path: Path, *, as_link: bool) -> None:
    place = checkout.place_of(path)
    if os.path.lexists(place) or real(place.parent) != place.parent or not path.exists():
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    if as_link:
        place.symlink_to(path)
    elif path.is_dir():
        shutil.copytree(path, place, symlinks=True)
    else:
        shutil.copy2(path, place)


def _cure(checkout: Checkout) -> str:
    return (
        f"check {checkout.ref} out elsewhere (`git worktree add`), install and build it there, "
        "and give that folder in place of the ref"
    )
