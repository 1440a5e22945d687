"""Where plugins and their eval folders lie. Every pytest run imports this, so it stays light."""

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .errors import FileError
from .files import inside, read_json, real

DEFAULT_EVAL_DIR = "evals"
CASE_FILES = ("prompt.md", "case.yaml")
MANIFESTS = (".claude-plugin/plugin.json", "plugin.json")
NEVER_ENTERED = {"results", "mocks", "node_modules", ".git", ".claude"}
MARKETPLACE = ".claude-plugin/marketplace.json"
PROJECT_SKILLS = ".claude/skills"
EVALS_FILE = "evals.json"
TRIGGERS_FILES = ("triggers.yaml", "triggers.yml")

_COMPONENTS = {"skills", "commands", "agents", "hooks", "bin", "output-styles"}


def manifest_path(folder: Path) -> Path | None:
    """The plugin's manifest, if it has one."""
    return next((folder / name for name in MANIFESTS if os.path.isfile(f"{folder}/{name}")), None)


def is_plugin(folder: Path) -> bool:
    """Whether a folder has a manifest, or is a skill."""
    return bool(manifest_path(folder)) or is_skill(folder)


def is_skill(folder: Path) -> bool:
    """Whether a folder has a skill's file."""
    return os.path.isfile(f"{folder}/SKILL.md")


def holds_skills(folder: Path) -> bool:
    """Whether a folder is a plugin, a skill or a marketplace, or keeps skills in a usual place."""
    places = (MARKETPLACE, PROJECT_SKILLS, "skills")
    return is_plugin(folder) or any(os.path.exists(f"{folder}/{place}") for place in places)


def is_case(folder: Path) -> bool:
    """Whether a folder has a case's file."""
    return any(os.path.isfile(f"{folder}/{name}") for name in CASE_FILES)


def nearest_plugin(folder: Path, top: Path) -> Path | None:
    """The nearest plugin at or above `folder`. One with a full manifest beats a nearer marker."""
    above = [each for each in (folder, *folder.parents) if inside(each, top)]
    full = (each for each in above if os.path.isfile(f"{each}/{MANIFESTS[0]}"))
    return next(full, None) or next(filter(is_plugin, above), None)


def usable_eval_dir(text: str) -> str:
    """The normalised path, or ValueError with the reason."""
    path = posixpath.normpath(text.strip().replace("\\", "/") or ".")
    parts = path.split("/")
    if not all(re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@+-]*", part) for part in parts):
        raise ValueError("name a folder below the plugin, in letters, digits and ._@+-")
    if {"results", "mocks"} & set(parts) or parts[0] in _COMPONENTS:
        raise ValueError("name a folder outside results, mocks and the plugin's components")
    return path


def manifest_eval_dir(plugin: Path) -> str | None:
    """Raises FileError when `experimental.evals` is there and unusable."""
    path = manifest_path(plugin)
    if not path:
        return None
    try:
        value: Any = read_json(path)["experimental"]["evals"]
    except (FileError, KeyError, TypeError):
        return None
    first = value[0] if isinstance(value, list) and value else value
    try:
        return usable_eval_dir(first if isinstance(first, str) else "")
    except ValueError as error:
        problem = f"experimental.evals cannot be {value!r}, so evals/ is used; {error}"
        raise FileError(path, 1, problem) from None


def eval_folder(plugin: Path, chosen: str | None = None) -> Path:
    """A plugin's eval folder: the chosen one, else the manifest's, else the default."""
    try:
        return plugin / (chosen or manifest_eval_dir(plugin) or DEFAULT_EVAL_DIR)
    except FileError:
        return plugin / DEFAULT_EVAL_DIR


def owning_plugin(path: Path, chosen: str | None = None) -> tuple[Path, Path] | None:
    """The plugin whose eval folder holds `path`, and that folder."""
    # Outermost first, because a case's fixtures may hold a plugin of their own.
    for plugin in filter(is_plugin, reversed(path.parents)):
        folder = eval_folder(plugin, chosen)
        if inside(path, folder):
            return plugin, folder
        below = path.relative_to(plugin).parts
        if folder == plugin / DEFAULT_EVAL_DIR and DEFAULT_EVAL_DIR in below:
            folder = plugin.joinpath(*below[: below.index(DEFAULT_EVAL_DIR) + 1])
            return nearest_plugin(folder.parent, plugin) or plugin, folder
    return None


def enclosing_case(path: Path, evals: Path) -> Path | None:
    """The case that `path` is, or lies in."""
    return next(
        (p for p in (*reversed(path.parents), path) if inside(p, evals) and is_case(p)), None
    )


def plugins_below(folder: Path, depth: int) -> list[Path]:
    """Plugins at `folder` and up to `depth` levels under it."""
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
    except OSError:
        return []
    if "pyvenv.cfg" in entries:
        return []
    marked = entries.keys() & {".claude-plugin", "plugin.json", "SKILL.md"}
    found = [folder] if marked and is_plugin(folder) else []
    for name in sorted(entries) if depth else ():
        if entries[name] and name not in NEVER_ENTERED and not name.startswith((".", "__")):
            found += plugins_below(folder / name, depth - 1)
    return found


def private_folders_of(plugin: Path, eval_dirs: Iterable[Path] = ()) -> list[Path]:
    """A plugin's eval folders and, if it has any, its git history, which holds the cases too."""
    candidates = {eval_folder(plugin), *(plugin / each for each in eval_dirs)}
    folders = {real(folder) for folder in candidates if folder.is_dir()} - {plugin}
    if any(inside(folder, plugin) for folder in folders) and (plugin / ".git").is_dir():
        folders.add(plugin / ".git")
    return sorted(folders)
