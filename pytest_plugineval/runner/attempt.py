"""What one run holds while it is made and graded."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ..clock import Clock, timestamp
from ..errors import RunSkipped, SetupError
from ..graders.python_calls import PythonCalls
from ..llm.failures import AttemptFailed
from ..llm.meter import Meter
from ..llm.models import resolve
from ..llm.replay import REPLIES_NAME, Placeholders, Playback, Reply
from ..llm.run_client import RunClient
from ..processes.threads import in_thread
from ..runs.agent_run import RunId
from ..runs.arm import Arm
from ..runs.probe import LONGEST_PREAMBLE
from ..runs.task import Task
from ..store.frozen import FrozenCopy
from ..transcript import Transcript
from ..workspace.folders import remove
from ..workspace.workspace import Workspace
from .budget import Ticket
from .resources import Resources

T = TypeVar("T")


class Attempt:
    """One run's workspace, transcript, client and share of the budget, until `close`.

    `given_arm` has the user's plugins, and `arm` their frozen copies. A run that is only graded
    needs no copies.
    """

    def __init__(
        self, resources: Resources, task: Task, arm: Arm, number: int, *, only_grades: bool = False
    ) -> None:
        self.resources = resources
        self.task = task
        self.given_arm = arm
        self.arm = arm
        self.copies: list[FrozenCopy] = []
        if not only_grades:
            self._use_copies()
        self.id = RunId(task.name, arm.name, number)
        self.model = resolve(arm.model, resources.settings.environ)
        self.folders = resources.new_folders()
        self.workspace = Workspace(
            self.folders,
            task.grants,
            resources.sandbox,
            resources.agent_slots,
            Clock(),
            resources.settings.environ,
            variables=task.env,
            plugins=[plugin.root for plugin in self.arm.plugins],
            plugin_parts=[path for copy in self.copies for path in copy.shown],
            hook_parts=[path for copy in self.copies for path in copy.for_hooks],
            add_dirs=task.add_dirs,
            add_dir_links=self._link_add_dirs(),
            hidden=resources.hidden,
            confines_hooks=not resources.settings.unconfined_hooks,
        )
        self.transcript = Transcript(secrets=resources.secrets)
        self.meter = Meter(lambda cost: resources.budget.charge(self._ticket, cost))
        self.recording: list[Reply] | None = [] if resources.settings.record else None
        self.python_calls = PythonCalls(resources.settings.debugs_graders)
        self.started_at: str | None = None
        self._started: float | None = None
        self._ticket = Ticket(task.family or task.name, self.model)

    @property
    def seconds(self) -> float:
        """Since it began. Waiting for the budget does not count."""
        return 0 if self._started is None else time.monotonic() - self._started

    @cached_property
    def starts_processes(self) -> bool:
        """Most runs start none, and are spared the work that those need."""
        return (
            bool(self.task.scaffold)
            or self.resources.engine.traits.starts_processes
            or "Bash" in self.task.grants.offered
            or any(plugin.all_hooks or plugin.servers for plugin in self.arm.plugins)
        )

    @cached_property
    def paths(self) -> dict[str, Path]:
        """By name, the paths that differ from one pass, or one checkout, to the next."""
        paths = {"workspace": self.folders.work, "home": self.folders.home, "tmp": self.folders.tmp}
        if self.task.folder:
            paths["case"] = self.task.folder
        for name, arm in (("plugin", self.arm), ("source", self.given_arm)):
            for number, plugin in enumerate(arm.plugins, 1):
                paths[name if number == 1 else f"{name}-{number}"] = plugin.root
        return paths

    @cached_property
    def client(self) -> RunClient:
        """Raises SetupError in a replay that has no replies for this run."""
        placeholders = Placeholders(self.paths)

        def on_retry(failure: AttemptFailed) -> None:
            self.transcript.system("api_retry", error_status=failure.status)

        return RunClient(
            source=self.resources.client or self._playback(placeholders),
            meter=self.meter,
            clock=self.workspace.clock,
            patience=self.task.timeout_seconds,
            paths=placeholders,
            permit=lambda model, length: self.resources.budget.permit(self._ticket, model, length),
            on_retry=on_retry,
            recording=self.recording,
            enough_text=LONGEST_PREAMBLE if self.task.ends_at_choice else None,
        )

    async def admit(self) -> None:
        """Waits until the budget has room for this run. Raises RunSkipped if it never will."""
        await self.resources.budget.admit(self._ticket)
        if self.resources.client:
            self.resources.client.check_key()
        self._begin()

    def begin_judging_only(self, judge: str) -> None:
        """For a run that was made earlier, and so will cost no more than its judges do."""
        self._ticket = Ticket(f"judging {self._ticket.kind}", judge)
        self._begin()

    async def may_judge(self) -> bool:
        """Whether the ceiling leaves room for this run's judges."""
        try:
            await self.resources.budget.admit(self._ticket)
        except RunSkipped:
            return False
        return not self.resources.budget.is_spent

    def stop_spending(self) -> None:
        """Tells the budget that this run will ask no model anything more."""
        self.resources.budget.release(self._ticket)

    async def on_disk(self, work: Callable[..., T], *args: object) -> T:
        """Does file work. A workspace that only the file tools filled is not worth a thread."""
        task = self.task
        has_packages = any(copy.contents.in_place for copy in self.copies)
        if self.starts_processes or has_packages or task.inputs or task.files or task.add_dirs:
            return await in_thread(work, *args)
        return work(*args)

    async def close(self, *, keep_folders: bool = False) -> None:
        """Ends the run's processes, and removes its folders."""
        self.stop_spending()
        await self.workspace.close()
        keep_folders = keep_folders or self.python_calls.need_workspace
        if not (keep_folders or self.resources.settings.keep_temp):
            await self.on_disk(remove, self.folders.root)

    def _use_copies(self) -> None:
        freezer = self.resources.freezer
        plugins = self.given_arm.plugins
        self.resources.take_in(plugins)
        self.arm = replace(self.given_arm, plugins=[freezer.loaded(each) for each in plugins])
        self.copies = [freezer.copy_of(each) for each in plugins]

    def _link_add_dirs(self) -> list[Path]:
        """A skill may name a case's folder by way of `${CLAUDE_PLUGIN_ROOT}`."""
        links = [copy.show(folder) for copy in self.copies for folder in self.task.add_dirs]
        return [link for link in links if link]

    def _begin(self) -> None:
        if self._started is None:
            self.started_at = timestamp()
            self._started = time.monotonic()

    def _playback(self, placeholders: Placeholders) -> Playback:
        path = self.task.replies_file
        if not (path and path.exists()):
            cure = "write it, or make it with --eval-record"
            raise SetupError(f"{path or REPLIES_NAME} does not exist; {cure}")
        return Playback(self.resources.replies(path), self.id.arm, self.id.number, placeholders)
