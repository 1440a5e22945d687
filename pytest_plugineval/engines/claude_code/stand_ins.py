"""Small scripts that Claude Code runs in place of a program, and that hand the work to us.

Each calls back over loopback, with a token that only the run's private folder holds, and sends
fields that end in NUL.
"""

import asyncio
import contextlib
import hmac
import os
import secrets
import shlex
from collections.abc import AsyncIterator
from pathlib import Path

from ...errors import SetupError
from .listener import Fail, Serve, listening

HOOK = "plugineval-hook"
"""Claude Code puts this before each command line that it gives a shell, a hook's or any other."""
EXEC_HOOK = "plugineval-exec"
"""Takes the place of the program in a hook that has `args`, which no shell runs."""
SERVER_MARK = "PLUGINEVAL_SERVER"
"""A variable that tells HOOK that it is starting an MCP server, and where its last words go."""


@contextlib.asynccontextmanager
async def standing_in(
    program: Path, script: str, bash: str, serve: Serve, fail: Fail
) -> AsyncIterator[None]:
    """Writes the named script of this package as `program`, and serves its calls."""
    token = secrets.token_hex(16)

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if hmac.compare_digest((await field(reader)).encode(), token.encode()):
            await serve(reader, writer)

    async with listening(admit, fail) as port:
        program.parent.mkdir(mode=0o700)
        program.write_text(
            f"#!{bash}\nport={port} token={token} folder={shlex.quote(str(program.parent))}\n"
            + Path(__file__).with_name(script).read_text()
        )
        program.chmod(0o700)
        # Claude Code would pass over it, for a real shell that nothing confines or for no hook.
        if not os.access(program, os.X_OK):
            raise SetupError(
                f"programs in {program.parent} cannot be run; set TMPDIR to a folder where they can"
            )
        yield


async def field(reader: asyncio.StreamReader) -> str:
    """The next thing that a script has sent."""
    return (await reader.readuntil(b"\0"))[:-1].decode("utf-8", "replace")
