"""The key of a stored run: a digest of all that could change it, and of no path of this machine."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from ..llm import models
from ..mocks.files import Mock
from ..runs.arm import Arm
from ..runs.task import Task
from ..settings import Settings
from ..subject.plugin import Plugin
from ..text import Json
from ..workspace.folders import Folders
from ..workspace.workspace import eval_variables
from .digests import Trees, scaffolded

# Raise this when a change to grants, mocks, the sandbox or the workspace alters what runs see or
# do. It retires every stored run. Each engine has a revision of its own.
REVISION = 1

_ENDPOINT_VARIABLES = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_FOUNDRY_RESOURCE",
)


class Keys:
    """Names the slot of each run. `outputs` are files that are no change to a plugin."""

    def __init__(self, settings: Settings, outputs: Iterable[Path]) -> None:
        environ = settings.environ
        self._settings = settings
        self._trees = Trees()
        self._trees.leave_out(outputs)
        self._surroundings = {
            "revision": REVISION,
            "provider": models.provider(environ),
            "endpoint": [environ.get(name, "").rstrip("/") for name in _ENDPOINT_VARIABLES],
            # A subagent may name an alias.
            "aliases": [models.resolve(alias, environ) for alias in models.ALIASES],
            "sandbox": settings.sandbox,
            "variables": eval_variables(environ),
        }

    def leave_out(self, paths: Iterable[Path]) -> None:
        """These will not count as part of a plugin."""
        self._trees.leave_out(paths)

    def slot(
        self,
        task: Task,
        arm: Arm,
        number: int,
        folders: Folders,
        *,
        engine: Json,
        helper_model: str,
    ) -> str:
        """Call this once a scaffold has run, because it may take files from anywhere."""
        arm_parts = self._arm(arm)
        has_twin = arm.compared_with and self._arm(arm.compared_with) == arm_parts
        parts = {
            "surroundings": self._surroundings,
            "engine": engine,
            "task": self._task(task),
            "scaffold": task.scaffold and [self._trees.digest(task.scaffold), scaffolded(folders)],
            # An arm's name is left out, so that an earlier version's runs serve --eval-against.
            "arm": arm_parts,
            "twin": arm.name if has_twin else None,
            "comparison": self._comparison(arm),
            "helper": helper_model if _asks_helper(task, arm) else None,
        }
        digest = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode())
        return f"{digest.hexdigest()[:32]}-{number}"

    def plugin_digests(self, plugins: Iterable[Plugin]) -> list[list[str]]:
        """Each plugin's name and the digest of its files, as they were when first asked for."""
        return [[each.name, self._trees.digest(each.root, is_plugin=True)] for each in plugins]

    def _comparison(self, arm: Arm) -> list[object] | None:
        if arm.is_confirming and arm.compared_with:
            return [arm.name, self._arm(arm.compared_with)]
        return None

    def _task(self, task: Task) -> Json:
        grants = task.grants
        return {
            "name": task.name,
            "messages": task.messages,
            "history": task.history,
            "limits": [task.max_turns, task.timeout_seconds],
            "tools": [sorted({*each}) for each in (grants.allowed, grants.withheld, grants.listed)],
            "only listed": grants.only_listed,
            "effort": task.effort,
            "system": [task.append_system_prompt, task.instructions],
            "env": dict(task.env),
            "agent": task.agent,
            "user config": dict(task.user_config),
            "add dirs": [[folder.name, self._trees.digest(folder)] for folder in task.add_dirs],
            "inputs": [[folder.name, self._trees.digest(folder)] for folder in task.inputs],
        }

    def _arm(self, arm: Arm) -> Json:
        declares_servers = any(plugin.servers for plugin in arm.plugins)
        return {
            "model": models.resolve(arm.model, self._settings.environ),
            "plugins": self.plugin_digests(arm.plugins),
            "mocks": [self._mock(mock) for mock in arm.mocks],
            "real servers": declares_servers and self._settings.starts_servers,
        }

    def _mock(self, mock: Mock) -> list[object]:
        fixtures = self._trees.digest(mock.path.parent)
        recordings = self._trees.digest(mock.path.parent.parent / ".replay" / mock.server)
        return [mock.name, mock.description, mock.schema, mock.digest, fixtures, recordings]


def _asks_helper(task: Task, arm: Arm) -> bool:
    hooks = [hook for plugin in arm.plugins for hook in plugin.all_hooks]
    return (
        any(mock.form.type == "agent" for mock in arm.mocks)
        or "WebFetch" in task.grants.offered
        or any(hook.type != "command" for hook in hooks)
    )
