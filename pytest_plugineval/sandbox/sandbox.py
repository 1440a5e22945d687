"""Chooses the suite's sandbox backend, proves that it works, and starts programs in it."""

import asyncio
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..errors import SetupError
from ..files import real
from ..processes.child import Child, OutputBuffer
from ..processes.fair_time import ends_within
from ..processes.machine import MachineBusy, says_shortage, start_patiently
from ..processes.scratch import scratch_folder
from ..text import one_line
from . import bubblewrap, srt
from .toolchains import Toolchains
from .view import Policy, View, machine_view, private_folders

START_SECONDS = 60
_INSTALL = {
    "bash": "install bash",
    "bwrap": "install bubblewrap (`apt install bubblewrap` or `dnf install bubblewrap`)",
    "srt": "install it (`npm install -g @anthropic-ai/sandbox-runtime`)",
    "node": "install Node.js, which srt needs",
    "socat": "install socat, which srt needs (`apt install socat`)",
    "rg": "install ripgrep, which srt needs (`apt install ripgrep`)",
}
_NAMESPACES = (
    "bubblewrap needs user namespaces: on Ubuntu 24.04 and later, allow them with "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
)
_OFF = "in a disposable container, pass --eval-sandbox off"


class Sandbox:
    """One for the suite. `environ` is the user's; `domains` are those that the suite grants."""

    def __init__(self, mode: str, environ: Mapping[str, str], domains: Sequence[str] = ()) -> None:
        self._mode = mode
        self._environ = environ
        self._domains = domains
        self._path = environ.get("PATH", os.defpath)
        self._home = Path(environ.get("HOME") or Path.home())
        self._found: dict[str, str] = {}
        self._probing = asyncio.Lock()
        self._probed = False
        self._problem: str | None = None
        # As a part of the project, if any, that the pass was started in.
        self._private = {real(".") / ".git"}
        self._machine: tuple[int, View] | None = None

    @property
    def backend(self) -> str:
        if self._mode == "off":
            return "none"
        # On Linux srt is built on bubblewrap, so it is no way around a broken one.
        if sys.platform != "linux" or (self._mode == "strict" and self._domains):
            return "srt"
        return "bubblewrap"

    @cached_property
    def for_plugin_code(self) -> "Sandbox":
        """The same, with the host's network and with the Python that starts hooks."""
        path = os.pathsep.join([self._path, str(real(sys.executable).parent)])
        other = Sandbox(
            "off" if self._mode == "off" else "network", {**self._environ, "PATH": path}
        )
        other._private = self._private
        return other

    @property
    def variables(self) -> Mapping[str, str]:
        """Those that toolchains need, with a run's HOME."""
        return self._toolchains.variables

    @property
    def editable_sources(self) -> Sequence[Path]:
        """Parts of toolchains that lie in the user's projects, and so are not shown to all."""
        return self._toolchains.editable_sources

    def hide_projects(self, paths: Iterable[Path]) -> None:
        """Hides these, and the checkouts around them, even in a system's or toolchain's folder."""
        self._private.update(map(real, paths))

    def view(self, policy: Policy) -> View:
        """What a program sees under `policy`."""
        private = list(self._private)
        if not self._machine or self._machine[0] != len(private):
            view = machine_view(self._environ, self._home, self._toolchains.paths, private)
            self._machine = (len(private), view)
        return self._machine[1].under(policy)

    async def check(self) -> None:
        """Raises SetupError, with the cure, unless commands can be confined as asked."""
        async with self._probing:
            if not self._probed:
                try:
                    await self._probe()
                except MachineBusy:  # which says nothing of the backend
                    raise
                except SetupError as error:
                    self._problem = str(error)
                self._probed = True
        if self._problem:
            raise SetupError(self._problem)

    def program(self, name: str) -> str:
        if name not in self._found:
            found = shutil.which(name, path=self._path)
            if not found:
                other = "" if name == "bash" else f", or, {_OFF}"
                raise SetupError(
                    f"Shell commands need {name}, which is not on PATH: {_INSTALL[name]}{other}."
                )
            self._found[name] = os.path.abspath(found)
        return self._found[name]

    def confine(
        self, argv: Sequence[str], policy: Policy, env: Mapping[str, str], control: Path
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and environment that run `argv` under `policy`.

        `control` is a new folder, to start in. The sandbox may write to the pipes in it.
        """
        env = {**self.variables, **env}
        if self.backend == "none":
            return list(argv), env
        view = self.view(policy)
        # A read-only mount lets a pipe be written; macOS does not.
        view.add([control], "read" if sys.platform == "linux" else "write")
        if self.backend == "bubblewrap":
            words = bubblewrap.arguments(view, network=self._mode == "network")
            return [self.program("bwrap"), *words, *argv], env
        own = control / "srt"
        own.mkdir()
        settings = own / "settings.json"
        settings.write_text(json.dumps(srt.settings(view, policy.domains)), "utf-8")
        # srt itself is not confined, so it must load nothing from folders that commands write to.
        outside = {"PATH": self._path, "HOME": str(own), "TMPDIR": str(control)}
        inside = [f"{name}={env[name]}" for name in outside if name in env]
        command = shlex.join(["/usr/bin/env", *inside, *argv])
        if self._mode == "network":
            library = real(self.program("srt")).with_name("index.js").as_uri()
            node = [self.program("node"), "--input-type=module", "-e", srt.WITH_OPEN_NETWORK]
            return [*node, library, str(settings), command], env | outside
        return [self.program("srt"), "--settings", str(settings), "-c", command], env | outside

    def failure(self, output: str) -> SetupError:
        cure = f"{_NAMESPACES}; or, {_OFF}" if sys.platform == "linux" else _OFF.capitalize()
        said = one_line(output, 600) or "it gave no reason"
        if says_shortage(output):
            return MachineBusy(f"a sandbox could not start ({said})")
        if self.backend == "none":
            return SetupError(f"bash did not start ({said}).")
        return SetupError(f"The {self.backend} sandbox did not start ({said}). {cure}.")

    @cached_property
    def _toolchains(self) -> Toolchains:
        return Toolchains(self._environ, self._home, private_folders(self._home))

    async def _probe(self) -> None:
        bash = self.program("bash")
        if self.backend == "none":
            return
        if self.backend == "srt" and sys.platform == "linux":
            for name in ("bwrap", "socat", "rg"):
                self.program(name)
        with scratch_folder() as folder:
            policy = Policy([], [], [], self._domains)
            argv, env = self.confine([bash, "-c", ":"], policy, {"PATH": self._path}, folder)
            output = OutputBuffer(lambda: None)
            try:
                child = await start_patiently(
                    lambda: Child(argv, folder, env, output.add), "a sandbox"
                )
            except OSError as error:
                raise self.failure(str(error)) from None
            try:
                if not await ends_within(START_SECONDS, child.exited, child.pid):
                    output.add(f" no answer in {START_SECONDS} seconds".encode())
            finally:
                await child.close()
            if child.code:
                raise self.failure(output.take())
