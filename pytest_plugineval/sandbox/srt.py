"""The settings that enforce a view with srt (@anthropic-ai/sandbox-runtime)."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import SetupError
from ..files import inside
from ..text import Json
from .view import View

# srt opens this folder to every sandbox, so runs could reach each other through it.
_SHARED = "/tmp/claude"
# srt's command always limits the network. Its library does not when given only rules for files.
WITH_OPEN_NETWORK = """
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
const [library, settings, command] = process.argv.slice(1);
const { SandboxManager } = await import(library);
const { filesystem } = JSON.parse(readFileSync(settings, "utf8"));
const confined = await SandboxManager.wrapWithSandbox(command, undefined, { filesystem });
process.exit(spawnSync(confined, { shell: true, stdio: "inherit" }).status ?? 1);
"""


def settings(view: View, domains: Sequence[str]) -> Json:
    """The contents of srt's settings file. Raises SetupError for a path that it would misread."""
    paths: dict[str, list[str]] = {"read": [], "write": [], "hide": []}
    for path, mode in view.changes():
        if re.search(r"[*?\[\]]", str(path)):
            raise SetupError(
                f"srt would take {path} for a pattern and not enforce its rule; "
                "rename it so that it has none of * ? [ ]"
            )
        paths[mode].append(_spelling(path, view) if mode == "hide" else str(path))
    if view.rules.get(Path("/")) == "read":
        paths["read"].remove("/")
    else:
        paths["hide"].append("/")
    # To srt, allowing a link allows all of its target.
    links = [str(p) for p in view.links if view.around(p) == "hide" and view.shows_all_of(p)]
    return {
        "network": {
            "allowedDomains": list(domains),
            "deniedDomains": [],
            "allowLocalBinding": True,  # for a test server on macOS; Linux has its own loopback
        },
        "filesystem": {
            "denyRead": [*paths["hide"], f"{_SHARED}/*"],
            "allowRead": [*paths["read"], *paths["write"], *links],
            "allowWrite": paths["write"],
            "denyWrite": [_SHARED],
        },
    }


def _spelling(hidden: Path, view: View) -> str:
    """On macOS, srt lets a folder show inside a hidden part of a readable one only by pattern."""
    shown = [p for p, mode in view.rules.items() if mode != "hide" and p != Path("/")]
    nested = any(inside(hidden, p) for p in shown) and any(inside(p, hidden) for p in shown)
    return f"{hidden}/*" if nested and sys.platform == "darwin" else str(hidden)
