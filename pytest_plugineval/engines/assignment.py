"""What an engine is given for one run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..llm.run_client import RunClient
from ..mocks.responder import Responder
from ..processes.javascript import JavaScript
from ..runs.task import Task
from ..subject.components import Agent, Skill, find_skill
from ..subject.plugin import Plugin, Server, fill
from ..text import Json, compact, map_strings
from ..workspace.workspace import Workspace
from .simulated_user import SimulatedUser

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
    user: SimulatedUser | None = None

    @property
    def lead(self) -> Agent | None:
        """The plugin agent that leads the conversation, if this arm has one."""
        for plugin in self.plugins:
            name = self.task.agent or plugin.lead_agent
            for agent in plugin.agents:
                if name and agent.answers_to(name):
                    return agent
        return None

    @property
    def skills(self) -> list[Skill]:
        return [skill for plugin in self.plugins for skill in plugin.skills]

    @property
    def messages(self) -> list[str]:
        """What the user says. If the task is handed a skill that this arm has, that comes first."""
        first, *later = self.task.messages
        wanted = (skill for skill in self.skills if skill.id == self.task.handed_skill)
        skill = max(wanted, key=lambda each: not each.is_command, default=None)
        if not skill or find_skill(self.skills, first.split()[0] if first[:1] == "/" else ""):
            return self.task.messages
        body = fill(skill.body, self.skill_variables(skill))
        handed = (
            f"Follow the skill {skill.id} for the request below. It is loaded already.\n\n"
            f"<skill>\n{skill.heading}{body}\n</skill>"
        )
        return [f"{handed}\n\n{first}", *later]

    def skill_variables(self, skill: Skill) -> dict[str, str]:
        """What `${NAME}` stands for in a skill's text."""
        folder = {"CLAUDE_SKILL_DIR": str(skill.own_folder)} if skill.own_folder else {}
        return self.variables(skill.plugin, for_model=True) | folder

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
                argv = [config["command"], *config.get("args", [])]
                env = self.workspace.env | config["env"]
                confined = self.workspace.plugin_code.server_command(argv, env)
                config["command"] = confined[0]
                config["args"] = confined[1:]
        return list(unique.values())

    def _filled(self, server: Server) -> Json:
        """With `${NAME}` and `${NAME:-default}` filled in; an unknown name stays as written."""
        variables = self.workspace.env | self.variables(server.plugin)

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            return variables.get(name) or (found[0] if default is None else default)

        config: Json = map_strings(server.config, lambda text: _VARIABLE.sub(value, text))
        return config
