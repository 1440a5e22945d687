"""What the readers of a plugin's parts share: its manifest's paths, and where slips go."""

import os
from pathlib import Path
from typing import Any

from ..errors import FileError
from ..files import inside, real
from ..layout import MANIFESTS
from ..parsing.jsonfile import Keys
from ..text import Json, compact
from .plugin import Plugin


class Reading:
    """A plugin that is being filled in."""

    def __init__(self, plugin: Plugin) -> None:
        self.plugin = plugin
        self.root = plugin.root
        self.fields: Json = plugin.manifest.fields if plugin.manifest else {}
        self.refusals: list[FileError] = []
        """The slips for which Claude Code loads none of the plugin."""

    @property
    def manifest_path(self) -> Path:
        return self.root / MANIFESTS[0]

    def warn(self, slip: FileError, outcome: str = "") -> None:
        """Notes a slip that costs only a part."""
        self.plugin.warnings.append(f"{slip.path}:{slip.line}: {outcome}{slip.problem}")

    def in_manifest(self, keys: Keys, problem: str) -> FileError:
        assert self.plugin.manifest
        return self.plugin.manifest.error(keys, problem)

    def entries(self, key: str) -> list[tuple[Keys, Any]]:
        """The values of a field of the manifest, each with its place."""
        return self.plugin.manifest.entries(key) if self.plugin.manifest else []

    def paths(self, key: str) -> list[Path]:
        """Those that a field of the manifest names, and that Claude Code follows."""
        named = (self.path(at, entry) for at, entry in self.entries(key) if isinstance(entry, str))
        return list(dict.fromkeys(filter(None, named)))

    def path(self, keys: Keys, written: str) -> Path | None:
        """With its links unresolved, because a link's own name is the part's."""
        path = Path(os.path.normpath(self.root / written))
        if "\\" in written:
            cure = "use / between folders"
        elif not os.path.exists(path):
            cure = "nothing is there, so mend the path"
        elif not inside(real(path), real(self.root)):
            cure = "it leads out of the plugin, so move what it names inside"
        else:
            return path
        self.warn(self.in_manifest(keys, f"{compact(written)} in `{keys[0]}` is left out: {cure}"))
        return None
