"""Stores a new run, if it is what its key says."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path

from ..runs.agent_run import AgentRun
from ..settings import Settings
from ..store.archive import Start
from ..store.digests import Snapshot
from .attempt import Attempt

logger = logging.getLogger(__name__)


def keep(
    attempt: Attempt, run: AgentRun, slot: str, start: Start | None, read: Mapping[Path, Snapshot]
) -> AgentRun:
    """Call this before grading. Failing to store is a warning, and no reason to lose the run.

    `read` is what the run may read in place, as it was when the key was taken.
    """
    resources = attempt.resources
    assert resources.store
    obstacle = _edit(attempt, run, read) or _unseen_reference(attempt) or _excess(attempt)
    if obstacle:
        return _with_warning(run, obstacle)
    run = run.model_copy(update={"also_read": resources.keys.also_read(attempt.given_arm, run)})
    try:
        resources.made_here.add(run.id)
        resources.store.save(slot, run, attempt.folders.home, resources.secrets, start)
    except OSError as error:
        return _with_warning(
            run, f"runs were not stored in {resources.store.root}: {error.strerror}"
        )
    logger.debug("%s: stored in slot %s", attempt.id, slot)
    return run.model_copy(update={"slot": slot})


def _edit(attempt: Attempt, run: AgentRun, read: Mapping[Path, Snapshot]) -> str | None:
    ended = time.monotonic()
    trees = attempt.resources.trees
    edited = [path for path in read if trees.snapshot(path, after=ended).stamp != read[path].stamp]
    given = json.dumps([call.input for call in run.transcript.tool_calls], ensure_ascii=False)
    for copy in attempt.copies:
        origin = copy.contents.root
        is_reached = attempt.starts_processes and copy.contents.leads_to_original
        if (is_reached or str(origin) in given) and copy.is_original_edited:
            edited.append(origin)
    if not edited:
        return None
    return f"{edited[0]} changed during the pass, so runs that may have read it were not stored"


def _unseen_reference(attempt: Attempt) -> str | None:
    for copy in attempt.copies:
        path = copy.passage_taken()
        if path:
            relative = copy.contents.name_of(path)
            return (
                f"the plugin used {path} without naming it, so its runs were not stored; "
                f"write {relative} in the script that uses it, if only in a comment"
            )
    return None


def _excess(attempt: Attempt) -> str | None:
    # Packing a huge workspace would take minutes, and push every other run out of the store.
    limit = max(attempt.resources.settings.store_max_mb, Settings.store_max_mb)
    size = sum(size for size, _ in attempt.folders.listing().values())
    if size <= limit * 1e6:
        return None
    return f"runs that left over {limit:g} MB were not stored; raise --eval-store-max-mb"


def _with_warning(run: AgentRun, warning: str) -> AgentRun:
    return run.model_copy(update={"warnings": [*run.warnings, warning]})
