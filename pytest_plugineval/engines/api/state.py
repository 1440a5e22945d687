"""What the conversations of one run share."""

from ...llm.models import has_web_search
from ...runs.user import ASK_TOOL
from ...text import Json
from ...transcript import Transcript
from ..assignment import Assignment
from . import prompts
from .background import BackgroundTasks
from .directory import WorkingDirectory
from .hooks import Hooks
from .model_access import ModelAccess
from .servers import Connection
from .tools.ask import AskUser
from .tools.base import Tool
from .tools.catalog import BUILT_IN_TOOLS


class RunState:
    """The main conversation and its subagents' all work on this."""

    def __init__(self, assignment: Assignment, transcript: Transcript) -> None:
        self.id = assignment.workspace.session_id
        self.assignment = assignment
        self.transcript = transcript
        self.workspace = assignment.workspace
        self.directory = WorkingDirectory(assignment.workspace)
        self.background = BackgroundTasks()
        self.models = ModelAccess(assignment)
        self.hooks = Hooks(
            self.id, assignment, transcript, self.directory, self.background, self.models
        )
        self.skills = assignment.skills
        plugin_agents = [agent for plugin in assignment.plugins for agent in plugin.agents]
        self.agents = prompts.BUILT_IN_AGENTS + plugin_agents
        self.tools: dict[str, Tool] = {
            name: BUILT_IN_TOOLS[name] for name in self.workspace.grants.offered
        }
        if not has_web_search(assignment.model, self.workspace.environ):
            self.tools.pop("WebSearch", None)
        if assignment.user and assignment.task.offers_questions:
            self.tools[ASK_TOOL] = AskUser(assignment.user)
        self.servers: list[Connection] = []
        self.todo: dict[str, Json] = {}
