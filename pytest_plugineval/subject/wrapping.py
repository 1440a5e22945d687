"""Lays out a plugin folder for what Claude Code would not load from its own folder."""

import json
import shutil
from pathlib import Path

from ..layout import MANIFESTS
from ..text import Json, map_strings
from .plugin import Plugin

_LAID_OUT = (".claude-plugin", "skills", "SKILL.md")


def needs_wrapping(plugin: Plugin) -> bool:
    """True of a bare folder of skills, and of a plugin that only a marketplace defines."""
    return plugin.is_skill_folder or plugin.entry is not None


def link_skills(plugin: Plugin, folder: Path) -> None:
    """Gives a folder a link to each of the plugin's skills, under its name."""
    folder.mkdir(parents=True, exist_ok=True)
    for skill in plugin.skills:
        link = folder / skill.bare_id
        if not (skill.is_command or link.is_symlink()):
            link.symlink_to(skill.path.parent)


def wrap(plugin: Plugin, folder: Path) -> None:
    """Makes a new folder a plugin with the same name and parts."""
    link_skills(plugin, folder / "skills")
    manifest = {"name": plugin.name}
    if plugin.entry:
        manifest = {key: value for key, value in plugin.entry.items() if key != "skills"}
        # Claude Code follows no link out of a plugin to the files that its manifest names.
        named = {Path(path).parts[0] for path in _paths_in(manifest) if Path(path).parts}
        for entry in plugin.root.iterdir():
            if entry.name in _LAID_OUT:
                continue
            if entry.name not in named:
                (folder / entry.name).symlink_to(entry)
            elif entry.is_dir():
                shutil.copytree(entry, folder / entry.name, symlinks=True)
            else:
                shutil.copy(entry, folder / entry.name)
    (folder / MANIFESTS[0]).parent.mkdir()
    (folder / MANIFESTS[0]).write_text(json.dumps(manifest))


def _paths_in(manifest: Json) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        if text.startswith("./"):
            found.append(text)
        return text

    map_strings({key: value for key, value in manifest.items() if key != "source"}, note)
    return found
