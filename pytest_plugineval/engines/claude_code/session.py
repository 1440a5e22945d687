"""One run: starts Claude Code, sends it each message, and writes down what happens."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any, Self

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from ...errors import ApiError, SetupError
from ...processes.run_processes import CpuSlots
from ...runs.user import ASK_TOOL
from ...subject.hooks import Hook
from ...text import Json, one_line
from ...transcript import Transcript, text_of
from ..assignment import Assignment
from . import permissions, startup, trace
from .bridge import Bridge
from .environment import FOR_EVER_SECONDS, ClaudeEnvironment
from .hooks import Hooks
from .launch import Launch
from .process import Claude
from .relay import Asked, Relay
from .servers import mock_servers
from .strands import Strands
from .traffic import Traffic
from .user_answers import UserAnswers


class ClaudeCodeSession:
    """One run's Claude Code process, held to the run's grants, budget and throttle."""

    def __init__(
        self,
        assignment: Assignment,
        hooks: list[Hook],
        transcript: Transcript,
        count_tokens: Callable[[Json], Awaitable[Json | None]],
    ) -> None:
        self._assignment = assignment
        self._transcript = transcript
        self._claude = Claude()
        self._launch = Launch(assignment)
        workspace = assignment.workspace
        self._strands = Strands(workspace.clock)
        self._bridge = Bridge(workspace, self._strands, self._launch.folder / "shell")
        self._hooks = Hooks(
            workspace, self._strands, hooks, self._launch.folder / "hooks", transcript
        )
        self._traffic = Traffic(assignment.client, self._strands)
        self._user_answers = UserAnswers(assignment.user, self._strands)
        self._relay = Relay(self._answer, count_tokens, self._claude.fail)
        self._starting_servers = contextlib.ExitStack()
        self._ending = "success"
        self._notice: Json | None = None  # an error, unless the model has spoken since

    @contextlib.asynccontextmanager
    async def running(
        self, program: Path, environment: ClaudeEnvironment, starts: CpuSlots
    ) -> AsyncIterator[Self]:
        """Claude Code lives for as long as this context does."""
        workspace = self._assignment.workspace
        claude = self._claude
        async with contextlib.AsyncExitStack() as stack:
            # Requests, commands and hooks each tell the clock whether they work or wait.
            stack.enter_context(workspace.clock.delegating())
            stack.callback(self._strands.close)
            if self._assignment.servers:  # how long they take to start depends on the machine
                stack.enter_context(self._starting_servers).enter_context(workspace.clock.paused())
            argv = [str(program), *self._launch.prepare()]
            own = self._launch.variables
            if "Bash" in workspace.grants.offered:
                await stack.enter_async_context(self._bridge.serving(claude.fail))
                stack.push_async_callback(self._bridge.close)
                own["CLAUDE_CODE_SHELL"] = str(self._bridge.program)
            if self._assignment.plugins:
                workspace.plugin_code.show(self._launch.saved_output)  # it has the transcript
                own |= await stack.enter_async_context(self._hooks.serving(claude.fail))
            address = await stack.enter_async_context(self._relay.serving())
            env = environment.around(own, self._launch.config, address)
            stack.push_async_callback(claude.close)
            workspace.processes.expect_strays()
            cwd = workspace.folders.work
            await claude.start(argv, cwd, env, self._options(), starts, workspace.clock)
            yield self
            last_hooks = self._hooks.of("SessionEnd")
            if last_hooks:
                await claude.let_exit(max(hook.timeout for hook in last_hooks))
            claude.check()
        self._transcript.finish(self._ending)

    async def send(self, message: str) -> bool:
        """Says one thing as the user. Returns whether the conversation can go on."""
        async for heard in self._claude.turn(message, verbatim=not message.startswith("/")):
            await self._hear(heard)
        self._traffic.check()
        return not self._transcript.error

    def _options(self) -> ClaudeAgentOptions:
        guard: Any = self._before_tool
        return ClaudeAgentOptions(
            hooks={
                "PreToolUse": [HookMatcher(None, [guard], FOR_EVER_SECONDS, on_failure="block")]
            },
            mcp_servers=mock_servers(
                self._assignment, self._strands, self._transcript.warn, self._claude.fail
            ),
            forward_subagent_text=True,
        )

    async def _answer(self, asked: Asked) -> Json:
        for message in asked.request["messages"]:
            await self._user_answers.put_into(message)
        return await self._traffic.answer(asked)

    async def _hear(self, message: Json) -> None:
        """Acts on one line of Claude Code's output."""
        if self._user_answers.is_overruled(message):
            return
        if message["type"] == "user":
            await self._user_answers.put_into(message["message"])
        subtype = message.get("subtype")
        # Claude Code words an error as a reply, which must never be graded as the model's.
        is_notice = bool(message.get("is_api_error_message"))
        if message["type"] == "assistant" and not message.get("parent_tool_use_id"):
            self._notice = message if is_notice else None
        if message["type"] == "result":
            self._conclude(message)
        elif subtype == "init":
            await self._begin(message)
        elif not is_notice:
            trace.write_down(message, self._transcript, self._traffic.stop_reasons)
        if subtype in ("hook_started", "hook_response"):
            self._hooks.hear(message)
        elif subtype == "task_notification":
            self._strands.rests(message["task_id"])
            self._traffic.check(message["task_id"])

    async def _begin(self, init: Json) -> None:
        """Claude Code says what it has loaded before each turn. The first time counts."""
        if self._traffic.may_begin.is_set():
            return
        self._starting_servers.close()
        startup.check_plugins(init, self._assignment, self._transcript)
        servers = init["mcp_servers"]
        if any(server["status"] != "connected" for server in servers):
            errors = await self._claude.server_errors()
            servers = [startup.explained(each, errors, self._hooks.folder) for each in servers]
        trace.write_down(init | {"mcp_servers": servers}, self._transcript, {})
        self._traffic.may_begin.set()

    def _conclude(self, result: Json) -> None:
        self._strands.rests("")
        self._traffic.check("")
        if result["subtype"] == "error_max_turns":
            turns = self._assignment.task.max_turns
            self._transcript.error = f"the run reached max_turns ({turns})"
            self._ending = result["subtype"]
        elif result["subtype"] != "success":
            raise SetupError(f"Claude Code stopped: {'; '.join(result.get('errors', []))}")
        elif self._notice and result["is_error"]:
            self._transcript.error = _graded_ending(self._notice)

    async def _before_tool(self, call: Json, *_: object) -> Json:
        """Refuses a call that the grants do not allow."""
        reason = self._refusal(call)
        if reason and self._hooks.of("PreToolUse"):
            # The grants apply to the input that a hook puts in its place.
            rewrites = await self._hooks.rewrites_of(call["tool_use_id"])
            if rewrites and not any(self._refusal(call | {"tool_input": new}) for new in rewrites):
                reason = None
        if reason:
            decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
        if call["tool_name"] == "Bash":
            await self._bridge.reserve(call["tool_input"])
        elif call["tool_name"] == ASK_TOOL:
            self._user_answers.expect(call)
        return {}

    def _refusal(self, call: Json) -> str | None:
        return permissions.refusal(self._assignment, self._launch.saved_output, call)


def _graded_ending(notice: Json) -> str:
    """The run's `error`, for a notice about a reply that did arrive. Any other loses the run."""
    if notice["message"].get("stop_reason") == "refusal":
        return "the model refused to go on"
    if notice.get("error") == "max_output_tokens":
        return "the model's replies kept reaching the limit on output tokens"
    raise ApiError(one_line(text_of(notice["message"]["content"]), 500))
