"""Starts programs in one sandbox, each with streams and an environment of its own.

They have one parent and see one another, and their daemons last as long as the sandbox: all as
hooks expect. `launcher_main.py` is the other end. What it says is not trusted.
"""

import asyncio
import contextlib
import itertools
import marshal
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..errors import SetupError
from ..files import real
from ..processes.child import Child, Pipes
from ..processes.fair_time import ends_within
from ..processes.machine import KILLED, MachineBusy
from ..processes.run_processes import Receiver
from .sandbox import START_SECONDS, Sandbox
from .view import Policy

_SCRIPT = Path(__file__).with_name("launcher_main.py")
_MESSAGE = re.compile(rb"(ended|refused) (\d{1,9}) (\d{1,3})")
_LONGEST_MESSAGE = 4096
_EXIT_SECONDS = 2


class Launched:
    """One program in the sandbox. `pid` is the sandbox's own."""

    def __init__(self, pid: int, pipes: Pipes, stop: Callable[[], None]) -> None:
        self.pid = pid
        self.code = KILLED
        self.exited = asyncio.Event()
        self._pipes = pipes
        self._stop = stop

    def send(self, data: bytes, *, last: bool = False) -> None:
        self._pipes.send(data, last=last)

    def kill(self) -> None:
        if not self.exited.is_set():
            self._stop()
            # A program may have stopped the process that would report.
            asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.end, KILLED)

    def end(self, code: int) -> None:
        if not self.exited.is_set():
            self.code = code
            self._pipes.finish()
            self.exited.set()

    async def close(self) -> None:
        self.kill()
        self._pipes.close()


class Launcher:
    """Making one starts the sandbox. `control` is a new folder that is out of every run's reach."""

    def __init__(
        self, sandbox: Sandbox, policy: Policy, env: Mapping[str, str], control: Path
    ) -> None:
        self._sandbox = sandbox
        self._control = control
        self._programs: dict[int, Launched] = {}
        self._numbers = itertools.count(1)
        self._heard = b""
        self._is_ready = False
        self._answered = asyncio.Event()
        self._refusal: str | None = None
        script = shutil.copyfile(_SCRIPT, control / _SCRIPT.name)
        argv = [str(real(sys.executable)), "-I", "-S", str(script)]
        argv, environment = sandbox.confine(argv, policy, env, control)
        self._orders, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as undo:
            undo.enter_context(self._orders)
            self._child = Child(argv, control, environment, self._hear, stdin=theirs.fileno())
            undo.pop_all()
        self._orders.setblocking(False)
        self._child.on_exit = self._end_programs

    async def until_ready(self) -> None:
        """Raises SetupError if the sandbox does not start."""
        await ends_within(START_SECONDS, self._answered, self._child.pid)
        if not self._is_ready:
            self._child.kill()
            raise self._sandbox.failure(self._heard.decode("utf-8", "replace"))

    def check(self) -> None:
        """Raises SetupError if a program's end may be the sandbox's doing, and not its own."""
        if self._refusal:
            raise MachineBusy(f"a hook could not start ({self._refusal})")
        if self._child.exited.is_set():
            raise SetupError("the hooks' sandbox was killed, perhaps for want of memory; run again")

    def start(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Receiver,
        stderr: Receiver,
    ) -> Launched:
        number = next(self._numbers)
        pipes = Pipes(stdout, stderr)
        try:
            with tempfile.TemporaryFile(dir=self._control) as description:
                marshal.dump(
                    (list(argv), str(cwd), {**self._sandbox.variables, **env}), description
                )
                description.seek(0)
                files = [description.fileno(), *pipes.theirs]
                socket.send_fds(self._orders, [b"r%08d" % number], files)
        except BaseException:
            pipes.close()
            raise
        pipes.close_theirs()
        self._programs[number] = Launched(self._child.pid, pipes, lambda: self._stop(number))
        return self._programs[number]

    async def close(self) -> None:
        self._orders.close()
        try:
            # Left to exit by itself, each process is reaped by its parent and none is orphaned.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._child.exited.wait(), _EXIT_SECONDS)
        finally:
            await self._child.close()

    def _stop(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self._orders.send(b"k%08d" % number)

    def _hear(self, data: bytes) -> None:
        self._heard += data
        self._is_ready = self._is_ready or b"\nready\n" in self._heard
        if self._is_ready:
            self._answered.set()
            *lines, self._heard = self._heard.split(b"\n")
            for message in filter(None, map(_MESSAGE.fullmatch, lines)):
                if message[1] == b"refused":
                    self._refusal = os.strerror(int(message[3]))
                if int(message[2]) in self._programs:
                    self._programs[int(message[2])].end(int(message[3]))
        self._heard = self._heard[-_LONGEST_MESSAGE:]

    def _end_programs(self) -> None:
        self._answered.set()
        for program in self._programs.values():
            program.end(KILLED)
