"""Reads the JSON parts of a plugin: its hooks, MCP servers, settings and options."""

import codecs
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import FileError
from ..files import real
from ..parsing.jsonfile import JsonFile, Keys
from ..text import Json
from .hooks import DeclaredHooks
from .plugin import Server
from .reading import Reading
from .shapes import server_slips

_NOT_RUN = {
    "workflows": ("workflows", "workflows"),
    "LSP servers": ("lspServers", ".lsp.json"),
    "monitors": ("monitors", "monitors"),
    "channels": ("channels", None),
}


def read_configuration(reading: Reading) -> None:
    """After the skills, whose hooks count among the plugin's."""
    plugin = reading.plugin
    _read_hooks(reading)
    _read_servers(reading)
    files = [file.value for file in _files(reading, "settings", "settings.json")]
    for settings in [reading.fields.get("settings"), *files]:
        if isinstance(settings, dict) and isinstance(settings.get("agent"), str):
            plugin.lead_agent = settings["agent"] or plugin.lead_agent
    plugin.options = reading.fields.get("userConfig", {})
    plugin.unsupported = list(dict.fromkeys([*plugin.unsupported, *_not_run(reading)]))


def _read_hooks(reading: Reading) -> None:
    name = reading.plugin.name
    for file in _files(reading, "hooks", "hooks/hooks.json"):
        if file.path.read_bytes().startswith(codecs.BOM_UTF8):
            cure = "save the file as UTF-8 without a byte-order mark"
            reading.warn(file.error((), f"Claude Code ignores these hooks; {cure}"))
            continue
        declared = DeclaredHooks(name, file.path)
        declared.read_file(file.value)
        _take_hooks(reading, declared, file.error)
        if isinstance(file.value, dict) and file.value.get("modules"):
            reading.plugin.unsupported.append("hook modules")
    for keys, events in reading.entries("hooks"):
        if isinstance(events, dict):
            declared = DeclaredHooks(name, reading.manifest_path)
            declared.read_events(events, keys)
            _take_hooks(reading, declared, reading.in_manifest)


def _take_hooks(
    reading: Reading, declared: DeclaredHooks, locate: Callable[[Keys, str], FileError]
) -> None:
    reading.plugin.hooks += declared.hooks
    reading.refusals += [locate(*slip) for slip in declared.fatal]
    for slip in [] if declared.fatal else declared.ignored:
        reading.warn(locate(*slip), "these hooks are ignored: ")


def _read_servers(reading: Reading) -> None:
    servers: Json = {}
    for file in _files(reading, "mcpServers", ".mcp.json"):
        servers |= _servers_in(reading, file)
    for _, inline in reading.entries("mcpServers"):
        if isinstance(inline, dict):
            servers |= inline
    plugin = reading.plugin
    plugin.servers = [Server(plugin.name, name, config) for name, config in servers.items()]


def _servers_in(reading: Reading, file: JsonFile) -> Json:
    keys: Keys = ()
    declared: Any = file.value
    if isinstance(declared, dict) and "mcpServers" in declared:
        keys = ("mcpServers",)
        declared = declared["mcpServers"]
    if not isinstance(declared, dict):
        reading.warn(file.error(keys, 'this is ignored; write {"mcpServers": {"NAME": {...}}}'))
        return {}
    servers = {}
    for name, config in declared.items():
        slip = next(server_slips(config, (*keys, name)), None)
        if not slip:
            servers[name] = config
        elif name != "$schema":
            reading.warn(file.error(*slip), "this server is left out: ")
    return servers


def _files(reading: Reading, key: str, default: str) -> Iterator[JsonFile]:
    """The default JSON file, and those that the manifest adds."""
    usual = [reading.root / default] if (reading.root / default).is_file() else []
    named = (reading.path(*entry) for entry in reading.entries(key) if _is_json(entry[1]))
    paths: dict[Path, Path] = {real(path): path for path in [*usual, *filter(None, named)]}
    for path in paths.values():
        try:
            yield JsonFile.read(path)
        except FileError as error:
            reading.warn(error, "this file is ignored: ")


def _is_json(entry: Any) -> bool:
    return isinstance(entry, str) and entry.endswith(".json")


def _not_run(reading: Reading) -> Iterator[str]:
    """What the api engine does not run."""
    experimental = reading.fields.get("experimental")
    declared = reading.fields | (experimental if isinstance(experimental, dict) else {})
    yield from (hook.unsupported for hook in reading.plugin.all_hooks if hook.unsupported)
    for label, (key, name) in _NOT_RUN.items():
        if declared.get(key) or (name and (reading.root / name).exists()):
            yield label
    if any(isinstance(v, str) and not _is_json(v) for _, v in reading.entries("mcpServers")):
        yield "MCP bundles"
