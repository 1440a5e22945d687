"""`command`: a shell command, in the sandbox, on a copy of the final workspace."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ..processes.machine import MachineBusy, says_shortage
from ..processes.run_processes import Processes
from ..processes.threads import in_thread
from ..sandbox.shell import Shell
from ..text import one_line
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence

TAIL = 2000


class Command(BuiltInGrader):
    """Passes when a shell command exits with 0."""

    type: Literal["command"] = "command"
    run: Annotated[str, Field(min_length=1)]
    timeout_seconds: Annotated[int, Field(ge=1, le=3600)] = 120

    traits = GraderTraits(body_key="run", needs_sandbox=True, may_change_workspace=True)

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        workspace = services.workspace
        private_tmp = Path(tempfile.mkdtemp(prefix="tmp-", dir=workspace.folders.root))
        policy = replace(workspace.policy, private_tmp=private_tmp)
        env = workspace.env
        if run.case_folder:
            policy = replace(
                policy,
                readable=[*policy.readable, run.case_folder],
                hidden=[folder for folder in policy.hidden if folder != run.case_folder],
            )
            env = env | {"EVAL_CASE_DIR": str(run.case_folder)}
        processes = Processes(services.cpu_slots, workspace.clock, workspace.folders.home)
        shell = Shell(workspace.sandbox, policy, processes, env)
        # The copy stands at the workspace's own path, which links and virtual environments hold.
        original = await in_thread(workspace.folders.stand_in)
        try:
            command = await shell.run(self.run, cwd=run.workspace, timeout=self.timeout_seconds)
            code = command.code
            output = command.take_output()[-TAIL:].strip()
            if code != 0:
                workspace.folders.check_disk()
        finally:
            await shell.close()
            await processes.close()
            workspace.folders.put_back(original)
        if code and says_shortage(output):
            said = one_line(output[-200:], 200)
            raise MachineBusy(f"the grader `{self.name}` could not start a program ({said})")
        saw = f"no end within {self.timeout_seconds} s" if code is None else f"code {code}"
        wanted = f"wanted exit code 0 from `{one_line(self.run, 100)}`"
        return Verdict(code == 0, f"{wanted}; saw {saw}\n{output}".rstrip())
