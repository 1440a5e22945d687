"""One shell command, seen from outside the sandbox."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from ..processes.child import OutputBuffer, PipeReader
from ..processes.machine import KILLED

_KILL_SECONDS = 5
_LONGEST_REPORT = 16 * 1024


class ShellCommand:
    """`code` is None while it runs. `cwd` is where its shell ended, if that is known."""

    def __init__(self, stem: Path, script: bytes, send: Callable[[str], None]) -> None:
        self.code: int | None = None
        self.cwd: Path | None = None
        self.lingers = False  # it ended, but left processes in its group
        self._send = send
        self._group: int | None = None
        self._doomed = False
        self.ended = asyncio.Event()
        self._output = OutputBuffer(self.stop)
        self._folders = b""
        self._writers = contextlib.ExitStack()
        # Made anew, so that nothing is ever opened through a link that a command left.
        with stem.with_suffix(".in").open("xb") as file:
            file.write(script)
        with contextlib.ExitStack() as undo:
            undo.enter_context(self._writers)
            self._output_pipe = self._pipe(stem.with_suffix(".out"), self._output.add)
            undo.callback(self._output_pipe.close)
            self._folder_pipe = self._pipe(stem.with_suffix(".cwd"), self._note_folder)
            undo.pop_all()

    def take_output(self) -> str:
        """Both streams together, since the last call."""
        return self._output.take()

    @property
    def overflowed(self) -> bool:
        return self._output.overflowed

    async def wait(self) -> None:
        await self.ended.wait()

    async def kill(self) -> None:
        """Ends the command and whatever it started in its process group."""
        self.stop()
        try:
            await asyncio.wait_for(self.wait(), _KILL_SECONDS)
        except TimeoutError:  # a command has stopped the process that would report
            self.end(KILLED)

    def stop(self) -> None:
        self._doomed = True
        if self._group and (self.code is None or self.lingers):
            self._send(f"kill {self._group}")
            self.lingers = False

    def start(self, group: int) -> None:
        self._group = group
        if self._doomed:
            self.stop()

    def end(self, code: int) -> None:
        if self.code is not None:
            return
        self._writers.close()
        self._output_pipe.drain()  # stays open for as long as a background process writes to it
        self._folder_pipe.drain()
        self._folder_pipe.close()
        last = self._folders.removesuffix(b"\n").rpartition(b"\n")[2]
        if last.startswith(b"/") and b"\0" not in last:
            self.cwd = Path(os.fsdecode(last))
        self.code = code
        self.ended.set()

    def close(self) -> None:
        self.stop()
        self.end(KILLED)
        self._output_pipe.close()

    def _pipe(self, path: Path, receive: Callable[[bytes], None]) -> PipeReader:
        os.mkfifo(path, 0o600)
        flags = os.O_NONBLOCK | os.O_NOFOLLOW
        # Without a writer of our own, the pipe would look finished before the command opens it.
        self._writers.callback(os.close, os.open(path, os.O_RDWR | flags))
        return PipeReader(os.open(path, os.O_RDONLY | flags), receive)

    def _note_folder(self, data: bytes) -> None:
        self._folders = (self._folders + data)[-_LONGEST_REPORT:]
