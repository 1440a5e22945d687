"""Reads a plugin's folder. As in Claude Code, a broken part is left out and the rest loads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import FileError
from ..files import inside, read_json, real, walk
from ..layout import MANIFESTS, manifest_path
from ..parsing.markdown import read_loose_markdown
from ..parsing.yamlfile import Map
from ..text import Json
from .components import Agent, Skill, switch, text
from .hooks import Hook, parse_hooks
from .plugin import Plugin, Server

_NOT_RUN = {
    "workflows": ("workflows", "workflows"),
    "LSP servers": ("lspServers", ".lsp.json"),
    "monitors": ("monitors", "monitors"),
    "channels": ("channels", None),
}


def load_plugin(root: Path) -> Plugin:
    """Never raises: what keeps the plugin from loading is its `problem`."""
    plugin = Plugin(root, root.name)
    try:
        manifest = _manifest(root)
    except FileError as error:
        plugin.problem = str(error)
        return plugin
    if (root / MANIFESTS[0]).is_file():
        plugin.name = manifest["name"]
    if manifest.get("version") is not None:
        plugin.version = str(manifest["version"])
    _PartsReader(plugin, manifest).read()
    return plugin


def _manifest(root: Path) -> Json:
    path = manifest_path(root)
    if not path:
        return {}
    manifest = read_json(path)
    if not isinstance(manifest, dict):
        raise FileError(path, 1, 'the manifest must be an object, such as {"name": "my-plugin"}')
    name = manifest.get("name")
    if path == root / MANIFESTS[0] and not (isinstance(name, str) and name.split() == [name]):
        raise FileError(path, 1, 'the manifest needs a `name` without spaces, such as "my-plugin"')
    return manifest


class _PartsReader:
    """Fills in a plugin's parts from its folder and its manifest."""

    def __init__(self, plugin: Plugin, manifest: Json) -> None:
        self.plugin = plugin
        self.manifest = manifest
        self.root = plugin.root

    def read(self) -> None:
        plugin = self.plugin
        self._read_skills()
        for segments, path, front, body in self._markdown("commands", "commands"):
            self._add_skill(":".join(segments), path, front, body, is_command=True)
        for segments, _, front, body in self._markdown("agents", "agents"):
            plugin.agents.append(Agent.from_file(plugin.name, segments, front, body))
        for _, _, front, body in self._markdown("outputStyles", "output-styles"):
            if switch(front, "force-for-plugin"):
                plugin.styles.append(body)
        for path, events in self._settings("hooks", "hooks/hooks.json"):
            if "hooks" in events or path == manifest_path(self.root):
                plugin.hooks += self._hooks(path, events)
            elif events:
                self._warn(path, 'these hooks are ignored: put the events inside {"hooks": ...}')
        servers: Json = {}
        for _, declared in self._settings("mcpServers", ".mcp.json"):
            inner = declared.get("mcpServers", declared)
            servers |= inner if isinstance(inner, dict) else {}
        plugin.servers = [Server(plugin.name, k, v) for k, v in servers.items() if type(v) is dict]
        for _, settings in self._settings("settings", "settings.json"):
            plugin.lead_agent = str(settings.get("agent") or "") or plugin.lead_agent
        options = self.manifest.get("userConfig")
        if isinstance(options, dict):
            plugin.options = {k: v for k, v in options.items() if isinstance(v, dict)}
        self._note_unsupported()

    def _read_skills(self) -> None:
        default = self.root / "skills"
        folders = [default] if default.is_dir() else [self.root]
        bare = not default.is_dir() and not manifest_path(self.root)
        seen: set[Path] = set()
        for folder in folders + self._paths("skills"):
            if (folder / "SKILL.md").is_file() and folder != default:
                found = [folder]
            elif folder.is_dir() and (folder != self.root or bare):
                found = sorted(each for each in folder.iterdir() if each.is_dir())
            else:
                continue
            for each in found:
                names = {entry.name for entry in each.iterdir()}
                if "SKILL.md" in names and each not in seen:
                    seen.add(each)
                    read = self._file(each / "SKILL.md")
                    if read:
                        own = text(read[0], "name") if each == self.root else ""
                        self._add_skill(own or each.name, each / "SKILL.md", *read)
                elif "SKILL.md" not in names and "skill.md" in map(str.lower, names):
                    self._warn(each, "this is not a skill until its file is named SKILL.md exactly")
        self.plugin.is_skill_folder = bare and self.root not in seen and bool(seen)

    def _add_skill(
        self, name: str, path: Path, front: Map, body: str, *, is_command: bool = False
    ) -> None:
        hooks = self._hooks(path, front.typed["hooks"]) if front.get("hooks") else []
        plugin = self.plugin.name
        skill = Skill(f"{plugin}:{name}", plugin, path, front, body, hooks, is_command)
        self.plugin.skills.append(skill)

    def _hooks(self, path: Path, events: Any) -> list[Hook]:
        try:
            return parse_hooks(self.plugin.name, events)
        except ValueError as error:
            self._warn(path, f"these hooks are ignored: {error}")
            return []

    def _markdown(self, key: str, default: str) -> Iterator[tuple[list[str], Path, Map, str]]:
        """Each Markdown file of a component, with the folders and stem that name it."""
        for top in self._paths(key) if key in self.manifest else [self.root / default]:
            names = sorted(name for name, _ in walk(top)) if top.is_dir() else [top.name]
            for name in names:
                path = top / name if top.is_dir() else top
                read = self._file(path) if name.endswith(".md") and path.is_file() else None
                if read:
                    yield name.removesuffix(".md").split("/"), path, *read

    def _file(self, path: Path) -> tuple[Map, str] | None:
        try:
            front, body, problem = read_loose_markdown(path)
        except FileError as error:
            self.plugin.warnings.append(f"{error} (the file is left out)")
            return None
        if problem:
            self.plugin.warnings.append(f"{problem} (its frontmatter counts as empty)")
        return front, body

    def _settings(self, key: str, default: str) -> Iterator[tuple[Path, Json]]:
        """The default JSON file, those that the manifest adds, and its inline maps."""
        usual = [real(self.root / default)] if (self.root / default).exists() else []
        for path in dict.fromkeys(usual + self._paths(key)):
            try:
                found = read_json(path)
                if not isinstance(found, dict):
                    raise FileError(path, 1, "this must be a JSON object")
                yield path, found
            except FileError as error:
                self.plugin.warnings.append(f"{error} (the file is ignored)")
        for entry in self._entries(key):
            if isinstance(entry, dict):
                yield manifest_path(self.root) or self.root, entry

    def _entries(self, key: str) -> list[Any]:
        value = self.manifest.get(key)
        return value if isinstance(value, list) else [value]

    def _paths(self, key: str) -> list[Path]:
        paths = []
        for entry in self._entries(key):
            if isinstance(entry, str):
                path = real(self.root / entry)
                if inside(path, self.root) and path.exists():
                    paths.append(path)
                else:
                    problem = f"`{key}` names {entry}, which is not in the plugin; mend the path"
                    self._warn(manifest_path(self.root) or self.root, problem)
        return paths

    def _note_unsupported(self) -> None:
        plugin = self.plugin
        experimental = self.manifest.get("experimental")
        declared = self.manifest | (experimental if isinstance(experimental, dict) else {})
        found = [hook.unsupported for hook in plugin.all_hooks if hook.unsupported]
        for label, (key, name) in _NOT_RUN.items():
            if declared.get(key) or (name and (self.root / name).exists()):
                found.append(label)
        if isinstance(self.manifest.get("commands"), dict):
            found.append("commands defined in the manifest")
        plugin.unsupported = list(dict.fromkeys(found))

    def _warn(self, path: Path, problem: str) -> None:
        self.plugin.warnings.append(f"{path}: {problem}")
