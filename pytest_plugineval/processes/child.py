"""One child process and its pipes, driven by the event loop.

asyncio's own subprocesses wait for the pipes to close, which a daemon can put off for ever, and
on Python 3.11 they cost a thread each.
"""

import asyncio
import codecs
import contextlib
import io
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ..files import MIB

OUTPUT_LIMIT = 16 * MIB
_CHUNK = 64 * 1024


class PipeReader:
    """Hands over what arrives on a pipe, which it owns, until the last writer has gone."""

    def __init__(self, fd: int, receive: Callable[[bytes], None]) -> None:
        self._fd: int | None = fd
        self._receive = receive
        self._loop = asyncio.get_running_loop()
        os.set_blocking(fd, False)
        self._loop.add_reader(fd, self._read)

    def drain(self) -> None:
        """Takes what the pipe holds now. That is at most 1 MiB, whoever is still writing."""
        for _ in range(MIB // _CHUNK + 1):
            if not self._read():
                break

    def close(self) -> None:
        if self._fd is not None:
            self._loop.remove_reader(self._fd)
            os.close(self._fd)
            self._fd = None

    def _read(self) -> bool:
        if self._fd is None:
            return False
        try:
            data = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return False
        if data:
            self._receive(data)
        else:
            self.close()
        return bool(data)


class OutputBuffer:
    """Holds output until it is taken, and says once when there has been more than the limit."""

    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self.overflowed = False
        self._room = OUTPUT_LIMIT
        self._text = io.StringIO()
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._on_overflow = on_overflow

    def add(self, data: bytes) -> None:
        kept = data[: self._room]
        self._text.write(self._decode(kept))
        self._room -= len(kept)
        if len(kept) < len(data) and not self.overflowed:
            self.overflowed = True
            self._on_overflow()

    def take(self) -> str:
        """What has come since the last call. A long run could not keep all that it printed."""
        text = self._text.getvalue()
        self._text = io.StringIO()
        return text


class JsonLines:
    """Picks the lines that may be JSON objects out of a stream."""

    def __init__(self) -> None:
        self.skipped = 0  # bytes
        self._start = bytearray()

    @property
    def unused(self) -> int:
        return self.skipped + len(self._start)

    def split(self, data: bytes) -> Iterator[str]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = self._start + end
            self._start = bytearray()
            if line.lstrip().startswith(b"{"):
                yield line.decode("utf-8", "replace")
            else:
                self.skipped += len(line) + 1
        self._start += rest


class Pipes:
    """The three standard streams of a process that is about to start.

    `theirs` are the ends to give it. Without `stderr`, both outputs go to `stdout`.
    """

    def __init__(
        self, stdout: Callable[[bytes], None], stderr: Callable[[bytes], None] | None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._unsent = bytearray()
        self._last = False
        self._input: int | None = None
        self._readers: list[PipeReader] = []
        self.theirs: list[int] = []
        try:
            reading, self._input = os.pipe()
            self.theirs.append(reading)
            os.set_blocking(self._input, False)
            for receive in filter(None, (stdout, stderr)):
                reading, writing = os.pipe()
                self.theirs.append(writing)
                self._readers.append(PipeReader(reading, receive))
        except OSError:
            self.close()
            raise
        if not stderr:
            self.theirs.append(self.theirs[-1])

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Queues input. What the process never reads is dropped."""
        if self._input is not None:
            self._unsent += data
            self._last = last
            self._write(self._input)

    def close_theirs(self) -> None:
        """Once the process has them."""
        for fd in set(self.theirs):
            os.close(fd)
        self.theirs = []

    def finish(self) -> None:
        """Once the process has ended. Its daemons may go on writing."""
        self._close_input()
        for reader in self._readers:
            reader.drain()

    def close(self) -> None:
        self.close_theirs()
        self._close_input()
        for reader in self._readers:
            reader.close()

    def _write(self, fd: int) -> None:
        try:
            with contextlib.suppress(BlockingIOError):
                del self._unsent[: os.write(fd, self._unsent)]
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(fd, self._write, fd)
        elif self._last:
            self._close_input()
        else:
            self._loop.remove_writer(fd)

    def _close_input(self) -> None:
        if self._input is not None:
            self._loop.remove_writer(self._input)
            os.close(self._input)
            self._input = None


class Child:
    """A process that leads a session of its own. Without `stderr`, both streams go to `stdout`.

    If making one raises OSError, nothing was started. `stdin` takes the place of the pipe that
    `send` writes to.
    """

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Callable[[bytes], None],
        stderr: Callable[[bytes], None] | None = None,
        *,
        stdin: int | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipes = Pipes(stdout, stderr)
        piped_input, output, errors = self._pipes.theirs
        try:
            self._process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=piped_input if stdin is None else stdin,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
        except BaseException:
            self._pipes.close()
            raise
        self._pipes.close_theirs()
        self.pid = self._process.pid
        self._group_lives = True
        self.exited = asyncio.Event()
        self.on_exit: Callable[[], None] = lambda: None
        self._watch()

    @property
    def code(self) -> int:
        """The exit code, with a signal counted as a shell counts it."""
        code = self._process.returncode
        return code if code >= 0 else 128 - code

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Queues input. What the child never reads is dropped."""
        self._pipes.send(data, last=last)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    async def close(self) -> None:
        self.kill()
        self._pipes.close()
        await self.exited.wait()

    def _signal(self, number: int) -> None:
        # Once the group is empty its number may go to a stranger, so it is never used again.
        if self._group_lives:
            try:
                os.killpg(self._process.pid, number)
            except (ProcessLookupError, PermissionError):
                self._group_lives = False

    def _watch(self) -> None:
        def wait_in_thread() -> None:
            self._process.wait()
            self._loop.call_soon_threadsafe(self._reap)

        def notice() -> None:
            self._loop.remove_reader(handle)
            os.close(handle)
            self._reap()

        try:
            handle = os.pidfd_open(self._process.pid)
        except (AttributeError, OSError):  # macOS, and Linux before 5.3
            threading.Thread(target=wait_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(handle, notice)

    def _reap(self) -> None:
        self._process.wait()
        self._signal(0)
        self._pipes.finish()
        self.exited.set()
        self.on_exit()
