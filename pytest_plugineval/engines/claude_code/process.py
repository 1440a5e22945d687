"""One Claude Code process, with the SDK speaking the control protocol to it."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Transport

from ...clock import Clock
from ...errors import SetupError
from ...processes.child import Child, JsonLines, OutputBuffer
from ...processes.machine import MachineBusy
from ...processes.run_processes import CpuSlots
from ...text import Json, one_line

_STREAMING = ("--input-format=stream-json", "--output-format=stream-json", "--verbose")
_START_SECONDS = 300
_EXIT_SECONDS = 10
# If pytest is killed outright, Claude Code would go on trying to reach the relay.
_TETHER = '(while kill -0 "$PPID"; do sleep 1; done; kill 0) >/dev/null 2>&1 & exec "$@"'


class Pipes(Transport):
    """The SDK's own transport hands the child all of os.environ, and takes seconds to stop it.

    Only control messages go to the SDK. The rest go to `heard` as they are, because the SDK's
    types leave out fields that the trace needs.
    """

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self.heard: asyncio.Queue[Json | Exception] = asyncio.Queue()
        self.has_spoken = asyncio.Event()
        self._has_answered = asyncio.Event()
        self._control: asyncio.Queue[Json | SetupError] = asyncio.Queue()
        self._lines = JsonLines()
        self._errors = OutputBuffer(lambda: None)
        argv = ["/bin/sh", "-c", _TETHER, "claude", *argv, *_STREAMING]
        try:
            self.child = Child(argv, cwd, env, self._receive, self._errors.add)
        except (OSError, ValueError) as error:
            raise SetupError(f"Claude Code could not start: {error}") from None
        self.child.on_exit = self._exited

    async def connect(self) -> None:
        """The process is running already."""

    def is_ready(self) -> bool:
        return not self.child.exited.is_set()

    async def write(self, data: str) -> None:
        self.child.send(data.encode())
        # The SDK gives its first request a minute from now, and SessionStart hooks may need more.
        if json.loads(data).get("request", {}).get("subtype") == "initialize":
            await self._has_answered.wait()

    async def read_messages(self) -> AsyncIterator[Json]:
        while True:
            message = await self._control.get()
            if isinstance(message, SetupError):
                return
            yield message

    async def end_input(self) -> None:
        self.child.send(b"", last=True)

    async def close(self) -> None:
        await self.child.close()

    def _receive(self, data: bytes) -> None:
        self.has_spoken.set()
        for message in map(json.loads, self._lines.split(data)):
            if message["type"] == "control_response":
                self._has_answered.set()
            is_control = message["type"].startswith("control_")
            (self._control if is_control else self.heard).put_nowait(message)

    def _exited(self) -> None:
        said = one_line(self._errors.take()[-600:], 600) or "it gave no reason"
        error = SetupError(f"Claude Code exited with code {self.child.code}: {said}")
        self.heard.put_nowait(error)
        self._control.put_nowait(error)
        self.has_spoken.set()


class Claude:
    """One Claude Code process. Whoever calls `start` must call `close`, even if starting fails."""

    def __init__(self) -> None:
        self._pipes: Pipes | None = None
        self._client: ClaudeSDKClient | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    async def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        options: ClaudeAgentOptions,
        starts: CpuSlots,
        clock: Clock,
    ) -> None:
        """Starting is all processor time, so it is done in turns and is not charged to `clock`."""
        async with starts.take(clock):
            with clock.paused():
                pipes = Pipes(argv, cwd, env)
                self._pipes = pipes
                self._client = ClaudeSDKClient(options, pipes)
                self._connecting = asyncio.create_task(self._client.connect())
                # What follows its first word, such as a SessionStart hook, is the run's own time.
                await _first_of(self._connecting, pipes.has_spoken, _START_SECONDS)
                if not (self._connecting.done() or pipes.has_spoken.is_set()):
                    raise MachineBusy(f"Claude Code did not start in {_START_SECONDS} s")
        await _first_of(self._connecting, pipes.child.exited)
        if not self._connecting.done() or self._connecting.exception():
            problem = self._connecting.exception() if self._connecting.done() else None
            self.fail(SetupError(f"Claude Code did not finish starting: {problem}"))
            while True:
                await self._next()

    async def turn(self, content: str | list[Json], *, verbatim: bool) -> AsyncIterator[Json]:
        """Sends a prompt, and yields all that follows, background agents' work included.

        Unless the prompt is `verbatim`, Claude Code acts on a leading slash and on each @path.
        """
        assert self._pipes
        message = {"role": "user", "content": content}
        prompt = {"type": "user", "message": message, "client_composed": verbatim}
        await self._pipes.write(json.dumps(prompt) + "\n")
        answered = False
        while True:
            heard = await self._next()
            if answered and heard.get("state") == "idle":
                return
            answered |= heard["type"] == "result"
            yield heard

    async def server_errors(self) -> dict[str, str]:
        """Why each MCP server that did not start failed, by its name."""
        assert self._client
        try:
            servers = (await self._client.get_mcp_status())["mcpServers"]
        except Exception as error:  # the SDK raises the base class
            raise SetupError(f"Claude Code did not say how its servers are: {error}") from None
        return {server["name"]: server.get("error", "") for server in servers}

    def fail(self, error: Exception) -> None:
        """Stops the process at once. `turn` raises `error` after what was said until now."""
        if self._pipes:
            self._failure = self._failure or error
            self._pipes.heard.put_nowait(error)
            self._pipes.child.kill()

    def check(self) -> None:
        """Raises what `fail` was told, for a failure that came after the last turn."""
        if self._failure:
            raise self._failure

    async def let_exit(self, seconds: float) -> None:
        """Ends its input, and waits so much longer than an exit takes."""
        assert self._pipes
        await self._pipes.end_input()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._pipes.child.exited.wait(), _EXIT_SECONDS + seconds)

    async def close(self) -> None:
        if self._pipes and self._client and self._connecting:
            self._pipes.child.kill()
            self._connecting.cancel()
            await asyncio.gather(self._connecting, return_exceptions=True)
            await self._client.disconnect()
            await self._pipes.close()

    async def _next(self) -> Json:
        assert self._pipes
        heard = await self._pipes.heard.get()
        if isinstance(heard, Exception):
            raise heard
        return heard


async def _first_of(
    task: asyncio.Task[None], event: asyncio.Event, seconds: float | None = None
) -> None:
    waiting = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([task, waiting], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiting.cancel()
