"""What an engine is given for one run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..llm.run_client import RunClient
from ..mocks.responder import Responder
from ..processes.javascript import JavaScript
from ..runs.task import Task
from ..subject.components import Agent
from ..subject.plugin import Plugin, Server
from ..text import Json, compact, map_strings
from ..workspace.workspace import Workspace

_VARIABLE = re.compile(r"\$\{([\w.]+)(?::-([^}]*))?\}")


@dataclass(frozen=True)
class Assignment:
    """A task, what its arm adds, and the services that it may use. It knows no grader."""

    task: Task
    model: str
    helper_model: str
    """Answers prompt hooks and WebFetch."""
    plugins: Sequence[Plugin]
    servers: list[Server]
    """The real MCP servers to start."""
    mocks: Responder
    workspace: Workspace
    client: RunClient
    javascript: JavaScript

    @property
    def lead(self) -> Agent | None:
        """The plugin agent that leads the conversation, if this arm has one."""
        for plugin in self.plugins:
            name = self.task.agent or plugin.lead_agent
            for agent in plugin.agents:
                if name and agent.answers_to(name):
                    return agent
        return None

    def variables(self, plugin_name: str, *, for_model: bool = False) -> dict[str, str]:
        """What `${NAME}` stands for in a plugin's files. The model is shown no sensitive option."""
        plugin = next(each for each in self.plugins if each.name == plugin_name)
        folders = self.workspace.folders
        variables = {
            "CLAUDE_PLUGIN_ROOT": str(plugin.root),
            "CLAUDE_PLUGIN_DATA": str(folders.plugin_data(plugin.name)),
            "CLAUDE_PROJECT_DIR": str(folders.work),
        }
        for key, value in plugin.option_values(self.task.user_config).items():
            if not (for_model and plugin.options[key].get("sensitive")):
                variables[f"user_config.{key}"] = value
        return variables

    @property
    def server_configs(self) -> list[tuple[Server, Json]]:
        """How to start each real server. Those that are configured alike start once."""
        unique: dict[str, tuple[Server, Json]] = {}
        for server in self.servers:
            config = self._filled(server)
            unique.setdefault(compact(config, sort_keys=True), (server, config))
            if "command" in config:
                variables = self.variables(server.plugin)
                paths = {name: value for name, value in variables.items() if name.isupper()}
                own = config["env"] if isinstance(config.get("env"), dict) else {}
                config["env"] = paths | {name: str(value) for name, value in own.items()}
        return list(unique.values())

    def _filled(self, server: Server) -> Json:
        """With `${NAME}` and `${NAME:-default}` filled in; an unknown name stays as written."""
        variables = self.workspace.env | self.variables(server.plugin)

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            return variables.get(name) or (found[0] if default is None else default)

        config: Json = map_strings(server.config, lambda text: _VARIABLE.sub(value, text))
        return config
