"""A run's shell commands, all in one sandbox.

A supervisor in the sandbox starts each command. So a test server lives from one command to the
next, the sandbox's start is paid for once, and its end is the end of everything in it.
"""

import asyncio
import contextlib
import itertools
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import SetupError
from ..files import real
from ..processes.child import Child
from ..processes.fair_time import ends_within
from ..processes.machine import KILLED, MemoryWatch, start_patiently
from ..processes.run_processes import Processes
from ..processes.scratch import PREFIX, claim
from .command import ShellCommand
from .sandbox import START_SECONDS, Sandbox
from .view import Policy

_SCRIPT = Path(__file__).with_name("supervisor.sh")
_MESSAGE = re.compile(rb"(started|ended|lingers) (\d{1,9})(?: (\d{1,9}))?")
_LONGEST_MESSAGE = 4096
_EXIT_SECONDS = 2


class Shell:
    """One for each run. Commands see `env`, and the variables that toolchains and proxies need."""

    def __init__(
        self, sandbox: Sandbox, policy: Policy, processes: Processes, env: Mapping[str, str]
    ) -> None:
        self._sandbox = sandbox
        self._policy = policy
        self._processes = processes
        self._env = env
        self._supervisors: list[_Supervisor] = []
        self._starting = asyncio.Lock()

    async def run(
        self, command: str, *, cwd: Path, timeout: float, prelude: str = ""
    ) -> ShellCommand:
        """Returns when the command ends, or leaves it running once it has had `timeout`."""
        async with self._processes.slot() as leave_slot:
            memory = MemoryWatch()
            shell_command = await self.start(command, cwd=cwd, prelude=prelude)
            try:
                await ends_within(
                    timeout,
                    shell_command.ended,
                    self._supervisors[-1].pid,
                    self._processes.clock,
                    leave_slot,
                )
            except BaseException:
                shell_command.stop()
                raise
            memory.check(shell_command.code, "a shell command")
            return shell_command

    async def start(self, command: str, *, cwd: Path, prelude: str = "") -> ShellCommand:
        """Returns at once, and takes no turn at the processor: that is left to the caller."""
        fields = (str(cwd), prelude, command)
        script = b"".join(f.replace("\0", "").encode("utf-8", "replace") + b"\0" for f in fields)
        try:
            with self._processes.clock.paused():
                supervisor = await self._supervisor()
                return await start_patiently(lambda: supervisor.start(script), "a shell command")
        except OSError as error:
            raise SetupError(f"A shell command could not be started: {error}") from None

    async def close(self) -> None:
        supervisors = self._supervisors
        self._supervisors = []
        async with contextlib.AsyncExitStack() as stack:
            for supervisor in supervisors:
                stack.push_async_callback(supervisor.close)

    async def _supervisor(self) -> "_Supervisor":
        await self._sandbox.check()
        async with self._starting:
            # A command such as `pkill bash` takes the supervisor with it.
            if not self._supervisors or self._supervisors[-1].is_gone:
                self._processes.expect_strays()
                supervisor = await start_patiently(
                    lambda: _Supervisor(self._sandbox, self._policy, self._env), "a shell"
                )
                self._supervisors.append(supervisor)
            await self._supervisors[-1].until_ready()
            return self._supervisors[-1]


class _Supervisor:
    """Our end of supervisor.sh. What it says is not trusted: commands can speak in its name."""

    def __init__(self, sandbox: Sandbox, policy: Policy, env: Mapping[str, str]) -> None:
        self._sandbox = sandbox
        self._commands: dict[int, ShellCommand] = {}
        self._heard = b""
        self._is_ready = False
        self._answered = asyncio.Event()
        self._numbers = itertools.count(1)
        control = real(tempfile.mkdtemp(prefix=PREFIX))
        self._control = control
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, control, ignore_errors=True)
            stack.enter_context(claim(control))
            script = shutil.copyfile(_SCRIPT, control / _SCRIPT.name)
            argv = [sandbox.program("bash"), str(script), str(control)]
            argv, environment = sandbox.confine(argv, policy, env, control)
            self._child = Child(argv, control, environment, self._hear)
            self._cleanup = stack.pop_all()
        self.pid = self._child.pid
        self._child.on_exit = self._end_commands

    @property
    def is_gone(self) -> bool:
        return self._child.exited.is_set()

    async def until_ready(self) -> None:
        await ends_within(START_SECONDS, self._answered, self.pid)
        if not self._is_ready or self.is_gone:
            self._child.kill()
            raise self._sandbox.failure(self._heard.decode("utf-8", "replace"))

    def start(self, script: bytes) -> ShellCommand:
        number = next(self._numbers)
        shell_command = ShellCommand(self._control / str(number), script, self._send)
        self._commands[number] = shell_command
        self._send(f"run {number}")
        return shell_command

    async def close(self) -> None:
        for shell_command in self._commands.values():
            shell_command.close()
        self._child.send(b"", last=True)
        try:
            # Left to exit by itself, each process is reaped by its parent and none is orphaned.
            with contextlib.suppress(TimeoutError):
                if self._is_ready:
                    await asyncio.wait_for(self._child.exited.wait(), _EXIT_SECONDS)
        finally:
            self._child.kill()
            self._cleanup.close()
            await self._child.close()

    def _send(self, line: str) -> None:
        self._child.send(f"{line}\n".encode())

    def _hear(self, data: bytes) -> None:
        self._heard += data
        if not self._is_ready:
            self._is_ready = b"\nready\n" in self._heard
        if self._is_ready:
            self._answered.set()
            *lines, self._heard = self._heard.split(b"\n")
            for message in filter(None, map(_MESSAGE.fullmatch, lines)):
                shell_command = self._commands.get(int(message[2]))
                if shell_command:
                    _tell(shell_command, message[1], int(message[3] or 0))
        self._heard = self._heard[-_LONGEST_MESSAGE:]

    def _end_commands(self) -> None:
        self._answered.set()
        for shell_command in self._commands.values():
            shell_command.end(KILLED)


def _tell(shell_command: ShellCommand, event: bytes, number: int) -> None:
    if event == b"started":
        shell_command.start(number)
    elif event == b"ended":
        shell_command.end(number)
    else:
        shell_command.lingers = True
