"""Checks what Claude Code says it has loaded, before the run spends anything."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import SetupError
from ...processes.machine import MachineBusy, says_shortage
from ...text import Json, one_line
from ...transcript import Transcript
from ..assignment import Assignment

_TIMED_OUT = re.compile(r"timed? ?out", re.IGNORECASE)


def check_plugins(init: Json, assignment: Assignment, transcript: Transcript) -> None:
    """A run without its plugin would be scored as the plugin's."""
    problems = [each["message"] for each in init.get("plugin_errors", [])]
    loaded = [each for each in init["plugins"] if each["path"] != "builtin"]
    wanted = [plugin for plugin in assignment.plugins if not plugin.is_project]
    if len(loaded) < len(wanted):
        reason = "; ".join(problems) or "it gave no reason"
        raise SetupError(
            f"Claude Code did not load the plugin ({reason}); "
            "`claude plugin validate` shows what to mend"
        )
    if not any(plugin.warnings for plugin in wanted):  # ours say the same, with file and line
        for problem in problems:
            problem = problem.replace(str(assignment.workspace.folders.root.parent), "…")
            transcript.warn(one_line(f"Claude Code says of the plugin: {problem}", 400))


def explained(server: Json, errors: Mapping[str, str], logs: Path) -> Json:
    """A server's state for the trace. Raises SetupError unless it started or is itself broken.

    `errors` has what Claude Code says of each server, and `logs` the last words of each.
    """
    name = server["name"]
    if server["status"] == "connected":
        return server
    error = errors.get(name) or server["status"]
    if server["status"] == "pending" or _TIMED_OUT.search(error):
        raise SetupError(
            f"the MCP server {name} gave no answer in time; "
            "try its command, or lower --eval-concurrency if the machine is busy"
        )
    log = logs / name
    printed = log.read_text("utf-8", "replace") if log.is_file() else ""
    reason = one_line(printed[-300:] or error, 300)
    if says_shortage(f"{printed} {error}"):
        raise MachineBusy(f"the MCP server {name} had no room to run ({reason})")
    return {"name": name, "status": "failed", "error": reason}
