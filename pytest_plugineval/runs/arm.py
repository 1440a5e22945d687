"""One side of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..mocks.files import Mock
from ..permissions.grants import canonical
from ..subject.components import find_skill
from ..subject.plugin import Plugin
from ..transcript import ToolCall
from .task import Task


@dataclass(frozen=True, eq=False)
class Arm:
    """All that may differ between runs of one task that are compared with each other."""

    name: str
    model: str
    """The agent's model, as an id or an alias."""
    plugins: Sequence[Plugin] = ()
    mocks: Sequence[Mock] = ()
    compared_with: "Arm | None" = None
    """Should the two arms prove alike, they still never share a stored run."""
    role: str | None = None
    """`with` or `without`, where its name also has to tell one model from another."""
    neighbours: int = 0
    """So many of its plugins, the last ones, are only there to compete and are not under test."""
    is_confirming: bool = False
    """Its runs are evidence about this arm and `compared_with`, so they share no stored run with
    any other comparison, nor with the runs that screened for this one."""

    @property
    def side(self) -> str:
        """What graders know it as."""
        return self.role or self.name

    @property
    def under_test(self) -> list[Plugin]:
        return list(self.plugins[: len(self.plugins) - self.neighbours])

    def has_fired(self, task: Task, calls: Sequence[ToolCall]) -> bool | None:
        """Whether a run used a skill, agent or MCP tool of the plugins; None if it is moot."""
        skills = [skill for plugin in self.under_test for skill in plugin.skills]
        agents = [agent.id for plugin in self.under_test for agent in plugin.agents]
        servers = [server for plugin in self.under_test for server in plugin.servers]
        if task.handed_skill or not (skills or agents or servers):
            return None
        server_prefixes = tuple(f"mcp__{server.full_name}__" for server in servers)

        def uses_plugin(call: ToolCall) -> bool:
            if call.name == "Skill":
                return bool(find_skill(skills, str(call.input.get("skill"))))
            if canonical(call.name) == "Agent":
                return call.input.get("subagent_type") in agents
            return call.name.startswith(server_prefixes)

        commands = [message.split()[0] for message in task.messages if message.startswith("/")]
        return any(find_skill(skills, each) for each in commands) or any(map(uses_plugin, calls))
