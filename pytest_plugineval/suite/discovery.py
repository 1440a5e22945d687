"""From what the user named to the case folders under it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import FileError, UsageError
from ..files import inside, real
from ..layout import (
    CASE_FILES,
    DEFAULT_EVAL_DIR,
    EVALS_FILE,
    NEVER_ENTERED,
    enclosing_case,
    is_case,
    manifest_eval_dir,
    owning_plugin,
    usable_eval_dir,
)
from ..settings import Settings
from ..skill_files import evals_above, kind_of
from ..subject.installed import find_installed
from .case import BrokenCase, Location
from .skill_discovery import SkillFile, skill_file_at, skill_files_under

MAX_DEPTH = 16

_NEAR_MISSES = {"prompt.md", "case.yaml", "case.yml", "prompt.md.txt", "prompt.txt"}


@dataclass
class SuiteTarget:
    """What the user named: a root, and the part of it to look for cases in."""

    root: Path
    evals: Path  # the root's own eval folder
    is_fixed: bool  # the folder was named or configured, so no other one counts
    only: Path | None = None  # a part of the eval folder, or one file that holds many cases
    is_installed: bool = False
    warnings: list[str] = field(default_factory=list)
    loose_graders: set[Path] = field(default_factory=set)  # graders/ folders that are in no case

    @property
    def names_a_file(self) -> bool:
        """Whether the user named one file of a skill author's, which is then always collected."""
        return bool(self.only and self.only.is_file())

    @property
    def results(self) -> Path:
        """An installed plugin's folder is a cache, so its results go where the user stands."""
        if self.is_installed:
            return Path.cwd() / self.evals.relative_to(self.root) / "results"
        return self.evals / "results"


def find_target(named: str, settings: Settings) -> SuiteTarget:
    """From a path or an installed plugin's name. Raises UsageError."""
    try:
        chosen = None if settings.dir is None else usable_eval_dir(settings.dir)
    except ValueError as error:
        raise UsageError(f"--eval-dir cannot be {settings.dir!r}: {error}") from None
    path = Path(os.path.abspath(os.path.expanduser(named)))
    if not path.exists():
        if os.sep in named or named.startswith((".", "~")):
            raise UsageError(f"{named} does not exist; name a plugin's folder or a case's file")
        target = _whole(find_installed(named, settings.environ), chosen)
        target.is_installed = True
        return target
    if path.is_file() and path.name not in CASE_FILES:
        if not kind_of(path, is_named=True):
            kinds = "a folder, a prompt.md, a case.yaml, an evals.json or a file of triggers"
            raise UsageError(f"{named} is not a case; name {kinds}")
        return _one_file(path, chosen)
    folder = path.parent if path.is_file() else path
    owner = owning_plugin(folder, chosen) or owning_plugin(real(folder), chosen)
    if owner:
        folder = folder if inside(folder, owner[1]) else real(folder)
        only = (enclosing_case(folder, owner[1]) or folder).relative_to(owner[0])
        root = real(owner[0])
        return SuiteTarget(root, root / owner[1].relative_to(owner[0]), True, root / only)
    folder = real(folder)
    whole = _whole(folder, chosen)
    if whole.evals.is_dir() and not path.is_file():
        return whole
    evals = next((p for p in (folder, *folder.parents) if p.name == DEFAULT_EVAL_DIR), None)
    if path.is_file() or is_case(folder) or evals == folder:
        above = next(filter(_has_manifest, folder.parents), None) if not evals else None
        return SuiteTarget(above or (evals or folder).parent, evals or folder, True, folder)
    if settings.plugin and not chosen and not (discover(whole) or discover_skill_files(whole)):
        return SuiteTarget(folder, folder, True)
    near = evals_above(folder)
    if near and (folder / EVALS_FILE).is_file() and not discover(whole):  # as in evals/NAME/
        return SuiteTarget(near.parent, near, True, folder)
    return whole


def _one_file(path: Path, chosen: str | None) -> SuiteTarget:
    """Of an evals.json, a trigger set or a triggers.yaml that is named itself."""
    path = real(path.parent) / path.name
    owner = owning_plugin(path, chosen)
    evals = owner[1] if owner else evals_above(path.parent)
    if not evals:
        return SuiteTarget(path.parent, path.parent / DEFAULT_EVAL_DIR, True, path)
    return SuiteTarget(owner[0] if owner else evals.parent, evals, True, path)


def _has_manifest(folder: Path) -> bool:
    return (folder / ".claude-plugin" / "plugin.json").is_file()


def _whole(root: Path, chosen: str | None) -> SuiteTarget:
    warnings = []
    try:
        chosen = chosen or manifest_eval_dir(root)
    except FileError as error:
        warnings.append(str(error))
    is_fixed = chosen not in (None, DEFAULT_EVAL_DIR)
    return SuiteTarget(root, root / (chosen or DEFAULT_EVAL_DIR), is_fixed, warnings=warnings)


def discover(target: SuiteTarget) -> list[Location | BrokenCase]:
    """In the code-point order of their paths."""
    found: dict[str, Location | BrokenCase] = {}
    linked: set[Path] = set()

    def visit(folder: Path, evals: Path | None, depth: int) -> None:
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            if evals and folder.exists():
                broken(folder, evals, f"this folder cannot be read ({error.strerror})")
            return
        if "pyvenv.cfg" in entries:
            return
        case_files = [name for name in CASE_FILES if name in entries]
        if evals and case_files:
            found[str(folder)] = Location(target.root, evals, folder / case_files[0])
            return
        for name, entry in entries.items():
            if evals and name.strip().lower() in _NEAR_MISSES:
                target.warnings.append(
                    f"{entry.path}: not a case until named prompt.md or case.yaml"
                )
            if name in NEVER_ENTERED or not os.path.isdir(entry):
                continue
            if evals and name == "graders" and not is_case(folder / name):
                target.loose_graders.add(folder / name)
            below = evals or (folder / name if name == DEFAULT_EVAL_DIR else None)
            if entry.is_symlink():
                destination = real(entry.path)
                if not below or destination in linked or inside(real(folder), destination):
                    continue
                linked.add(destination)
            if depth < MAX_DEPTH:
                visit(folder / name, below, depth + 1)
            elif evals:
                broken(folder / name, evals, f"this is over {MAX_DEPTH} folders deep; move it up")

    def broken(folder: Path, evals: Path, problem: str) -> None:
        location = Location(target.root, evals, folder / CASE_FILES[0])
        found[str(folder)] = BrokenCase(folder.name, location, [], [FileError(folder, 1, problem)])

    if target.names_a_file:
        return []
    if target.only:
        visit(target.only, target.evals, 0)
    elif target.is_fixed:
        visit(target.evals, target.evals, 0)
    else:
        visit(target.root, None, 0)
    return [found[path] for path in sorted(found)]


def discover_skill_files(target: SuiteTarget) -> list[SkillFile]:
    """The target's evals.json files, trigger sets and triggers.yaml files."""
    start = target.only or (target.evals if target.is_fixed else target.root)
    evals = target.evals if inside(start, target.evals) else None
    if target.names_a_file:
        file = skill_file_at(start, target.root, evals, is_named=True)
        return [file] if file else []
    if evals and start != evals and is_case(start):
        return []
    return skill_files_under(start, target.root, evals)
