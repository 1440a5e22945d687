"""Tells which runs `--eval-reuse` would find in the store, without a key and without running."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..engines.registry import engine_traits, make_engine
from ..files import real
from ..llm.credentials import secrets
from ..settings import Settings
from ..store.digests import Trees
from ..store.frozen import Freezer
from ..store.keys import Keys
from ..store.store import Store
from .plan import RunPlan


class StoredRuns:
    """`hidden` is what the pass would hide. Raises UsageError if the engine is missing."""

    def __init__(self, settings: Settings, folder: Path, hidden: Iterable[Path]) -> None:
        private = [real(path) for path in (*hidden, folder)]
        trees = Trees()
        trees.leave_out(private)
        freezer = Freezer(lambda: private, secrets(settings.environ), new_folder=None)
        self._keys = Keys(settings, freezer, trees)
        self._store = Store(folder)
        # An engine that is set to replay asks for no key.
        self._engine = make_engine(replace(settings, reuse=False, replay=_can_replay(settings)))

    def holds(self, plan: RunPlan) -> bool:
        """False for a task with a scaffold, whose key is known only once that has run."""
        task = plan.task
        if task.scaffold:
            return False
        slot = self._keys.slot(
            task,
            plan.arm,
            plan.number,
            engine=self._engine.fingerprint(task),
            start=self._keys.start_of(task, None),
        )
        run = self._store.look_up(slot)
        return bool(run and self._keys.has_same_files(plan.arm, run))


def _can_replay(settings: Settings) -> bool:
    return engine_traits(settings).can_replay and not settings.record
