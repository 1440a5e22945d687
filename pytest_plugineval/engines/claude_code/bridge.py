"""Carries Claude Code's shell commands into the run's own sandbox.

Claude Code is given bridge.sh as its shell. That sends each command here over loopback, with a
token that only the run's private folder holds, and passes on the output and the exit code.
"""

import asyncio
import contextlib
import hmac
import os
import secrets
import shlex
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from ...errors import SetupError
from ...files import MIB
from ...sandbox.command import ShellCommand
from ...workspace.workspace import Workspace

# We cannot tell which commands go to the background, so each gives up its slot after this long.
_SLOT_SECONDS = 1
_POLL_SECONDS = 0.2


class Bridge:
    """Our end of bridge.sh, for one run. `fail` is told of an error that loses the run."""

    def __init__(
        self, workspace: Workspace, folder: Path, fail: Callable[[Exception], None]
    ) -> None:
        self._workspace = workspace
        self._folder = folder
        self._fail = fail
        self._token = secrets.token_hex(16)
        self._tasks: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[Path]:
        """Yields the program for Claude Code to use as its shell."""
        server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=4 * MIB)
        try:
            yield self._write_program(server.sockets[0].getsockname()[1])
        finally:
            server.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _write_program(self, port: int) -> Path:
        self._folder.mkdir(mode=0o700)
        program = self._folder / "bash"  # Claude Code goes by the name
        program.write_text(
            f"#!{self._workspace.sandbox.program('bash')}\n"
            f"port={port} token={self._token} codes={shlex.quote(str(self._folder))}\n"
            + Path(__file__).with_suffix(".sh").read_text()
        )
        program.chmod(0o700)
        # Claude Code would pass over it for a real shell, which nothing confines.
        if not os.access(program, os.X_OK):
            raise SetupError(
                f"programs in {self._folder} cannot be run; set TMPDIR to a folder where they can"
            )
        return program

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def field() -> str:
            return (await reader.readuntil(b"\0"))[:-1].decode("utf-8", "replace")

        try:
            if not hmac.compare_digest((await field()).encode(), self._token.encode()):
                return
            number = int(await field())
            cwd = Path(await field())
            command = await field()
            shell_command = await self._workspace.shell.run(command, cwd=cwd, timeout=_SLOT_SECONDS)
            await _relay(shell_command, reader, writer)
            (self._folder / str(number)).write_text(f"{shell_command.code}\n")
        except (asyncio.IncompleteReadError, asyncio.LimitOverrunError, ConnectionError):
            pass
        except (SetupError, OSError) as error:
            self._fail(error)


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
    if shell_command.overflowed:
        writer.write(b"\nThe command was stopped for writing too much.\n")
