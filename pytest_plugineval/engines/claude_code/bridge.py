"""Carries Claude Code's shell commands into the run's own sandbox.

Claude Code is given bridge.sh as its shell. That sends each command here, and passes on the output
and the exit code.
"""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from pathlib import Path

from ...sandbox.command import ShellCommand
from ...text import Json
from ...workspace.workspace import Workspace
from . import stand_ins
from .listener import Fail
from .strands import Strands

_PREFIX = re.compile(rf"(^|; ){stand_ins.HOOK} ")
_DEFAULT_TIMEOUT_MS = 120_000
# A call that a hook or a rule then refuses must not keep its turn, which that hook may also need.
_RESERVED_SECONDS = 2
_POLL_SECONDS = 0.2


@dataclass(eq=False)
class _Reservation:
    """A turn at the processor, held for a command that Claude Code is about to send."""

    words: str
    seconds: float
    turn: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)


class Bridge:
    """Our end of bridge.sh, for one run."""

    def __init__(self, workspace: Workspace, strands: Strands, folder: Path) -> None:
        self.program = folder / "bash"  # Claude Code goes by the name
        self._workspace = workspace
        self._strands = strands
        self._reservations: list[_Reservation] = []
        self._expiries: set[asyncio.Task[None]] = set()

    def serving(self, fail: Fail) -> contextlib.AbstractAsyncContextManager[None]:
        """`fail` is told of an error that loses the run."""
        bash = self._workspace.sandbox.program("bash")
        return stand_ins.standing_in(self.program, "bridge.sh", bash, self._serve, fail)

    async def reserve(self, given: Json) -> None:
        """Waits for a Bash call's turn, before Claude Code starts to time it."""
        if given.get("run_in_background"):
            return
        seconds = (given.get("timeout") or _DEFAULT_TIMEOUT_MS) / 1000
        reservation = _Reservation(_words(given["command"]), seconds)
        with self._strands.aside():
            await reservation.turn.enter_async_context(self._workspace.processes.slot())
        self._reservations.append(reservation)
        expiry = asyncio.create_task(self._expire(reservation))
        self._expiries.add(expiry)
        expiry.add_done_callback(self._expiries.discard)

    async def close(self) -> None:
        """Gives back the turns that were never used."""
        for expiry in self._expiries:
            expiry.cancel()
        while self._reservations:
            await self._reservations.pop().turn.aclose()

    async def _expire(self, reservation: _Reservation) -> None:
        await asyncio.sleep(_RESERVED_SECONDS)
        await reservation.turn.aclose()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        number = int(await stand_ins.field(reader))
        cwd = Path(await stand_ins.field(reader))
        command = _PREFIX.sub(r"\1eval ", await stand_ins.field(reader), count=1)
        async with contextlib.AsyncExitStack() as foreground:
            reservation = self._claim(command)
            if reservation:
                foreground.push_async_exit(reservation.turn.pop_all())
            shell_command = await self._workspace.shell.start(command, cwd=cwd)
            with contextlib.suppress(TimeoutError):  # Claude Code then puts it in the background
                async with asyncio.timeout(reservation.seconds if reservation else 0):
                    await _relay(shell_command, reader, writer)
        await _relay(shell_command, reader, writer)
        if shell_command.overflowed:
            writer.write(b"\nThe command was stopped for writing too much.\n")
        self.program.with_name(str(number)).write_text(f"{shell_command.code}\n")

    def _claim(self, command: str) -> _Reservation | None:
        words = _words(command)
        for reservation in self._reservations:
            if f"eval{reservation.words}" in words:
                self._reservations.remove(reservation)
                return reservation
        return None


def _words(command: str) -> str:
    """What is left of a command however Claude Code quotes it."""
    return re.sub(r"\W", "", command)


async def _relay(
    shell_command: ShellCommand, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Until the command ends. Claude Code stops a command by killing the bridge, which hangs up."""
    while shell_command.code is None:
        if reader.at_eof() or writer.is_closing():
            await shell_command.kill()
            return
        writer.write(shell_command.take_output().encode())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(shell_command.wait(), _POLL_SECONDS)
    writer.write(shell_command.take_output().encode())
