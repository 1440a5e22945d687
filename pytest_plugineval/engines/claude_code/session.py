"""One run: starts Claude Code, sends it each message, and writes down what happens."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Self

from claude_agent_sdk import ClaudeAgentOptions, HookMatcher

from ...errors import RunLost, RunSkipped, SetupError
from ...llm.client import Client
from ...processes.run_processes import CpuSlots
from ...text import Json
from ...transcript import Transcript, blocks
from ..assignment import Assignment
from . import permissions
from .bridge import Bridge
from .environment import ClaudeEnvironment
from .failures import cut_short, failure_in, is_notice, retry_in
from .launch import Launch
from .pacing import Pacing
from .process import Claude
from .servers import mock_servers
from .spending import Spending

# The system lines that belong in a trace, and the fields of each.
_TRACED = {
    "init": ("cwd", "tools", "mcp_servers", "model", "agents", "skills", "plugins"),
    "hook_started": ("hook_name", "hook_event"),
    "hook_response": ("hook_name", "hook_event", "output", "stdout", "stderr", "exit_code"),
    "informational": ("content",),
    "compact_boundary": (),
}
_CALLBACK_SECONDS = 24 * 3600  # the run's own clock is the limit


class ClaudeCodeSession:
    """One run's Claude Code process, held to the run's grants, budget and throttle."""

    def __init__(self, assignment: Assignment, transcript: Transcript) -> None:
        client = assignment.client.source
        assert isinstance(client, Client), "this engine has no replay"
        self._assignment = assignment
        self._transcript = transcript
        self._client = client
        self._claude = Claude()
        self._launch = Launch(assignment)
        self._pacing = Pacing(client, assignment.client, self._claude.fail)
        self._spending = Spending(assignment.client.meter)
        self._ending = "success"
        self._announced = False

    @contextlib.asynccontextmanager
    async def running(
        self, program: Path, environment: ClaudeEnvironment, starts: CpuSlots
    ) -> AsyncIterator[Self]:
        """Claude Code lives for as long as this context does."""
        assignment = self._assignment
        workspace = self._assignment.workspace
        claude = self._claude
        hooks = [hook for plugin in assignment.plugins for hook in plugin.all_hooks]
        names = environment.inherited_secrets
        if names and (hooks or assignment.servers):
            raise SetupError(
                f"Claude Code would show {' and '.join(names)} to the plugin's hooks and servers; "
                "sign in with a profile or the provider's API key, or use --eval-engine api"
            )
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._spending.settle)
            stack.callback(self._pacing.close)
            argv = [str(program), *self._launch.prepare()]
            own = self._launch.variables | self._pacing.variables
            if "Bash" in workspace.grants.offered:
                bridge = Bridge(workspace, self._launch.folder / "shell", claude.fail)
                own["CLAUDE_CODE_SHELL"] = str(await stack.enter_async_context(bridge.serving()))
            env = environment.around(own, self._launch.config)
            stack.push_async_callback(claude.close)
            workspace.processes.expect_strays()
            cwd = workspace.folders.work
            await claude.start(argv, cwd, env, self._options(), starts, workspace.clock)
            yield self
            if any(hook.event == "SessionEnd" for hook in hooks):
                await claude.let_exit()
        self._transcript.finish(self._ending)

    async def send(self, message: str) -> bool:
        """Says one thing as the user. Returns whether the conversation can go on."""
        (await self._assignment.client.permit(self._assignment.model, int))()
        await self._pacing.enter()
        async for heard in self._claude.turn(message, verbatim=not message.startswith("/")):
            self._hear(heard)
        return not self._transcript.error

    def _options(self) -> ClaudeAgentOptions:
        callbacks: Any = {"PreToolUse": self._before_tool, "PostToolBatch": self._after_tools}
        return ClaudeAgentOptions(
            hooks={
                event: [HookMatcher(None, [callback], _CALLBACK_SECONDS, on_failure="block")]
                for event, callback in callbacks.items()
            },
            mcp_servers=mock_servers(self._assignment.mocks, self._claude.fail),
            forward_subagent_text=True,
        )

    def _hear(self, message: Json) -> None:
        """Acts on one line of Claude Code's output."""
        if self._spending.hear(message):
            self._pacing.succeeded()
            self._pacing.leave()
        retry = retry_in(message)
        failure = failure_in(message)
        if retry:
            self._pacing.retrying(retry)
        elif failure:  # a subagent's too: an outage must not be graded
            raise self._client.give_up(failure)
        elif is_notice(message):
            if not message.get("parent_tool_use_id"):
                self._transcript.error = cut_short(message)
        elif message.get("status") == "requesting":
            self._pacing.sent()
        elif message["type"] == "result":
            self._pacing.leave()
            self._conclude(message)
        else:
            self._trace(message)

    def _trace(self, message: Json) -> None:
        transcript = self._transcript
        kind = message.get("subtype")
        parent = message.get("parent_tool_use_id")
        if message["type"] == "assistant":
            transcript.assistant(message["message"], parent)
        elif message["type"] == "user":
            for block in blocks(message["message"]["content"]):
                transcript.user(block, parent)
        elif kind in _TRACED and not (kind == "init" and self._announced):
            transcript.system(kind, **{k: message[k] for k in _TRACED[kind] if k in message})
            if kind == "init":
                self._announced = True
                self._check_plugins(message)

    def _check_plugins(self, init: Json) -> None:
        """A run without its plugin would be scored as the plugin's."""
        loaded = [each for each in init["plugins"] if each["path"] != "builtin"]
        if len(loaded) < len(self._assignment.plugins):
            problems = "; ".join(each["message"] for each in init.get("plugin_errors", []))
            raise SetupError(
                f"Claude Code did not load the plugin ({problems or 'it gave no reason'}); "
                "`claude plugin validate` shows what to mend"
            )

    def _conclude(self, result: Json) -> None:
        if result["subtype"] == "error_max_turns":
            self._transcript.error = (
                f"the run reached max_turns ({self._assignment.task.max_turns})"
            )
            self._ending = result["subtype"]
        elif result["subtype"] != "success":
            raise SetupError(f"Claude Code stopped: {'; '.join(result.get('errors', []))}")

    async def _before_tool(self, call: Json, *_: object) -> Json:
        """Refuses a call that the grants do not allow."""
        if not call.get("agent_id"):
            self._pacing.leave()  # an agent mock may need the place
        reason = permissions.refusal(self._assignment, self._launch.saved_output, call)
        if not reason:
            return {}
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    async def _after_tools(self, batch: Json, *_: object) -> Json:
        """The next request waits for this."""
        try:
            for model in {self._assignment.model, *self._spending.models}:
                (await self._assignment.client.permit(model, int))()
            if not batch.get("agent_id"):
                await self._pacing.enter()
        except (RunLost, RunSkipped) as error:
            self._claude.fail(error)
        return {}
