"""What all the runs of one Runner share."""

import contextlib
import itertools
import tempfile
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ..engines.registry import make_engine
from ..errors import UsageError
from ..files import real
from ..graders import python
from ..llm.client import Client
from ..llm.credentials import secrets, without_credentials
from ..llm.models import judge_model
from ..llm.replay import Replies
from ..permissions.grants import Grants
from ..processes.javascript import JavaScript
from ..processes.machine import usable_cores
from ..processes.pool import Pool
from ..processes.run_processes import CpuSlots
from ..processes.scratch import PREFIX, claim
from ..runs.task import Task
from ..sandbox.sandbox import Sandbox
from ..settings import Settings
from ..store.digests import Trees
from ..store.frozen import Freezer
from ..store.keys import Keys
from ..store.leftovers import clear_leftovers
from ..store.store import Store
from ..subject.plugin import Plugin
from ..workspace.folders import Folders, remove
from .budget import Budget


class Resources:
    """The engine, client, budget, store, sandbox and worker pools.

    Making this raises UsageError for whatever would stop every run, such as a missing key.
    """

    def __init__(self, settings: Settings, pass_id: str, outputs: Iterable[Path]) -> None:
        environ = settings.environ
        self.settings = settings
        self.pass_id = pass_id
        self.engine = make_engine(settings)
        self.client = Client(self.engine.backend, environ) if self.engine.backend else None
        self.budget = Budget(None if settings.replay else settings.max_cost_usd)
        self.store: Store | None = None
        self.recovers = False  # whether the store may hold runs of this very pass
        self.made_here: set[str] = set()  # the ids of the runs that this Runner has stored
        self.secrets = secrets(environ)
        self.hidden: list[Path] = []  # what no agent may read
        self.trees = Trees()
        self.freezer = Freezer(lambda: self.hidden, self.secrets, self._new_folder)
        self.keys = Keys(settings, self.freezer, self.trees)
        self.agent_slots = CpuSlots()
        self.grader_slots = CpuSlots(usable_cores())
        self.sandbox = Sandbox(settings.sandbox, environ, Grants(settings.allow_tools).domains)
        self.javascript = JavaScript(without_credentials(environ))
        self.python = Pool(python.WORKER, without_credentials(environ))
        self.replies = cache(Replies)
        self._plugins: set[Plugin] = set()
        self._scratch: Path | None = None
        self._scratch_lock = threading.Lock()
        self._cleanup = contextlib.ExitStack()
        self._folder_numbers = itertools.count(1)
        self.hide(outputs)
        clear_leftovers()

    def hide(self, paths: Iterable[Path]) -> None:
        """Keeps these from every agent, and out of the plugins' copies and keys."""
        resolved = [real(path) for path in paths]
        self.hidden = list(dict.fromkeys([*self.hidden, *resolved]))
        self.trees.leave_out(resolved)
        self.sandbox.hide_projects(resolved)

    def take_in(self, plugins: Iterable[Plugin]) -> None:
        """Freezes the plugins that have not been met yet, and hides their private parts.

        Raises UsageError if one cannot be copied.
        """
        for plugin in dict.fromkeys(plugins):
            if plugin not in self._plugins:
                try:
                    self._freeze(plugin)
                except OSError as error:
                    raise UsageError(
                        f"cannot copy {plugin.root} for its runs: {error}; "
                        "mend that, or set TMPDIR to another disk"
                    ) from None
                self._plugins.add(plugin)

    def new_folders(self) -> Folders:
        """A place for one run's folders, which do not exist yet."""
        return Folders(self._scratch_folder() / str(next(self._folder_numbers)))

    def helper_model(self, task: Task) -> str:
        """The id of the model that answers a task's agent mocks, prompt hooks and WebFetch."""
        return judge_model(self.settings.judge_model or task.helper_model, self.settings.environ)

    async def close(self) -> None:
        try:
            await self.javascript.close()
            await self.python.close()
            await self.engine.close()
        finally:
            self._cleanup.close()

    def _freeze(self, plugin: Plugin) -> None:
        copy = self.freezer.copy_of(plugin)
        self.hide(copy.contents.private)
        self.sandbox.hide_projects([plugin.root])
        frozen = self.freezer.loaded(plugin)
        if frozen.all_hooks or frozen.servers or self.settings.sandbox == "off":
            copy.surround()

    def _new_folder(self) -> Path:
        """For a plugin's copy."""
        return Path(tempfile.mkdtemp(prefix="plugin-", dir=self._scratch_folder()))

    def _scratch_folder(self) -> Path:
        with self._scratch_lock:
            if not self._scratch:
                self._scratch = real(tempfile.mkdtemp(prefix=PREFIX))
                if not self.settings.keep_temp:
                    self._cleanup.enter_context(claim(self._scratch))
                    self._cleanup.callback(remove, self._scratch)
            return self._scratch
