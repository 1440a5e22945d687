"""The plugins that a repository's marketplace.json lists."""

from pathlib import Path

from ..errors import FileError
from ..files import inside, real
from ..parsing.jsonfile import JsonFile
from .manifest import Manifest

MARKETPLACE = ".claude-plugin/marketplace.json"


def local_entries(folder: Path) -> list[tuple[Path, Manifest]]:
    """Each plugin that lies in this marketplace's folder, with its entry. Raises FileError."""
    if not (folder / MARKETPLACE).is_file():
        return []
    file = JsonFile.read(folder / MARKETPLACE)
    catalog = file.value if isinstance(file.value, dict) else {}
    if not isinstance(catalog.get("plugins"), list):
        cure = 'write {"plugins": [{"name": "my-plugin", "source": "./my-plugin"}]}'
        raise file.error(("plugins",), f"`plugins` must be a list; {cure}")
    metadata = catalog.get("metadata")
    shelf = str(metadata.get("pluginRoot", ".")) if isinstance(metadata, dict) else "."
    found = []
    for index in range(len(catalog["plugins"])):
        entry = Manifest(file, ("plugins", index))
        source = entry.fields.get("source")
        if isinstance(source, str) and "\0" not in source + shelf:
            root = real(folder / source if source.startswith(".") else folder / shelf / source)
            if inside(root, real(folder)) and root.is_dir():
                found.append((root, entry))
    return found


def entry_for(root: Path) -> Manifest | None:
    """The entry of the nearest marketplace that defines this folder, if exactly one does."""
    top = next((each for each in (root, *root.parents) if (each / MARKETPLACE).is_file()), None)
    try:
        entries = [entry for source, entry in local_entries(top) if source == root] if top else []
    except FileError:
        return None
    return entries[0] if len(entries) == 1 else None
