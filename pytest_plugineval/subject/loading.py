"""Loads a plugin as Claude Code does: some slips cost a part of it, and others all of it."""

import contextlib
from dataclasses import replace
from pathlib import Path

from ..errors import FileError
from ..layout import MANIFESTS, is_plugin
from ..parsing.jsonfile import JsonFile
from .configuration import read_configuration
from .manifest import Manifest
from .marketplace import entry_for, local_entries
from .parts import read_parts
from .plugin import Plugin
from .reading import Reading


def load_plugin(root: Path, *, as_project: bool = False) -> Plugin:
    """A plugin, a skill or a folder of skills. What keeps it from loading is its `problem`.

    `as_project` loads only skills, under their bare names, as those in .claude/skills always are.
    """
    if as_project or (root.parts[-2:] == (".claude", "skills") and not is_plugin(root)):
        owners = (part for part in reversed(root.parts[1:]) if part not in (".claude", "skills"))
        plugin = Plugin(root, next(owners, "skills"), is_project=True)
        _read(plugin)
        return plugin
    return _load(root, None if is_plugin(root) else entry_for(root))


def marketplace_plugins(folder: Path) -> list[Plugin]:
    """The plugins that lie in a marketplace's folder; several may share a root."""
    try:
        return [_load(root, entry) for root, entry in local_entries(folder)]
    except FileError as error:
        return [Plugin(folder, folder.name, problem=str(error))]


def load_copy(plugin: Plugin, root: Path) -> Plugin:
    """The same plugin, read from a copy of its folder. Its messages name the user's own files."""
    if plugin.problem:
        return replace(plugin, root=root, copied_from=plugin.origin)
    copy = Plugin(root, plugin.name, plugin.version, is_project=plugin.is_project)
    copy.manifest = plugin.manifest
    copy.copied_from = plugin.origin
    _read(copy)
    copy.warnings = plugin.warnings
    return copy


def _load(root: Path, entry: Manifest | None) -> Plugin:
    plugin = Plugin(root, root.name, manifest=entry)
    if (root / MANIFESTS[0]).is_file():
        try:
            plugin.manifest = Manifest(JsonFile.read(root / MANIFESTS[0]))
        except FileError as error:
            plugin.problem = str(error)
            return plugin
    elif not entry and (root / MANIFESTS[1]).is_file():
        _note_misplaced_manifest(plugin)
    _read(plugin)
    return plugin


def _read(plugin: Plugin) -> None:
    reading = Reading(plugin)
    manifest = plugin.manifest
    if manifest:
        slips = list(manifest.slips())
        reading.refusals += [manifest.error(*slip) for slip in slips]
        if all(slip.keys not in ((), ("name",)) for slip in slips):
            plugin.name = manifest.fields["name"]
        if manifest.fields.get("version") is not None:
            plugin.version = str(manifest.fields["version"])
    if not reading.refusals:
        read_parts(reading)
        if not plugin.is_project:
            read_configuration(reading)
    problems = [
        f"{error.path}:{error.line}: Claude Code would not load this plugin: {error.problem}"
        for error in reading.refusals
    ]
    plugin.problem = "\n".join(dict.fromkeys(problems)) or None


def _note_misplaced_manifest(plugin: Plugin) -> None:
    """A plugin.json at the root marks a plugin, and Claude Code reads no name or part from it."""
    with contextlib.suppress(FileError):
        manifest = Manifest(JsonFile.read(plugin.root / MANIFESTS[1]))
        fields = manifest.fields
        if fields.get("version") is not None:
            plugin.version = str(fields["version"])
        names_parts = fields.keys() & {"skills", "commands", "agents", "hooks", "mcpServers"}
        if names_parts or fields.get("name", plugin.name) != plugin.name:
            problem = f"Claude Code reads no name or part from here; move this to {MANIFESTS[0]}"
            plugin.warnings.append(str(manifest.error((), problem)))
