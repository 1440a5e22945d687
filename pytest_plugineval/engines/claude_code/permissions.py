"""Holds Claude Code's tools to the run's grants, in two layers.

`refusal` applies the rules that both engines share, to each call as the model made it. `allowances`
and `denials` say the same in Claude Code's own terms, which also cover what no callback sees: input
that a plugin's hook has rewritten, and the commands in a skill's text.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...files import inside, real
from ...permissions import shell_rules
from ...permissions.access import PROTECTED
from ...permissions.grants import WRITERS, canonical, domain_fits
from ...text import Json
from ...workspace.workspace import Workspace
from ..assignment import Assignment


def tools(workspace: Workspace) -> list[str]:
    """The built-in tools that Claude Code is to offer."""
    # Claude Code describes MCP tools and its rarer ones only when the model searches for them.
    search = [] if workspace.grants.withholds("ToolSearch") else ["ToolSearch"]
    return [*workspace.grants.offered, *search]


def allowances(assignment: Assignment, saved_output: Path) -> list[str]:
    """The run's grants as Claude Code's `allow` rules."""
    workspace = assignment.workspace
    grants = assignment.workspace.grants
    access = workspace.access
    allow = [f"Read({_tree(p)})" for p in (access.tmp, *access.add_dirs, *access.readable)]
    # Claude Code wants a rule for a link as well as for its target.
    allow += [f"Read({_tree(link)})" for link in workspace.add_dir_links]
    allow += [f"Read({_tree(saved_output)})", *assignment.mocks.mocks]
    allow += ["Skill"] if grants.lists("Skill") else []
    for tool, pattern in grants.rules:
        if tool in WRITERS:
            allow += [f"Edit({_anchored(pattern, access.workspace)})"]
            allow += [f"Edit({_tree(access.tmp)})"]
        elif tool in ("Bash", "WebFetch", "WebSearch") or re.match(r"mcp__(?!\*$)", tool):
            allow.append(tool if pattern is None else f"{tool}({pattern})")
    allow += [f"Read({_anchored(pattern, access.workspace)})" for pattern in access.read_rules]
    return list(dict.fromkeys(allow))


def denials(workspace: Workspace) -> list[str]:
    """What the run may never do, as Claude Code's `deny` rules."""
    grants = workspace.grants
    access = workspace.access
    shown = [access.workspace, access.tmp, *access.add_dirs]
    hidden = [path for folder in access.hidden for path in _all_but(folder, shown)]
    hidden.append(Path("/proc"))  # where Claude Code's own environment can be read
    deny = [f"Read({form(path)})" for path in hidden for form in (_exact, _tree)]
    deny += [f"Edit({_tree(path)})" for path in (*workspace.plugins, *access.add_dirs)]
    deny += [f"Edit({_exact(access.workspace)}/**/{name})" for name in sorted(PROTECTED)]
    return [*deny, *grants.withheld, *([] if "Bash" in grants.offered else ["Bash"])]


def refusal(assignment: Assignment, saved_output: Path, call: Json) -> str | None:
    """Why a call is refused, or None. `call` is a PreToolUse hook's input."""
    workspace = assignment.workspace
    given = call["tool_input"]
    cwd = Path(call["cwd"])
    grants = workspace.grants
    access = workspace.access
    tool = canonical(call["tool_name"])

    def path(text: str) -> Path:
        return cwd / re.sub(r"^~(?=/|$)", lambda _: str(workspace.folders.home), text.strip())

    if tool == "Bash":
        patterns = grants.patterns("Bash")
        return shell_rules.refusal(given["command"], patterns, workspace.shell_access, cwd)
    if tool in WRITERS:
        return access.write_refusal(path(given.get("file_path") or given["notebook_path"]))
    if tool == "Read":
        file = path(given["file_path"])
        return None if inside(real(file), saved_output) else access.read_refusal(file)
    if tool in ("Glob", "Grep"):
        root = path(given.get("path") or ".")
        if tool == "Glob":  # the folders that a pattern spells out move the search there
            root /= re.sub(r"[^/]*([*?[{].*)?$", "", given["pattern"], count=1, flags=re.DOTALL)
        return None if inside(real(root), saved_output) else access.search_refusal(root)
    if tool == "WebFetch":  # Claude Code has a list of sites that it would fetch without a rule
        if not any(p is None or domain_fits(p, given["url"]) for p in grants.patterns(tool)):
            return f"{given['url']} is not among the domains that this run may fetch."
    elif tool == "Agent" and given.get("isolation"):
        return "Agents cannot be isolated in this run; leave `isolation` out."
    elif (
        tool.startswith("mcp__")
        and tool not in assignment.mocks.mocks
        and not grants.allows_mcp(tool)
    ):
        return f"{tool} was not granted in this run; it needs --eval-allow-tools {tool}"
    return None


def _exact(path: Path) -> str:
    """A bracket would end the rule however it is escaped, so a wildcard stands in for it."""
    return "/" + re.sub(r"[\\*\[\]()]", "?", str(path))


def _tree(folder: Path) -> str:
    return f"{_exact(folder)}/**"


def _anchored(pattern: str | None, workspace: Path) -> str:
    """At the workspace, wherever the shell has moved to since."""
    if pattern is None:
        return _tree(workspace)
    if pattern.startswith("//"):
        return pattern
    anywhere = "" if "/" in pattern.rstrip("/") else "**/"
    return f"{_exact(workspace)}/{anywhere}{pattern.removeprefix('./').removeprefix('/')}"


def _all_but(folder: Path, shown: Sequence[Path]) -> Iterator[Path]:
    """A denial beats every allowance, so it must go around the folders that stay readable."""
    if not any(inside(path, folder) for path in shown):
        yield folder
    elif folder not in shown:
        for entry in folder.iterdir():
            yield from _all_but(entry, shown)
