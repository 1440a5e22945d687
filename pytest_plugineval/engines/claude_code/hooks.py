"""Runs the command hooks that Claude Code calls for, as the `api` engine runs them.

Claude Code chooses the hooks, writes their input and reads their answers. In between, hooks.sh
brings each one here, to be confined, given its turn at the processor and timed.
"""

import asyncio
import contextlib
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

from ...errors import SetupError
from ...jsontext import received_object
from ...processes.machine import says_shortage
from ...processes.run_processes import Finished
from ...subject.hooks import Hook
from ...text import Json, one_line
from ...transcript import Transcript
from ...workspace.plugin_code import BLOCKS
from ...workspace.workspace import Workspace
from .environment import FOR_EVER_SECONDS
from .listener import Fail, while_connected
from .stand_ins import EXEC_HOOK, HOOK, field, standing_in
from .strands import Strands

# What Claude Code was told for its own sake, and the way into its session.
_NOT_FOR_HOOKS = re.compile(
    r"(ANTHROPIC|BUN_JSC)_\w+|GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)"
    r"|CLAUDE_CODE_(MESSAGING_\w+|SHELL\w*|OAUTH_TOKEN|USE_\w+|SKIP_\w+)"
)
_NOT_STARTED = re.compile(rf"\b(posix_spawn|EMFILE|ENFILE|EAGAIN|ENOMEM)\b|{HOOK}:")
_NOT_REACHED = 126  # the exit code of hooks.sh when it cannot talk to us
_DEFAULT_SECONDS = 600
_POLL_SECONDS = 0.2


class Hooks:
    """Our end of hooks.sh, for one run."""

    def __init__(
        self,
        workspace: Workspace,
        strands: Strands,
        declared: Sequence[Hook],
        folder: Path,
        transcript: Transcript,
    ) -> None:
        self._workspace = workspace
        self._strands = strands
        self._declared = declared
        self.folder = folder
        self._warn = transcript.warn
        self._answers: set[tuple[str, int]] = set()  # each event and exit code that we have given
        self._guards_at_work: set[str] = set()  # the ids of PreToolUse hooks
        self._rewrites: dict[str, list[Json]] = defaultdict(list)

    def of(self, event: str) -> list[Hook]:
        return [hook for hook in self._declared if hook.event == event]

    @contextlib.asynccontextmanager
    async def serving(self, fail: Fail) -> AsyncIterator[dict[str, str]]:
        """Yields the variables that send Claude Code's hooks here."""
        # With -p, bash reads no file that a variable names.
        bash = f"{self._workspace.sandbox.program('bash')} -p"
        async with standing_in(self.folder / HOOK, "hooks.sh", bash, self._serve, fail):
            (self.folder / EXEC_HOOK).symlink_to(HOOK)
            yield {
                "PATH": os.pathsep.join([str(self.folder), self._workspace.env["PATH"]]),
                "CLAUDE_CODE_SHELL_PREFIX": HOOK,
                "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS": str(FOR_EVER_SECONDS * 1000),
            }

    async def rewrites_of(self, tool_use_id: str) -> list[Json]:
        """The inputs that PreToolUse hooks put in the place of a call's, once they have ended."""
        await asyncio.sleep(_POLL_SECONDS)  # Claude Code starts them as it asks us
        while self._guards_at_work:
            await asyncio.sleep(_POLL_SECONDS)
        return self._rewrites[tool_use_id]

    def hear(self, report: Json) -> None:
        """Acts on Claude Code's report of a hook's start or end."""
        if report["subtype"] == "hook_response":
            self._guards_at_work.discard(report["hook_id"])
            self._check(report)
        elif report["hook_event"] == "PreToolUse":
            self._guards_at_work.add(report["hook_id"])

    def _check(self, response: Json) -> None:
        """Warns of a failure that we did not see. Raises SetupError if the hook never ran."""
        event = response["hook_event"]
        code = response.get("exit_code")
        if response["outcome"] != "error" or (code and (event, code) in self._answers):
            return
        said = one_line(response["stderr"] or response["output"], 300)
        if code == _NOT_REACHED or says_shortage(said) or _NOT_STARTED.search(said):
            raise SetupError(f"Claude Code could not start a {event} hook: {said or code}")
        self._warn(f"a {event} hook was ignored: {said or 'Claude Code gave no reason'}")

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        has_args = await field(reader) == EXEC_HOOK
        cwd = Path(await field(reader))
        words = [await field(reader) for _ in range(int(await field(reader)))]
        env = await self._read_environment(reader)
        stdin = await field(reader)
        given = received_object(stdin) or {}
        event = str(given.get("hook_event_name"))
        hook = self._declaration(event, words)
        name = f"the {event} hook `{one_line(hook.text if hook else words[0], 80)}`"
        code = self._workspace.plugin_code
        running = code.run_hook(
            words if has_args else ["sh", "-c", *words],
            name=name,
            cwd=cwd,
            env=env,
            stdin=stdin,
            timeout=hook.timeout if hook else _DEFAULT_SECONDS,
            warn=self._warn,
        )
        is_background = bool(hook and hook.background)
        with self._unawaited() if is_background else self._strands.aside():
            done = await while_connected(running, reader)
        if done.timed_out or done.overflowed:
            code.warn_of_failure(name, done, self._warn)
            done = Finished(1, "", "")
        elif done.code not in (0, BLOCKS) and received_object(done.stdout) is None:
            code.warn_of_failure(name, done, self._warn)
        elif event == "PreToolUse" and not is_background:
            self._note_rewrite(given["tool_use_id"], done.stdout)
        self._answers.add((event, done.code % 256))
        fields = [str(done.code % 256), done.stderr.replace("\0", ""), done.stdout]
        writer.write("\0".join(fields).encode("utf-8", "replace"))
        await writer.drain()

    @contextlib.contextmanager
    def _unawaited(self) -> Iterator[None]:
        """Nobody waits for a background hook, so it does not keep the clock going."""
        with self._workspace.clock.working(), self._workspace.clock.delegating():
            yield

    def _note_rewrite(self, tool_use_id: str, answer: str) -> None:
        specific = (received_object(answer) or {}).get("hookSpecificOutput")
        if isinstance(specific, dict) and isinstance(specific.get("updatedInput"), dict):
            self._rewrites[tool_use_id].append(specific["updatedInput"])

    async def _read_environment(self, reader: asyncio.StreamReader) -> dict[str, str]:
        env = {}
        while True:
            name, _, value = (await field(reader)).partition("=")
            if not name:
                break
            if not _NOT_FOR_HOOKS.fullmatch(name):
                env[name] = value
        return env | {"PATH": env["PATH"].removeprefix(f"{self.folder}{os.pathsep}")}

    def _declaration(self, event: str, words: list[str]) -> Hook | None:
        """The hook that these words come from, with the longest timeout if several fit."""
        fitting = [hook for hook in self.of(event) if _fits(hook, words)]
        return max(fitting, key=lambda hook: hook.timeout, default=None)


def _fits(hook: Hook, words: list[str]) -> bool:
    """Claude Code may have filled in any `${NAME}`."""
    declared = "\0".join([hook.text, *(hook.args or ())])
    pattern = "[^\0]*".join(map(re.escape, re.split(r"\$\{[\w.]+\}", declared)))
    return bool(re.fullmatch(pattern, "\0".join(words)))
