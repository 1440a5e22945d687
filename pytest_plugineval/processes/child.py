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


class Child:
    """A process that leads a session of its own. Without `stderr`, both streams go to `stdout`."""

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        stdout: Callable[[bytes], None],
        stderr: Callable[[bytes], None] | None = None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        process = subprocess.Popen(
            argv,
            bufsize=0,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
            start_new_session=True,
        )
        self._process = process
        assert process.stdin
        self._stdin = process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        self._unsent = bytearray()
        self._last = False
        self._readers = []
        for pipe, receive in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe and receive:
                with pipe:
                    self._readers.append(PipeReader(os.dup(pipe.fileno()), receive))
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
        if not self._stdin.closed:
            self._unsent += data
            self._last = last
            self._write()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    async def close(self) -> None:
        self.kill()
        for reader in self._readers:
            reader.close()
        await self.exited.wait()

    def _signal(self, number: int) -> None:
        # Once the group is empty its number may go to a stranger, so it is never used again.
        if self._group_lives:
            try:
                os.killpg(self._process.pid, number)
            except (ProcessLookupError, PermissionError):
                self._group_lives = False

    def _write(self) -> None:
        fd = self._stdin.fileno()
        try:
            with contextlib.suppress(BlockingIOError):
                del self._unsent[: os.write(fd, self._unsent)]
        except BrokenPipeError:
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(fd, self._write)
        elif self._last:
            self._close_stdin()
        else:
            self._loop.remove_writer(fd)

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin.fileno())
            self._stdin.close()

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
        self._close_stdin()
        for reader in self._readers:
            reader.drain()
        self.exited.set()
        self.on_exit()
