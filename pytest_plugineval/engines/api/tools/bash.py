"""Bash."""

import asyncio
import contextlib

from pydantic import Field

from ....errors import ToolError
from ....files import inside, real
from ....sandbox.command import ShellCommand
from .base import BuiltInCall, Refused, ToolContext, ToolResult, deny_if
from .overflow import output_file, set_aside

DEFAULT_SECONDS = 120
MAX_SECONDS = 600
LONGEST_OUTPUT = 30_000


class Bash(BuiltInCall):
    """Runs a bash command and returns its output. The current directory lasts from one command to
    the next; variables do not. A command that outlasts its timeout goes on in the background."""

    command: str
    timeout: float | None = Field(
        default=None, gt=0, description="Milliseconds; 120000 if not given"
    )
    description: str | None = None
    run_in_background: bool = False

    async def run(self, context: ToolContext) -> ToolResult:
        seconds = min(self.timeout / 1000 if self.timeout else DEFAULT_SECONDS, MAX_SECONDS)
        started = await _start(context, self.command, 0 if self.run_in_background else seconds)
        if started.code is None or self.run_in_background:
            why = "" if self.run_in_background else f"It did not end within {seconds:g} s. "
            output = why + _to_background(context, started)
        else:
            _keep_folder(context, started)
            output = _finished(context, self.command, started)
        return ToolResult(output, {"stdout": output, "stderr": "", "interrupted": False})


async def run_command(context: ToolContext, command: str) -> str:
    """For a skill's injected command, which has no background to go to."""
    started = await _start(context, command, DEFAULT_SECONDS)
    if started.code is None:
        await started.kill()
        raise ToolError(f"It did not end within {DEFAULT_SECONDS} s.")
    return _finished(context, command, started)


async def _start(context: ToolContext, command: str, seconds: float) -> ShellCommand:
    from ....permissions.shell_rules import refusal

    directory = context.directory
    workspace = context.workspace
    if "\0" in command:
        raise Refused("A command may not hold a NUL character.")
    if not directory.current.is_dir():
        directory.current = workspace.folders.work
    patterns = workspace.grants.patterns("Bash")
    deny_if(refusal(command, patterns, workspace.shell_access, directory.current))
    exports = directory.exports_file
    prelude = exports.read_text(errors="replace") if exports.exists() else ""
    return await workspace.shell.run(
        command, cwd=directory.current, timeout=seconds, prelude=prelude
    )


def _keep_folder(context: ToolContext, started: ShellCommand) -> None:
    """The next command starts where this one ended, if that is in the workspace."""
    ended_in = real(started.cwd or context.directory.current)
    top = context.workspace.folders.work
    context.directory.current = ended_in if inside(ended_in, top) else top


def _finished(context: ToolContext, command: str, started: ShellCommand) -> str:
    """The output of a command that has ended. Raises ToolError if it failed."""
    from ....permissions.shell_rules import exit_one_is_fine

    output = started.take_output().rstrip()
    if len(output) > LONGEST_OUTPUT:
        output = set_aside(context, output)
    if started.overflowed:
        raise ToolError(f"The command was stopped for writing too much.\n{output}")
    if started.code and not (started.code == 1 and exit_one_is_fine(command)):
        raise ToolError(f"Exit code {started.code}\n{output}".rstrip())
    return output


def _to_background(context: ToolContext, started: ShellCommand) -> str:
    """Lets a command go on, and returns what to tell the model."""
    stack = contextlib.ExitStack()
    path, file = stack.enter_context(output_file(context))
    name = f"command-{context.background.next_id()}"

    async def follow() -> None:
        try:
            while True:
                file.write(started.take_output())
                file.flush()
                if started.code is not None:
                    break
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(started.wait(), 0.2)
            context.caller.tell(
                f"{name} has ended with exit code {started.code}. Its output is in {path}"
            )
        finally:
            await started.kill()

    task = context.background.start(follow())
    context.background.stoppable[name] = task
    task.add_done_callback(lambda _: stack.close())
    return f"It runs in the background as {name}. Its output goes to {path}"
