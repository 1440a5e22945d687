"""Finds a plugin that Claude Code has installed, by `name` or `name@marketplace`."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import FileError, UsageError
from ..files import inside, read_json, real
from ..layout import is_plugin


def find_installed(wanted: str, environ: Mapping[str, str]) -> Path:
    """The plugin's folder. Raises UsageError unless exactly one fits."""
    home = Path(environ.get("HOME") or Path.home())
    config = Path(environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")
    plugins = Path(environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or config / "plugins")
    known = _registered(plugins / "installed_plugins.json")
    for folder in filter(is_plugin, (config / "skills").glob("*")):
        known[f"{folder.name}@skills-dir"] = folder
    fitting = [name for name in known if wanted in (name, name.rpartition("@")[0])]
    if len(fitting) > 1:
        raise UsageError(f"several plugins are named {wanted}; give one of {', '.join(fitting)}")
    if not fitting:
        listed = f" (installed: {', '.join(sorted(known))})" if known else ""
        raise UsageError(f"{wanted} is neither a path nor an installed plugin{listed}")
    if not known[fitting[0]].is_dir():
        raise UsageError(f"{fitting[0]} should be at {known[fitting[0]]}; install it again")
    return real(known[fitting[0]])


def _registered(path: Path) -> dict[str, Path]:
    if not path.exists():
        return {}
    try:
        found = {}
        for name, entry in read_json(path)["plugins"].items():
            installs = entry if isinstance(entry, list) else [entry]
            here = [i for i in installs if inside(Path.cwd(), Path(i.get("projectPath", "/-")))]
            for install in (here or installs)[:1]:
                found[name] = Path(install["installPath"])
    except (FileError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"{path} cannot be read ({error}); give the plugin's path") from None
    return found
