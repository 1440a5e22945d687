"""One tool call: checks, hooks before, the tool, hooks after."""

import errno
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...errors import SetupError, ToolError
from ...permissions.grants import canonical
from ...processes.machine import MachineBusy, is_shortage
from ...text import Json
from .hooks import HookAnswers, Hooks
from .rules import rule_fits
from .tools.base import Denied, PreparedCall, Refused, Tool, ToolContext, ToolResult

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


@dataclass(frozen=True)
class CallAnswer:
    """All that a call adds to the conversation."""

    block: Json
    """The tool result."""
    skill_body: str
    context: list[str]
    """What the tool and its hooks have to say besides."""
    is_denied: bool
    traced: Json
    """Further fields of the result's line in the trace."""
    ends_run: bool


async def dispatch(
    call: Json, tools: Mapping[str, Tool], context: ToolContext, hooks: Hooks, identity: Json
) -> CallAnswer:
    """Answers a `tool_use` block. `identity` is what hooks are told about the caller."""
    hooked = _HookedCall(canonical(call["name"]), context, hooks, identity)
    block = {"tool_use_id": call["id"], "type": "tool_result"}
    result = ToolResult("")
    is_denied = False
    try:
        result = await hooked.run(tools, call["input"])
    except ToolError as error:
        is_denied = isinstance(error, Denied)
        status = f"Permission to use {hooked.name} has been denied. " if is_denied else ""
        message = status + str(error)
        block |= {"content": message if message.strip() else "(failed)", "is_error": True}
    else:
        is_empty = isinstance(result.content, str) and not result.content.strip()
        block |= {"content": "(no output)" if is_empty or not result.content else result.content}
    is_skill = hooked.name == "Skill"
    notes = [result.note] if result.note else []
    return CallAnswer(
        block,
        skill_body=result.follow_up,
        context=notes + [text for answers in hooked.answers for text in answers.context],
        is_denied=is_denied,
        traced={"tool_use_result": result.response} if is_skill and result.response else {},
        ends_run=any(answers.ends for answers in hooked.answers),
    )


@dataclass
class _HookedCall:
    """A call with its hooks, whose `answers` count even if the call fails."""

    name: str
    context: ToolContext
    hooks: Hooks
    identity: Json
    answers: list[HookAnswers] = field(default_factory=list)

    async def run(self, tools: Mapping[str, Tool], written: Json) -> ToolResult:
        if self.name not in tools:
            raise Refused(
                f"<tool_use_error>Error: No such tool available: {self.name}</tool_use_error>"
            )
        tool = tools[self.name]
        prepared = tool.prepare(written)
        given = self._absolute(written)
        before = await self._fire("PreToolUse", given)
        if before.block:
            raise Refused(f"PreToolUse:{self.name} hook error: {before.block}")
        if before.new_input is not None:
            prepared = tool.prepare(before.new_input)
            given = self._absolute(before.new_input)
        for rule in self.context.caller.denials:
            if rule_fits(rule, self.name, given, self.context.directory):
                raise Denied("A rule of this run forbids the call.")

        started = time.monotonic()
        try:
            result = await self._execute(prepared)
        except Refused:
            raise
        except ToolError as error:
            failure = {"error": str(error), "is_interrupt": False} | _duration(started)
            await self._fire("PostToolUseFailure", given, **failure)
            raise
        response = result.content if result.response is None else result.response
        after = await self._fire("PostToolUse", given, tool_response=response, **_duration(started))
        if self.name.startswith("mcp__") and isinstance(after.new_output, str):
            return ToolResult(after.new_output)
        return result

    async def _execute(self, prepared: PreparedCall) -> ToolResult:
        try:
            return await prepared(self.context)
        except OSError as error:
            if is_shortage(error):
                raise MachineBusy(f"{self.name} failed ({error.strerror})") from None
            if error.errno in _DISK_FAULTS:
                raise SetupError(f"{self.name} failed on this machine: {error.strerror}") from None
            raise ToolError(f"{error.strerror}: {error.filename}") from None

    async def _fire(self, event: str, given: Json, **more: object) -> HookAnswers:
        details = {"tool_name": self.name, "tool_input": given, "tool_use_id": self.context.call_id}
        answers = await self.hooks.fire(event, self.identity | details | more)
        if answers.block and event != "PreToolUse":
            answers.context.append(
                f"A hook objects to the {self.name} call above:\n{answers.block}"
            )
        self.answers.append(answers)
        return answers

    def _absolute(self, given: Json) -> Json:
        """Hooks and rules see absolute file paths."""
        if self.name.startswith("mcp__"):
            return given
        keys = [key for key in ("file_path", "notebook_path") if isinstance(given.get(key), str)]
        return given | {key: str(self.context.directory.resolve(given[key])) for key in keys}


def _duration(started: float) -> Json:
    return {"duration_ms": round((time.monotonic() - started) * 1000)}
