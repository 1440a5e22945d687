"""Runs a plugin's hooks and servers, confined wherever they could meet the agent's code.

The plugin is trusted, but its programs start in the workspace with the agent's home. There even
`python3 -c 'import json'` runs a `json.py` that the agent wrote.
"""

import asyncio
import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..errors import SetupError
from ..files import MIB, inside, real
from ..processes.machine import MachineBusy, says_shortage, start_patiently
from ..processes.run_processes import Finished, Processes
from ..sandbox.denials import denial, withheld_path
from ..sandbox.launcher import Launcher
from ..sandbox.sandbox import Sandbox
from ..sandbox.view import Policy, View
from ..text import compact, one_line
from ..transcript import Transcript
from .folders import Folders

OPTION = "--eval-unconfined-hooks"
BLOCKS = 2  # the exit code by which a hook objects

Warn = Callable[[str], None]


class PluginCode:
    """One for each run. Its sandbox starts with the first hook, and lasts until `close`."""

    def __init__(
        self,
        sandbox: Sandbox,
        policy: Callable[[], Policy],
        processes: Processes,
        folders: Folders,
        *,
        wants_confinement: bool,
    ) -> None:
        self._sandbox = sandbox.for_plugin_code
        self._base_policy = policy
        self._processes = processes
        self._folders = folders
        self._wants_confinement = wants_confinement and self._sandbox.backend != "none"
        self._confines = False
        self._has_confined_servers = False
        self._shown: list[Path] = []
        self._launcher: Launcher | None = None
        self._starting = asyncio.Lock()

    def show(self, path: Path) -> None:
        """Lets hooks read a file or folder, which must exist by the time of the first hook."""
        self._shown.append(path)

    async def is_confined(self, warn: Warn) -> bool:
        """Warns if the plugin's code should be confined, and no backend works."""
        if self._wants_confinement and not self._confines:
            try:
                with self._processes.clock.paused():
                    await self._sandbox.check()
            except MachineBusy:
                raise
            except SetupError as error:
                risk = "the plugin's hooks and servers ran as you, and may run the agent's code"
                warn(f"{risk}, because no sandbox works here. {error}")
            else:
                self._confines = True
        return self._confines

    async def run_hook(
        self,
        argv: Sequence[str],
        *,
        name: str,
        cwd: Path,
        env: Mapping[str, str],
        stdin: str,
        timeout: float,
        warn: Warn,
    ) -> Finished:
        """Raises SetupError if the sandbox or the machine stopped it. `name` is for messages."""
        if not await self.is_confined(warn):
            done = await self._processes.run(argv, cwd=cwd, env=env, stdin=stdin, timeout=timeout)
        else:
            self._show_options(env)
            launcher = await self._started_launcher()
            with self._own_env_file(env) as own:
                done = await self._processes.run(
                    argv, cwd=cwd, env=own, stdin=stdin, timeout=timeout, start=launcher.start
                )
            launcher.check()
            self._check_hook(name, argv, done, stdin)
        if done.code and says_shortage(done.stderr):
            raise MachineBusy(f"{name} could not start ({one_line(done.stderr, 200)})")
        return done

    def warn_of_failure(self, name: str, done: Finished, warn: Warn) -> None:
        """For a hook that gave no answer. As in Claude Code, only the author learns of it."""
        if done.timed_out:
            what = "timed out"
        elif done.overflowed:
            what = "wrote too much"
        else:
            last_line = done.stderr.strip().rpartition("\n")[2]
            what = f"exited with code {done.code}" + (f": {last_line}" if last_line else "")
        warning = one_line(f"{name} was ignored: it {self._alike_in_every_run(what)}", 400)
        warn(f"{warning} (it ran confined; {OPTION} lifts that)" if self._confines else warning)

    def server_command(self, argv: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """What to start for a stdio server, in the workspace, once `is_confined` has been asked."""
        if not self._confines:
            return list(argv)
        self._has_confined_servers = True
        command = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(self._folders.work), *argv]
        words, environment = self._sandbox.confine(command, self._policy, env, self._new_control())
        added = [f"{key}={value}" for key, value in environment.items() if env.get(key) != value]
        return ["/usr/bin/env", *added, *words]

    def check_servers(self, transcript: Transcript, mocked: Container[str]) -> None:
        """Raises SetupError if the sandbox stopped a real server, at its start or in a call."""
        if not self._has_confined_servers:
            return
        for server in transcript.failed_servers:
            said = server.get("error", "")
            line = denial(self._view, has_failed=True, output=said, given="")
            if line or not said:
                raise self._stopped(f"the server {server['name']}", line or "it did not start")
        for call in transcript.tool_calls:
            if call.name.startswith("mcp__") and call.name not in mocked and call.result:
                given = compact(call.input)
                line = denial(self._view, has_failed=call.is_error, output=call.result, given=given)
                if line:
                    raise self._stopped(call.name, line)

    async def close(self) -> None:
        launcher = self._launcher
        self._launcher = None
        if launcher:
            await launcher.close()

    @cached_property
    def _folder(self) -> Path:
        """Beside the home, where the agent's tools and commands do not reach."""
        folder = self._folders.root / "plugin-code"
        for name in ("tmp", "exports"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def _policy(self) -> Policy:
        policy = self._base_policy()
        extras = [
            path
            for path in (*self._shown, *self._sandbox.editable_sources)
            if not any(inside(real(path), hidden) for hidden in policy.hidden)
        ]
        return replace(
            policy,
            readable=[*policy.readable, *extras],
            writable=[*policy.writable, self._folder / "exports"],
            private_tmp=self._folder / "tmp",
        )

    @cached_property
    def _view(self) -> View:
        return self._sandbox.view(self._policy)

    def _show_options(self, env: Mapping[str, str]) -> None:
        """A file or folder that the user gave as one of the plugin's options is referred to too."""
        for name, value in env.items():
            is_path = name.startswith("CLAUDE_PLUGIN_OPTION_") and os.path.isabs(value)
            if is_path and os.path.exists(value) and not inside(self._folders.root, real(value)):
                self.show(Path(value))

    def _new_control(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    async def _started_launcher(self) -> Launcher:
        def start() -> Launcher:
            env = {"PATH": os.defpath, "HOME": str(self._folders.home)}
            return Launcher(self._sandbox, self._policy, env, self._new_control())

        with self._processes.clock.paused():
            async with self._starting:
                if not self._launcher:
                    self._processes.expect_strays()
                    self._launcher = await start_patiently(start, "the hooks' sandbox")
                try:
                    await self._launcher.until_ready()
                except SetupError as error:
                    raise SetupError(f"{error} {OPTION} runs hooks without one.") from None
                return self._launcher

    @contextlib.contextmanager
    def _own_env_file(self, env: Mapping[str, str]) -> Iterator[Mapping[str, str]]:
        """The real file is read outside the sandbox, so no hook may put a link in its place."""
        if "CLAUDE_ENV_FILE" not in env:
            yield env
            return
        handle, own = tempfile.mkstemp(".sh", dir=self._folder / "exports")
        os.close(handle)
        yield {**env, "CLAUDE_ENV_FILE": own}
        exports = _read_plain_file(own)
        if exports:
            with open(env["CLAUDE_ENV_FILE"], "ab") as file:
                file.write(exports + b"\n")

    def _check_hook(self, name: str, argv: Sequence[str], done: Finished, given: str) -> None:
        if not (done.code or done.stdout or done.stderr):
            return
        has_failed = bool(done.code)
        line = denial(
            self._view, has_failed=has_failed, output=done.stdout, errors=done.stderr, given=given
        )
        if line:
            raise self._stopped(name, line)
        if has_failed and not (done.stderr.strip() or done.stdout.strip() or done.timed_out):
            path = withheld_path(self._view, " ".join(argv))
            if path:
                raise self._stopped(name, f"it exited with code {done.code}, and names {path}")

    def _stopped(self, name: str, line: str) -> SetupError:
        said = one_line(self._alike_in_every_run(line), 300)
        return SetupError(
            f"the sandbox stopped {name} ({said}). Where the agent can write, a plugin's code can "
            "write only to the workspace, ${CLAUDE_PLUGIN_DATA} and /tmp. Keep it to those, or "
            f"pass {OPTION} to run it as you"
        )

    def _alike_in_every_run(self, text: str) -> str:
        return text.replace(str(self._folders.root), "…")


def _read_plain_file(path: str) -> bytes:
    """Nothing, if it is gone or has become a link or a pipe."""
    if not (os.path.lexists(path) and stat.S_ISREG(os.lstat(path).st_mode)):
        return b""
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read(MIB) or b""
