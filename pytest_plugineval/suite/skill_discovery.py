"""Finds skills, and their evals.json files, trigger sets and triggers.yaml files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..files import real
from ..layout import CASE_FILES, DEFAULT_EVAL_DIR, NEVER_ENTERED, is_plugin, is_skill
from ..skill_files import Kind, evals_above, kind_of
from .case import Location

MAX_DEPTH = 10

_INPUTS_AND_OUTPUTS = {"files", "fixtures", "inputs", "outputs", "replies"}
# What skill-creator leaves in its workspace, copies of the skill and its evals among it.
_LEFTOVERS = re.compile(r"iteration-\d+|skill-snapshot.*|site-packages|__pycache__")
_MAY_BE_ABOUT_EVALS = re.compile(r"(?i)eval|trigger")


class SkillFile(NamedTuple):
    """A file that holds many cases."""

    kind: Kind
    location: Location
    private: Path
    """What no agent may read: its eval folder or, outside any, the file alone."""


def skill_file_at(
    path: Path, root: Path, evals: Path | None, *, is_named: bool = False
) -> SkillFile | None:
    """None for a file of any other kind."""
    kind = kind_of(path, is_named=is_named)
    if not kind:
        return None
    evals = evals or evals_above(path.parent)
    return SkillFile(kind, Location(root, evals or path.parent, path), evals or path)


def skill_files_under(start: Path, root: Path, evals: Path | None) -> list[SkillFile]:
    """In the order of their paths. `evals` is the eval folder that `start` lies in, if any."""
    found: dict[Path, SkillFile] = {}
    for folder, names, above in _folders(start, evals):
        for name in names:
            is_candidate = above or (name.endswith(".json") and _MAY_BE_ABOUT_EVALS.search(name))
            file = skill_file_at(folder / name, root, above) if is_candidate else None
            if file:
                found.setdefault(real(folder / name), file)
    return sorted(found.values(), key=lambda file: str(file.location.file))


def skills_under(top: Path) -> list[Path]:
    """The folders of skills, the shallowest first. One among a suite's inputs does not count."""
    folders = [f for f, names, evals in _folders(top, None) if "SKILL.md" in names and not evals]
    folders.sort(key=lambda folder: (".claude" in folder.parts, len(folder.parts), folder))
    by_destination: dict[Path, Path] = {}
    for folder in folders:
        by_destination.setdefault(real(folder), folder)
    return list(by_destination.values())


def _folders(
    folder: Path, evals: Path | None, depth: int = 0
) -> Iterator[tuple[Path, list[str], Path | None]]:
    """Each folder worth a look, the names of its files, and the eval folder that it lies in."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return
    names = [entry.name for entry in entries if not os.path.isdir(entry)]
    is_native_case = evals and any(name in names for name in CASE_FILES)
    if "pyvenv.cfg" in names or (is_native_case and folder != evals):
        return
    yield folder, [name for name in names if not name.startswith(".")], evals
    if is_native_case or depth >= MAX_DEPTH:
        return
    for entry in entries:
        below = folder / entry.name
        if entry.name == ".claude" and not evals:
            yield from _folders(below / "skills", None, depth + 1)
        elif os.path.isdir(entry) and _is_entered(below, evals):
            is_evals = entry.name == DEFAULT_EVAL_DIR and not is_skill(below)
            yield from _folders(below, evals or (below if is_evals else None), depth + 1)


def _is_entered(folder: Path, evals: Path | None) -> bool:
    name = folder.name
    if name in NEVER_ENTERED or _LEFTOVERS.fullmatch(name):
        return False
    if evals:
        return not (name in _INPUTS_AND_OUTPUTS or is_plugin(folder) or folder.is_symlink())
    if folder.is_symlink():
        leads_up = real(folder) in (real(folder.parent), *real(folder.parent).parents)
        return (is_skill(folder) or name == DEFAULT_EVAL_DIR) and not leads_up
    if name.startswith("."):
        return (folder / "skills").is_dir()  # as other agents keep them
    return name != "fixtures"
