"""Lays out a run's private configuration, and words the command that starts Claude Code on it."""

import json
import re
import uuid
from pathlib import Path

from ...clock import timestamp
from ...layout import MANIFESTS
from ...runs.user import ASK_TOOL
from ...subject.plugin import Plugin
from ...subject.wrapping import link_skills, needs_wrapping, wrap
from ...text import Json
from ...workspace.folders import git_precautions
from ..assignment import Assignment
from . import permissions, servers, user_answers
from .declarations import rewrite

_FLAGS = (
    "--permission-mode=dontAsk",
    "--setting-sources=user",  # the run's own folder; nothing from the workspace or above it
    "--strict-mcp-config",
    "--include-hook-events",  # or it would not say that a hook failed
)
_SWITCHES = {
    # As under `claude plugin eval`: a hook's `allow` and a skill's allowed-tools grant nothing.
    "CLAUDE_CODE_EVAL_CONFINED": "1",
    # Every command goes through the bridge, when it is asked for.
    "CLAUDE_CODE_DISABLE_IN_PROCESS_SHELL_READS": "1",
    "CLAUDE_CODE_DISABLE_SHELL_HEAD_START": "1",
    "MCP_CONNECTION_NONBLOCKING": "0",  # or a slow start would hide a server's tools
}


class Launch:
    """One run's configuration, in a folder beside its home, where no tool or command can write."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._workspace = assignment.workspace
        self.folder = assignment.workspace.folders.root / "claude"
        self.config = self.folder / "config"
        self.saved_output = self.config / "projects"  # where long tool results go

    @property
    def variables(self) -> dict[str, str]:
        """The run's own part of Claude Code's environment."""
        # Claude Code runs git outside the sandbox, in a repository that commands can configure.
        variables = self._workspace.env | _SWITCHES | git_precautions(self._workspace.env)
        # Claude Code sets these for its children, and would take itself for one.
        del variables["CLAUDECODE"], variables["CLAUDE_CODE_SESSION_ID"]
        if self._assignment.task.instructions:
            variables["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        else:
            variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"] = "1"
        if "TaskCreate" in self._workspace.grants.offered:
            variables["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
        return variables

    def prepare(self) -> list[str]:
        """Writes the files, and returns the flags that name them."""
        assignment = self._assignment
        roots = [self._loadable(plugin) for plugin in assignment.plugins if not plugin.is_project]
        skills = [self._link_skills(plugin) for plugin in assignment.plugins if plugin.is_project]
        # The model is told these paths, so its tools and commands must be able to follow them.
        shown = [*self._workspace.plugins, *roots, *skills, *([self._data()] if roots else [])]
        self._workspace.plugins = list(dict.fromkeys(shown))
        self.saved_output.mkdir(parents=True)
        self._write("config/settings.json", json.dumps(self._settings()))
        values: Json = {
            "model": assignment.model,
            "session-id": None if assignment.task.history else self._workspace.session_id,
            "max-turns": assignment.task.max_turns,
            "effort": assignment.task.effort,
            "agent": assignment.lead and assignment.lead.id,
            "mcp-config": self._write(
                "servers.json", json.dumps(servers.configuration(assignment))
            ),
        }
        appended = self._appended()
        if appended:
            values["append-system-prompt-file"] = self._write("appended.md", appended)
        if assignment.task.instructions:
            values["add-dir"] = self._write(
                "project/CLAUDE.md", assignment.task.instructions
            ).parent
        if assignment.task.history:
            values["resume"] = self._write("history.jsonl", self._history())
        flags = list(_FLAGS)
        tools = permissions.tools(self._workspace)
        if assignment.task.offers_questions:
            flags.append(user_answers.FLAG)
            tools.append(ASK_TOOL)
        return [
            *flags,
            f"--tools={','.join(tools)}",
            # Allowances count only on the command line.
            *(
                f"--allowed-tools={rule}"
                for rule in permissions.allowances(assignment, self.saved_output)
            ),
            *(f"--plugin-dir={root}" for root in roots),
            *(f"--{flag}={value}" for flag, value in values.items() if value),
        ]

    def _settings(self) -> Json:
        user_config = self._assignment.task.user_config
        configs = {}
        for plugin in self._assignment.plugins:
            options = {key: value for key, value in user_config.items() if key in plugin.options}
            if options:
                configs[f"{plugin.name}@inline"] = {"options": options}
        return {
            "permissions": {"deny": permissions.denials(self._workspace)},
            "pluginConfigs": configs,
        }

    def _loadable(self, plugin: Plugin) -> Path:
        """A folder of skills is no plugin to Claude Code, so it gets one around it."""
        if not needs_wrapping(plugin):
            return plugin.root
        root = self.folder / "plugins" / plugin.name
        wrap(plugin, root)
        rewrite(root / MANIFESTS[0], scratch=self.folder)
        return root

    def _link_skills(self, project: Plugin) -> Path:
        """As the user's own skills, which like a project's go by their bare names."""
        folder = self.config / "skills"
        link_skills(project, folder)
        return folder

    def _data(self) -> Path:
        """Claude Code's folder for plugins' data, with a link to each one's in the run's home."""
        folder = self.config / "plugins/data"
        folder.mkdir(parents=True)
        for name in {plugin.name for plugin in self._assignment.plugins}:
            link = folder / (re.sub(r"[^A-Za-z0-9_-]", "-", name) + "-inline")
            link.symlink_to(self._workspace.folders.plugin_data(name))
        return folder

    def _appended(self) -> str:
        folders = [f"You may also read the files in {path}" for path in self._workspace.add_dirs]
        return "\n\n".join(filter(None, [*folders, self._assignment.task.append_system_prompt]))

    def _history(self) -> str:
        """As a session file: each message names the one before it."""
        common = {"sessionId": self._workspace.session_id, "timestamp": timestamp()}
        lines = []
        parent = None
        for message in self._assignment.task.history or []:
            own = str(uuid.uuid4())
            if message["role"] == "assistant":
                message = message | {"id": own, "model": self._assignment.model}
            line = {"type": message["role"], "message": message, "uuid": own, "parentUuid": parent}
            lines.append(json.dumps(common | line) + "\n")
            parent = own
        return "".join(lines)

    def _write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "replace")
        return path
