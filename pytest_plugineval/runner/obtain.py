"""Gets an agent's run: from the store if one there still applies, or else by making it."""

import logging
import shutil
from collections.abc import Callable
from functools import partial

from ..errors import SetupError
from ..files import is_full
from ..processes.threads import in_thread
from ..runs.agent_run import AgentRun
from ..settings import Settings
from ..workspace.folders import Listing, remove
from .attempt import Attempt
from .execute import execute
from .resources import Resources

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

    # What a scaffold leaves is part of the key, so it runs even if the run is then reused.
    before = await _prepare_workspace(attempt) if task.scaffold else None
    slot = await attempt.on_disk(_slot_of, attempt) if resources.store else None
    if slot and may_reuse:
        stored = await attempt.on_disk(take_stored, attempt, slot, partial(_applies, resources))
        if stored:
            return _reused(attempt, stored)

    await attempt.admit()
    if before is None:
        before = await _prepare_workspace(attempt)
    _check_disk(attempt)
    run, is_reusable = await execute(attempt, before)
    if attempt.starts_processes:  # they may have failed for no fault of the plugin's
        _check_disk(attempt)
    if slot and is_reusable:
        return await attempt.on_disk(_store, attempt, slot, run)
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


def _slot_of(attempt: Attempt) -> str:
    resources = attempt.resources
    return resources.keys.slot(
        attempt.task,
        attempt.arm,
        attempt.id.number,
        attempt.folders,
        engine=resources.engine.fingerprint(attempt.task),
        helper_model=resources.helper_model(attempt.task),
    )


def _applies(resources: Resources, run: AgentRun) -> bool:
    return resources.settings.reuse or run.pass_id == resources.pass_id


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
    if attempt.task.scaffold:
        await attempt.workspace.scaffold(attempt.task.scaffold)
    return await attempt.on_disk(folders.listing)


def _check_disk(attempt: Attempt) -> None:
    scratch = attempt.folders.root.parent
    if is_full(scratch):
        raise SetupError(f"{scratch.parent} is full; make room, or set TMPDIR to another disk")


def _store(attempt: Attempt, slot: str, run: AgentRun) -> AgentRun:
    """Stores a run before it is graded. Failing to is a warning, and no reason to lose it."""
    resources = attempt.resources
    assert resources.store
    # Packing a huge workspace would take minutes, and push every other run out of the store.
    limit = max(resources.settings.store_max_mb, Settings.store_max_mb)
    size = sum(size for size, _ in attempt.folders.listing().values())
    if size > limit * 1e6:
        warning = f"runs that left over {limit:g} MB were not stored; raise --eval-store-max-mb"
        return run.model_copy(update={"warnings": [*run.warnings, warning]})
    try:
        resources.made_here.add(run.id)
        resources.store.save(slot, run, attempt.folders.home, resources.secrets)
    except OSError as error:
        warning = f"runs were not stored in {resources.store.root}: {error.strerror}"
        return run.model_copy(update={"warnings": [*run.warnings, warning]})
    logger.debug("%s: stored in slot %s", attempt.id, slot)
    return run.model_copy(update={"slot": slot})
