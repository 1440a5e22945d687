"""The objects in a plugin's JSON files, as Claude Code takes them: it converts no value."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from ..parsing.jsonfile import Keys, Slip
from ..parsing.validation import keys_of, unknown
from ..text import compact, one_line


def _holds(pattern: str, cure: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise ValueError(cure)
        return text

    return AfterValidator(check)


def _is_default(value: Any) -> Any:
    is_texts = isinstance(value, list) and all(isinstance(each, str) for each in value)
    if not (is_texts or isinstance(value, str | int | float)):
        raise ValueError("write text, a number, true or false, or a list of texts")
    return value


_Filled = Annotated[str, _holds(".+", "fill it in")]


class Shape(BaseModel):
    """An object whose unknown keys are passed over. A key may be absent, but never null."""

    model_config = ConfigDict(strict=True, defer_build=True, alias_generator=to_camel)


class ClosedShape(Shape):
    """An object in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid")


class Option(ClosedShape):
    """An entry of `userConfig`."""

    type: Literal["string", "number", "boolean", "directory", "file"]
    title: str
    description: str
    required: bool = False
    default: Annotated[Any, AfterValidator(_is_default)] = None
    options: list[str] = []
    multiple: bool = False
    sensitive: bool = False
    min: float = 0
    max: float = 0

    @model_validator(mode="after")
    def _default_is_an_option(self) -> Self:
        is_asked_for = self.required and self.default is None
        if self.options and not is_asked_for and self.default not in self.options:
            raise ValueError("give it a `default` that is among its `options`, or make it required")
        return self


class Channel(ClosedShape):
    """An entry of the manifest's `channels`."""

    server: _Filled
    display_name: str = ""
    user_config: dict[str, Option] = {}


class Monitor(ClosedShape):
    """A command that Claude Code keeps running in the background."""

    name: _Filled
    command: _Filled
    description: _Filled
    when: str = ""


class LanguageServer(ClosedShape):
    """An entry of `.lsp.json`."""

    command: Annotated[str, _holds(r"/.*|[^ ]+", "put the arguments in `args`")]
    extension_to_language: dict[Annotated[str, _holds(r"\..+", "start it with a dot")], str]
    args: list[str] = []
    transport: Literal["stdio", "socket"] = "stdio"
    env: dict[str, str] = {}
    initialization_options: Any = None
    settings: Any = None
    workspace_folder: str = ""
    startup_timeout: int = 0
    shutdown_timeout: int = 0
    request_timeout: int = 0
    restart_on_crash: bool = True
    max_restarts: int = 0
    diagnostics: bool = True


class LocalServer(Shape):
    """An MCP server that is a program."""

    type: Literal["stdio"] = "stdio"
    command: _Filled
    args: list[str] = []
    env: dict[str, str] = {}


class RemoteServer(Shape):
    """An MCP server at an address."""

    type: Literal["http", "streamable-http", "sse", "ws"]
    url: str
    headers: dict[str, str] = {}


class InlineCommand(Shape):
    """A command that the manifest defines."""

    source: Annotated[str, _holds(r"\./.*", "start it with ./")] = ""
    content: str = ""
    description: str = ""
    argument_hint: str = ""
    model: str = ""
    allowed_tools: list[str] = []

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if bool(self.source) == bool(self.content):
            raise ValueError("give it either `source` or `content`")
        return self


class HookGroup(Shape):
    """The handlers that share an event and a matcher."""

    matcher: str = ""
    hooks: list[Any]


class Handler(Shape):
    """What every type of hook has."""

    type: Literal["command", "prompt", "agent", "http", "mcp_tool"]
    condition: str = Field("", alias="if")
    timeout: float = Field(1, gt=0)
    status_message: str = ""
    once: bool = False


class CommandHandler(Handler):
    """A hook that runs a command."""

    command: str
    args: list[str] = []
    shell: Literal["bash", "powershell"] = "bash"
    background: bool = Field(False, alias="async")
    async_rewake: bool = False


class PromptHandler(Handler):
    """A hook that asks a model."""

    prompt: str
    model: str = ""
    continue_on_block: bool = False


class HttpHandler(Handler):
    """A hook that posts to an address."""

    url: Annotated[str, _holds(r"[A-Za-z][\w+.-]*:.+", "write a whole address")]
    headers: dict[str, str] = {}


class McpHandler(Handler):
    """A hook that calls an MCP tool."""

    server: str
    tool: str


_HANDLERS: dict[str, type[Handler]] = {
    "command": CommandHandler,
    "prompt": PromptHandler,
    "agent": PromptHandler,
    "http": HttpHandler,
    "mcp_tool": McpHandler,
}


def handler_slips(value: Any, keys: Keys) -> Iterator[Slip]:
    """The mistakes in one hook."""
    kind = value.get("type") if isinstance(value, dict) else None
    return slips_in(_HANDLERS.get(str(kind), Handler), value, keys)


def server_slips(value: Any, keys: Keys) -> Iterator[Slip]:
    """The mistakes in one MCP server."""
    config = value if isinstance(value, dict) else {}
    kind = config.get("type", "stdio" if "command" in config or "url" not in config else None)
    return slips_in(LocalServer if kind == "stdio" else RemoteServer, value, keys)


def slips_in(shape: type[Shape], value: Any, keys: Keys) -> Iterator[Slip]:
    """The mistakes in a value that stands at `keys`."""
    try:
        shape.model_validate(value)
    except ValidationError as invalid:
        for error in invalid.errors():
            at = (*keys, *(step for step in error["loc"] if step != "[key]"))
            if error["type"] == "missing":
                yield Slip(at, f"{label(at)} is missing; add it")
            elif error["type"] == "extra_forbidden":
                yield Slip(at, unknown("key", str(at[-1]), keys_of(shape)))
            elif error["type"] == "value_error":
                yield wrong(at, error["input"], str(error["ctx"]["error"]))
            elif error["type"] in ("model_type", "dict_type"):
                yield wrong(at, error["input"], "write an object")
            else:
                yield wrong(at, error["input"], error["msg"].replace("Input should", "it should"))


def wrong(keys: Keys, value: Any, cure: str) -> Slip:
    """The slip of a value that Claude Code does not take."""
    return Slip(keys, f"{label(keys)} cannot be {one_line(compact(value), 60)}; {cure}")


def label(keys: Keys) -> str:
    """As in `hooks.Stop[0].matcher`."""
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return f"`{one_line(''.join(steps).removeprefix('.'), 100)}`"
