"""The built-in tools by name."""

from .base import BuiltInCall, BuiltInTool
from .bash import Bash
from .delegation import Agent, Skill, TaskStop
from .files import Edit, Write
from .finding import Glob
from .grep import Grep
from .notebook import NotebookEdit
from .read import Read
from .tasks import TaskCreate, TaskGet, TaskList, TaskUpdate
from .web import WebFetch, WebSearch

_CALLS: tuple[type[BuiltInCall], ...] = (
    Read,
    Glob,
    Grep,
    Write,
    Edit,
    NotebookEdit,
    Bash,
    WebFetch,
    WebSearch,
    Skill,
    Agent,
    TaskStop,
    TaskCreate,
    TaskGet,
    TaskList,
    TaskUpdate,
)
BUILT_IN_TOOLS = {call.__name__: BuiltInTool(call) for call in _CALLS}
