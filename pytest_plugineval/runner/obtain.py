"""Gets an agent's run: from the store if one there still applies, or else by making it."""

import logging
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..processes.threads import in_thread
from ..runs.agent_run import AgentRun
from ..store.archive import Start
from ..store.digests import Snapshot, scaffolded
from ..workspace.folders import Listing, remove
from ..workspace.inputs import place_files
from .attempt import Attempt
from .execute import execute
from .keep import keep

logger = logging.getLogger(__name__)


async def obtain_run(attempt: Attempt) -> AgentRun:
    """The run, with its final workspace in place. Raises RunLost or RunSkipped."""
    resources = attempt.resources
    task = attempt.task
    if "Bash" in task.grants.offered:
        await resources.sandbox.check()
    may_reuse = resources.settings.reuse or resources.recovers
    if not may_reuse:
        await attempt.admit()

    read = await attempt.on_disk(_read_in_place, attempt) if resources.store else {}
    # What a scaffold leaves is part of the key, so it runs even if the run is then reused.
    before = await _prepare_workspace(attempt) if task.scaffold else None
    slot, contents = await attempt.on_disk(_key_of, attempt) if resources.store else (None, None)
    if slot and may_reuse:
        stored = await attempt.on_disk(take_stored, attempt, slot, partial(_applies, attempt))
        if stored:
            return _reused(attempt, stored)

    await attempt.admit()
    if before is None:
        before = await _prepare_workspace(attempt)
    attempt.folders.check_disk()
    start = Start(contents, time.time_ns()) if contents else None
    run = await execute(attempt, before)
    if attempt.starts_processes:  # they may have failed for no fault of the plugin's
        attempt.folders.check_disk()
    if slot and not run.transcript.failed_servers:
        return await attempt.on_disk(keep, attempt, run, slot, start, read)
    return run


def take_stored(attempt: Attempt, slot: str, accept: Callable[[AgentRun], bool]) -> AgentRun | None:
    """The run in a slot, if `accept` likes it, with its final home put in place."""
    folders = attempt.folders
    store = attempt.resources.store
    assert store
    # Beside a scaffolded home, which is still needed if the entry proves damaged.
    is_scaffolded = folders.home.exists()
    into = folders.root / "restored" if is_scaffolded else folders.root
    paths = {name: str(path) for name, path in attempt.paths.items()}
    run = store.take(slot, accept, into, paths)
    if not run:
        remove(into)
    elif is_scaffolded:
        folders.home.rename(folders.root / "unused")
        (into / "home").rename(folders.home)
    return run


def _read_in_place(attempt: Attempt) -> dict[Path, Snapshot]:
    resources = attempt.resources
    paths = resources.keys.read_in_place(attempt.task, attempt.given_arm)
    return {path: resources.trees.snapshot(path) for path in paths}


def _key_of(attempt: Attempt) -> tuple[str, str | None]:
    """The run's slot, and the digest of what its home begins with."""
    keys = attempt.resources.keys
    task = attempt.task
    start = keys.start_of(task, scaffolded(attempt.folders) if task.scaffold else None)
    engine = attempt.resources.engine.fingerprint(task)
    return keys.slot(task, attempt.given_arm, attempt.id.number, engine=engine, start=start), start


def _applies(attempt: Attempt, run: AgentRun) -> bool:
    resources = attempt.resources
    if not (resources.settings.reuse or run.pass_id == resources.pass_id):
        return False
    return resources.keys.has_same_files(attempt.given_arm, run)


def _reused(attempt: Attempt, run: AgentRun) -> AgentRun:
    resources = attempt.resources
    attempt.begin_judging_only(resources.helper_model(attempt.task))
    logger.debug("%s: taken from the store, slot %s", attempt.id, run.slot)
    if run.pass_id != resources.pass_id or run.id in resources.made_here:
        return run
    return run.model_copy(update={"origin": "recovered"})


async def _prepare_workspace(attempt: Attempt) -> Listing:
    """Fills the workspace, and returns what it then holds."""
    folders = attempt.folders
    folders.create()
    if attempt.starts_processes:
        folders.furnish()
    for folder in attempt.task.inputs:
        await in_thread(shutil.copytree, folder, folders.work / folder.name)
    if attempt.task.files:
        await in_thread(place_files, attempt.task.files, folders.work)
    if attempt.task.scaffold:
        await attempt.workspace.scaffold(attempt.task.scaffold, attempt.task.folder)
    return await attempt.on_disk(folders.listing)
