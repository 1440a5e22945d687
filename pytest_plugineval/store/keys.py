"""The key of a stored run: a digest of all that could change it, and of no path of this machine."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from ..llm import models
from ..llm.providers import provider
from ..mocks.files import Mock
from ..runs.agent_run import AgentRun
from ..runs.arm import Arm
from ..runs.task import Task
from ..settings import Settings
from ..subject.plugin import Plugin
from ..text import Json
from ..workspace.workspace import eval_variables
from .contents import outline
from .digests import Trees
from .frozen import Freezer

# Raise this when a change to grants, mocks, the sandbox or the workspace alters what runs see or
# do. It retires every stored run. Each engine has a revision of its own.
REVISION = 2

_ENDPOINT_VARIABLES = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_FOUNDRY_RESOURCE",
)


class Keys:
    """Names the slot of each run. Its arms hold the user's plugins, and not their copies."""

    def __init__(self, settings: Settings, freezer: Freezer, trees: Trees) -> None:
        environ = settings.environ
        self._settings = settings
        self._freezer = freezer
        self._trees = trees
        self._outlines: dict[Plugin, str] = {}
        self._surroundings = {
            "revision": REVISION,
            "provider": provider(environ),
            "endpoint": [environ.get(name, "").rstrip("/") for name in _ENDPOINT_VARIABLES],
            # A subagent may name an alias.
            "aliases": [models.resolve(alias, environ) for alias in models.ALIASES],
            "sandbox": settings.sandbox,
            "variables": eval_variables(environ),
        }

    def slot(self, task: Task, arm: Arm, number: int, *, engine: Json, start: str | None) -> str:
        """`start` is what `start_of` gave."""
        arm_parts = self._arm(arm)
        has_twin = arm.compared_with and self._arm(arm.compared_with) == arm_parts
        helper = self._settings.judge_model or task.helper_model
        helper = models.judge_model(helper, self._settings.environ)
        parts = {
            "surroundings": self._surroundings,
            "engine": engine,
            "task": self._task(task),
            "start": start,
            # An arm's name is left out, so that an earlier version's runs serve --eval-against.
            "arm": arm_parts,
            "twin": arm.side if has_twin else None,
            "comparison": self._comparison(arm),
            "helper": helper if _asks_helper(task, arm) else None,
        }
        return f"{_digest(parts)}-{number}"

    def start_of(self, task: Task, scaffolded: str | None) -> str | None:
        """The digest of what a run's home begins with, if anything.

        `scaffolded` is that of what its scaffold left, since it may take files from anywhere.
        """
        if not (scaffolded or task.inputs or task.files):
            return None
        files = {
            name: self._trees.digest(source) if isinstance(source, Path) else ["text", source]
            for name, source in task.files.items()
        }
        inputs = [[folder.name, self._trees.digest(folder)] for folder in task.inputs]
        return _digest({"scaffolded": scaffolded, "inputs": inputs, "files": files})

    def read_in_place(self, task: Task, arm: Arm) -> list[Path]:
        """The files and folders in the key that are not frozen, so an edit could reach the run."""
        paths = [*task.add_dirs, *task.inputs, *filter(None, [task.scaffold])]
        paths += [source for source in task.files.values() if isinstance(source, Path)]
        paths += [folder for mock in arm.mocks for folder in _folders_of(mock)]
        paths += [path for plugin in arm.plugins for path in self._in_place(plugin)]
        return list(dict.fromkeys(paths))

    def also_read(self, arm: Arm, run: AgentRun) -> dict[str, str]:
        """By name, the digests of the plugins' files outside the key that a run may have read."""
        calls = run.transcript.tool_calls
        read = {}
        for number, plugin in enumerate(arm.plugins):
            for path in self._freezer.copy_of(plugin).incidentals_read(calls):
                name, place = self._incidental(number, plugin, path)
                read[name] = self._trees.digest(place)
        return read

    def has_same_files(self, arm: Arm, run: AgentRun) -> bool:
        """Whether what a stored run read besides its key is still as it was."""
        places = dict(self._incidentals(arm)) if run.also_read else {}
        return all(
            name in places and self._trees.digest(places[name]) == digest
            for name, digest in run.also_read.items()
        )

    def _incidentals(self, arm: Arm) -> Iterator[tuple[str, Path]]:
        for number, plugin in enumerate(arm.plugins):
            for path in self._freezer.copy_of(plugin).contents.incidental:
                yield self._incidental(number, plugin, path)

    def _incidental(self, number: int, plugin: Plugin, path: Path) -> tuple[str, Path]:
        copy = self._freezer.copy_of(plugin)
        return f"{number}/{copy.contents.name_of(path)}", copy.place_of(path)

    def _in_place(self, plugin: Plugin) -> list[Path]:
        contents = self._freezer.copy_of(plugin).contents
        return [*contents.in_place, *contents.for_hooks]

    def _comparison(self, arm: Arm) -> list[object] | None:
        if arm.is_confirming and arm.compared_with:
            return [arm.side, self._arm(arm.compared_with)]
        return None

    def _task(self, task: Task) -> Json:
        grants = task.grants
        return {
            "name": task.identity or task.name,
            "messages": task.messages,
            **_conversation(task),
            "history": task.history,
            "limits": [task.max_turns, task.timeout_seconds],
            "tools": [sorted({*each}) for each in (grants.allowed, grants.withheld, grants.listed)],
            "only listed": grants.only_listed,
            "effort": task.effort,
            "system": [task.append_system_prompt, task.instructions],
            "env": dict(task.env),
            "agent": task.agent,
            "skills": [task.handed_skill, task.lists_own_skills, task.ends_at_choice],
            "user config": dict(task.user_config),
            "add dirs": [[folder.name, self._trees.digest(folder)] for folder in task.add_dirs],
            "scaffold": task.scaffold and self._trees.digest(task.scaffold),
        }

    def _arm(self, arm: Arm) -> Json:
        declares_servers = any(plugin.servers for plugin in arm.plugins)
        has_hooks = any(plugin.all_hooks for plugin in arm.plugins)
        return {
            "model": models.resolve(arm.model, self._settings.environ),
            "plugins": [self._plugin(plugin) for plugin in arm.plugins],
            "neighbours": arm.neighbours,
            "mocks": [self._mock(mock) for mock in arm.mocks],
            "real servers": declares_servers and self._settings.starts_servers,
            "unconfined hooks": has_hooks and self._settings.unconfined_hooks,
        }

    def _plugin(self, plugin: Plugin) -> list[object]:
        if plugin not in self._outlines:
            self._outlines[plugin] = _digest(outline(plugin))
        in_place = [self._trees.digest(path) for path in self._in_place(plugin)]
        return [self._outlines[plugin], self._freezer.copy_of(plugin).digest, in_place]

    def _mock(self, mock: Mock) -> list[object]:
        folders = [self._trees.digest(folder) for folder in _folders_of(mock)]
        return [mock.name, mock.description, mock.schema, mock.digest, folders]


def _digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _folders_of(mock: Mock) -> list[Path]:
    """Those of its fixtures, and of its recordings."""
    return [mock.path.parent, mock.path.parent.parent / ".replay" / mock.server]


def _conversation(task: Task) -> Json:
    """Empty for a task of one message. The runs of any other hold the user's later turns."""
    user = task.user
    if not (user or task.follow_ups):
        return {}
    return {"user": user and [user.briefing, user.max_replies, user.model]}


def _asks_helper(task: Task, arm: Arm) -> bool:
    hooks = [hook for plugin in arm.plugins for hook in plugin.all_hooks]
    return (
        any(mock.form.type == "agent" for mock in arm.mocks)
        or (task.user is not None and not task.user.model)
        or "WebFetch" in task.grants.offered
        or any(hook.type != "command" for hook in hooks)
    )
