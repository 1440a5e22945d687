"""Whether a rule such as `Bash(git *)` or `Write(docs/**)` describes a call."""

from fnmatch import fnmatchcase

from ...files import real
from ...permissions.access import path_fits
from ...permissions.grants import Rule, domain_fits, names_tool
from ...text import Json
from .directory import WorkingDirectory


def rule_fits(rule: Rule, tool: str, given: Json, directory: WorkingDirectory) -> bool:
    """`given` is the call's input."""
    if not names_tool(rule.tool, tool) or rule.pattern is None:
        return names_tool(rule.tool, tool)
    if tool == "Bash":
        from ...permissions.shell_rules import any_part_fits

        return any_part_fits(given["command"], rule.pattern)
    if tool == "WebFetch":
        return domain_fits(rule.pattern, given["url"])
    if tool in ("Agent", "Skill"):
        name = given.get("skill") or given.get("subagent_type") or "general-purpose"
        return fnmatchcase(name, rule.pattern.removesuffix(" *"))
    path = given.get("file_path") or given.get("notebook_path") or given.get("path") or "."
    return path_fits(
        rule.pattern, real(directory.resolve(str(path))), directory.workspace.folders.work
    )
