"""Everything local that one run works with."""

import os
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..clock import Clock
from ..errors import SetupError
from ..permissions.access import Access
from ..permissions.grants import WRITERS, Grants
from ..processes.run_processes import CpuSlots, Processes
from ..sandbox.sandbox import Sandbox
from ..sandbox.shell import Shell
from ..sandbox.view import Policy
from ..text import one_line
from .folders import Folders
from .plugin_code import PluginCode

SCAFFOLD_SECONDS = 120


def eval_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The user's variables that a run may see."""
    return {name: value for name, value in environ.items() if name.startswith("EVAL_")}


class Workspace:
    """One run's folders, processes and shell, and what each of them may reach.

    `plugin_parts` are readable as the `plugins` are, but put nothing on PATH. `hook_parts` are what
    the plugins refer to, which only their hooks and servers may read. `add_dir_links` lead from the
    plugins' copies to `add_dirs`.
    """

    def __init__(
        self,
        folders: Folders,
        grants: Grants,
        sandbox: Sandbox,
        slots: CpuSlots,
        clock: Clock,
        environ: Mapping[str, str],
        *,
        variables: Mapping[str, str],
        plugins: Sequence[Path] = (),
        add_dirs: Sequence[Path] = (),
        add_dir_links: Sequence[Path] = (),
        hidden: Sequence[Path] = (),
        plugin_parts: Sequence[Path] = (),
        hook_parts: Sequence[Path] = (),
        confines_hooks: bool = True,
    ) -> None:
        self.folders = folders
        self.grants = grants
        self.sandbox = sandbox
        self.slots = slots
        self.clock = clock
        self.environ = environ
        self.plugins = plugins
        self.plugin_parts = plugin_parts
        self.hook_parts = hook_parts
        self.add_dirs = add_dirs
        self.add_dir_links = add_dir_links
        self.hidden = hidden
        self.processes = Processes(slots, clock, folders.home)
        self.session_id = str(uuid.uuid4())
        session = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": self.session_id}
        self.env = folders.environment(environ) | session | eval_variables(environ) | {**variables}
        self._shell: Shell | None = None
        can_write = any(tool in grants.offered for tool in ("Bash", *WRITERS))
        self.plugin_code = PluginCode(
            sandbox,
            lambda: self._policy_for_plugin_code,
            self.processes,
            folders,
            wants_confinement=confines_hooks and can_write,
        )

    @cached_property
    def access(self) -> Access:
        """For the file tools."""
        return self._access(self.grants.reads_plugins)

    @cached_property
    def shell_access(self) -> Access:
        """For the shell's rules: the sandbox shows the plugin whatever the case lists."""
        return self._access(True)

    @property
    def policy(self) -> Policy:
        """What the sandbox shows to the run's commands."""
        return Policy(
            writable=[self.folders.home, self.folders.tmp],
            readable=[*self.plugins, *self.plugin_parts, *self.add_dirs],
            hidden=self.hidden,
            domains=self.grants.domains,
        )

    @property
    def shell(self) -> Shell:
        if not self._shell:
            bins = [str(root / "bin") for root in self.plugins if (root / "bin").is_dir()]
            path = os.pathsep.join([self.env["PATH"], *bins])
            self._shell = Shell(
                self.sandbox, self.policy, self.processes, self.env | {"PATH": path}
            )
        return self._shell

    async def scaffold(self, script: Path, case_folder: Path | None = None) -> None:
        """Runs a case's scaffold, unconfined. Raises SetupError if it fails."""
        env = self.folders.environment(self.environ) | {"NODE_ENV": "production"}
        if case_folder:
            env["EVAL_CASE_DIR"] = os.path.realpath(case_folder)
        done = await self.processes.run(
            ["bash", str(script)], cwd=self.folders.work, env=env, timeout=SCAFFOLD_SECONDS
        )
        if done.timed_out:
            raise SetupError(f"{script} took over {SCAFFOLD_SECONDS} s; make it quicker")
        if done.code or done.overflowed:
            output = one_line((done.stderr or done.stdout)[-400:], 400)
            if b"\r\n" in script.read_bytes():
                output += " (it has Windows line ends, which bash cannot read; save it with LF)"
            raise SetupError(f"{script} exited with code {done.code}: {output}")

    async def close(self) -> None:
        """Ends every process of the run."""
        try:
            if self._shell:
                await self._shell.close()
        finally:
            self._shell = None
            try:
                await self.plugin_code.close()
            finally:
                await self.processes.close()

    @property
    def _policy_for_plugin_code(self) -> Policy:
        policy = self.policy
        return Policy(
            writable=policy.writable,
            readable=[*policy.readable, *self.hook_parts],
            hidden=[path for path in policy.hidden if path not in self.hook_parts],
        )

    def _access(self, plugins: bool) -> Access:
        return Access(
            workspace=self.folders.work,
            tmp=self.folders.tmp,
            add_dirs=self.add_dirs,
            readable=[*self.plugins, *self.plugin_parts, self.folders.home] if plugins else [],
            hidden=self.hidden,
            read_rules=list(filter(None, self.grants.patterns("Read"))),
            write_rules=self.grants.patterns(*WRITERS),
        )
