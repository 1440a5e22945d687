"""What a tool is: a definition for the model, and a way to run a call."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ....errors import ToolError
from ....permissions.grants import Rule
from ....processes.threads import in_own_thread
from ....text import Json
from ....workspace.workspace import Workspace
from ..background import BackgroundTasks
from ..directory import WorkingDirectory
from ..model_access import ModelAccess

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)


class Refused(ToolError):
    """The call never ran, so no hook follows it."""


class Denied(Refused):
    """The run has no permission for the call."""


@dataclass(frozen=True)
class ToolResult:
    """What a call that succeeded gives back."""

    content: str | list[Json]
    response: Any = None  # what PostToolUse hooks get, where that is not the content
    follow_up: str = ""  # the text of a skill that the call has loaded
    note: str = ""  # for the model alone: neither hooks nor the trace get it


@dataclass(frozen=True)
class Errand:
    """A task for a subagent."""

    description: str
    prompt: str
    agent_type: str | None
    model: str | None
    in_background: bool


class Caller(Protocol):
    """What a tool may know of, and ask of, the conversation that called it."""

    @property
    def model(self) -> str: ...

    @property
    def denials(self) -> Sequence[Rule]: ...

    def tell(self, text: str) -> None:
        """Adds to the next user message."""

    async def use_skill(self, name: str, arguments: str, call_id: str) -> ToolResult:
        """Loads a skill into the conversation, or runs it in a fork."""

    async def delegate(self, errand: Errand, call_id: str) -> ToolResult:
        """Starts a subagent."""


@dataclass(frozen=True)
class ToolContext:
    """The few things that a tool works with."""

    call_id: str
    directory: WorkingDirectory
    background: BackgroundTasks
    models: ModelAccess
    todo: dict[str, Json]
    """The task tools' list, by id."""
    caller: Caller

    @property
    def workspace(self) -> Workspace:
        return self.directory.workspace

    async def compute(self, work: Callable[[], T]) -> T:
        """Does our own work in a thread. Its time depends on the load, so the clock stands."""
        with self.workspace.clock.paused():
            return await in_own_thread(work)


PreparedCall = Callable[[ToolContext], Awaitable[ToolResult]]


class Tool(Protocol):
    """Anything that the model can call."""

    @property
    def definition(self) -> Json: ...

    def prepare(self, given: Json) -> PreparedCall:
        """Raises Refused for input that the tool does not take."""


class BuiltInCall(BaseModel):
    """A built-in tool: its name, its docstring and its fields are what the model is shown."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    async def run(self, context: ToolContext) -> ToolResult:
        raise NotImplementedError


@dataclass(frozen=True)
class BuiltInTool:
    """The tool whose calls are instances of one class."""

    call: type[BuiltInCall]

    @cached_property
    def definition(self) -> Json:
        schema = self.call.model_json_schema()
        fields = {name: _plain(field) for name, field in schema["properties"].items()}
        return {
            "name": self.call.__name__,
            "description": " ".join((inspect.getdoc(self.call) or "").split()),
            "input_schema": {
                "type": "object",
                "properties": fields,
                "required": schema.get("required", []),
                "additionalProperties": False,
            },
        }

    def prepare(self, given: Json) -> PreparedCall:
        return validated(self.call, given).run


def validated(form: type[M], given: Json) -> M:
    """A call's input. Raises Refused if it does not fit."""
    try:
        return form.model_validate(given)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        status = f"InputValidationError: {'; '.join(problems)}"
        raise Refused(f"<tool_use_error>{status}</tool_use_error>") from None


def _plain(field: Json) -> Json:
    """Without titles and nulls, which every request would pay for."""
    kind: Json = field.get("anyOf", [{}])[0]
    return kind | {k: v for k, v in field.items() if k not in ("title", "anyOf") and v is not None}


def refuse_if(reason: str | None) -> None:
    """Refuses the call if there is a reason to."""
    if reason:
        raise Refused(reason)


def deny_if(reason: str | None) -> None:
    """The same, for a reason that the run's permissions give."""
    if reason:
        raise Denied(reason)
