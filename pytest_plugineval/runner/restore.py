"""Brings back a run that was made earlier, so that it can be graded without its task or arm."""

import shutil
from pathlib import Path

from ..errors import SetupError
from ..layout import private_folders_of
from ..llm.replay import REPLIES_NAME
from ..runs.agent_run import AgentRun
from ..runs.arm import Arm
from ..runs.task import Task
from ..store.store import moved
from ..subject.plugin import Plugin
from ..workspace.folders import Folders
from .attempt import Attempt
from .obtain import take_stored
from .resources import Resources


def attempt_for_grading(resources: Resources, run: AgentRun) -> Attempt:
    """An attempt that stands for the task and the arm, as far as the run remembers them."""
    of = run.of
    case_folder = run.paths.get("case")
    task = Task(
        name=of.case if of else run.id,
        prompt=of.prompt if of else "",
        folder=Path(case_folder) if case_folder else None,
        replies_file=Path(case_folder, REPLIES_NAME) if case_folder else None,
    )
    # Its copies of the plugins may be long gone. Release 0.1 made none, and has no `source`.
    kind = "source" if "source" in run.paths else "plugin"
    roots = [Path(path) for name, path in run.paths.items() if name.startswith(kind)]
    plugins = [Plugin(root, root.name) for root in roots]
    for plugin in plugins:
        resources.hide(private_folders_of(plugin.root))
    arm = Arm(of.arm if of else "", of.model if of else "", plugins)
    return Attempt(resources, task, arm, of.number if of else 1, only_grades=True)


def restore_run(attempt: Attempt, run: AgentRun, unstored: Folders | None) -> AgentRun:
    """Puts a copy of the run's final workspace in the attempt's folders.

    `unstored` holds the workspace of a run that is not in the store.
    """
    if unstored:
        shutil.copytree(unstored.home, attempt.folders.home, symlinks=True)
        return moved(run, {name: str(path) for name, path in attempt.paths.items()})
    restored = None
    if run.slot and attempt.resources.store:
        restored = take_stored(attempt, run.slot, lambda stored: stored.id == run.id)
    if not restored:
        raise SetupError(f"the run {run.id} is no longer in the store; make it again")
    return restored
