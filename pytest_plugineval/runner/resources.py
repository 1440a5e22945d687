"""What all the runs of one Runner share."""

import itertools
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from ..engines.registry import make_engine
from ..files import real
from ..graders import python
from ..layout import private_folders_of
from ..llm.client import Client
from ..llm.credentials import env_files_with, secrets, without_credentials
from ..llm.models import judge_model
from ..llm.replay import Replies
from ..permissions.grants import Grants
from ..processes.javascript import JavaScript
from ..processes.pool import MAX_WORKERS, Pool
from ..processes.run_processes import CpuSlots
from ..runs.task import Task
from ..sandbox.sandbox import Sandbox
from ..settings import Settings
from ..store.keys import Keys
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
        self.keys = Keys(settings, outputs)
        self.secrets = secrets(environ)
        self.hidden: list[Path] = []  # what no agent may read
        self.agent_slots = CpuSlots()
        self.grader_slots = CpuSlots(MAX_WORKERS)
        self.sandbox = Sandbox(settings.sandbox, environ, Grants(settings.allow_tools).domains)
        self.javascript = JavaScript(without_credentials(environ))
        self.python = Pool(python.WORKER, without_credentials(environ))
        self.replies = cache(Replies)
        self._plugins: set[Plugin] = set()
        self._scratch: Path | None = None
        self._folder_numbers = itertools.count(1)

    def hide(self, paths: Iterable[Path]) -> None:
        """Keeps these from every agent, and out of the plugins' digests."""
        resolved = [real(path) for path in paths]
        self.hidden = list(dict.fromkeys([*self.hidden, *resolved]))
        self.keys.leave_out(resolved)

    def take_in(self, plugins: Iterable[Plugin]) -> None:
        """Hides the private parts of plugins that have not been met yet, and takes their digests.

        The sooner the better: a later edit must not lend its key to runs of the old text.
        """
        new = [plugin for plugin in dict.fromkeys(plugins) if plugin not in self._plugins]
        self._plugins.update(new)
        for plugin in new:
            self.hide(private_folders_of(plugin.root))
            self.hidden += map(real, env_files_with(self.secrets, [plugin.root]))
        if self.store:
            self.keys.plugin_digests(new)

    def new_folders(self) -> Folders:
        """A place for one run's folders, which do not exist yet."""
        if not self._scratch:
            self._scratch = real(tempfile.mkdtemp(prefix="plugineval-"))
        return Folders(self._scratch / str(next(self._folder_numbers)))

    def helper_model(self, task: Task) -> str:
        """The id of the model that answers a task's agent mocks, prompt hooks and WebFetch."""
        return judge_model(self.settings.judge_model or task.helper_model, self.settings.environ)

    async def close(self) -> None:
        try:
            await self.javascript.close()
            await self.python.close()
            await self.engine.close()
        finally:
            if self._scratch and not self.settings.keep_temp:
                remove(self._scratch)
