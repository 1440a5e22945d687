"""From a case and the user's options to the arms that it runs in."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from shlex import quote

from ..errors import FileError, FileErrors, UsageError
from ..files import inside, real
from ..graders.base import Grader
from ..graders.built_in import target_of
from ..graders.grading import Grading
from ..graders.tools import ToolUsed
from ..layout import is_plugin, nearest_plugin
from ..llm import models
from ..mocks.files import MockFolder, combine, read_mock_folder
from ..permissions.grants import Grants, names_tool
from ..results.contrast import WITH_WITHOUT
from ..runner.plan import RunPlan
from ..runs.arm import Arm
from ..settings import Settings
from ..subject.loading import load_plugin
from ..subject.plugin import Plugin
from .case import Case, Location


@dataclass(frozen=True, eq=False)
class PlannedCase:
    """A case as one pass runs it: with the options applied, in its arms, so many times."""

    case: Case
    arms: Mapping[str, Arm]
    """By name. The first has the plugin under test."""
    runs: int
    """In each arm."""
    unserved: Mapping[str, str] = field(default_factory=dict)
    """The MCP tools that it wants and will not get, each with its cure."""

    @property
    def key(self) -> str:
        """Tells it from all other cases, on any machine."""
        return self.case.task.name

    @property
    def candidate(self) -> Arm:
        """The arm that the case passes or fails by."""
        return self.arms[WITH_WITHOUT.candidate]

    @property
    def advisories(self) -> list[str]:
        """What would give the case the tools that it wants."""
        cures = {
            tool: f"was not granted; pass --eval-allow-tools {quote(tool)}"
            for tool in self.case.ungranted
        }
        cures |= self.unserved
        return [f"this case wants {tool}, which {cure}" for tool, cure in cures.items()]

    def grading_in(self, arm: Arm) -> Grading:
        grading = self.case.grading
        return grading if arm.plugins or not grading.indicators else grading.without_indicators()

    def plan(self, arm: str, number: int) -> RunPlan:
        """One run. Its number may lie beyond `runs`."""
        return RunPlan(self.case.task, self.arms[arm], number, self.grading_in(self.arms[arm]))

    @property
    def plans(self) -> list[RunPlan]:
        """The planned runs, arm by arm."""
        return [self.plan(arm, number) for arm in self.arms for number in range(1, self.runs + 1)]


class Planner:
    """Applies a pass's options to its cases. `earlier` gives the old version of a plugin's root."""

    def __init__(self, settings: Settings, earlier: Callable[[Path], Path]) -> None:
        self._settings = settings
        self._load_plugin = cache(load_plugin)
        self._mock_folder = cache(read_mock_folder)
        self._nearest_plugin = cache(nearest_plugin)
        self._earlier = cache(earlier)
        self._named = [self._named_plugin(path) for path in settings.plugin]
        self._datasets: dict[Location, PlannedCase] = {}

    def plan(self, case: Case, key: str, is_installed: bool) -> PlannedCase:
        """Raises FileError or FileErrors if the case cannot be run with these options."""
        if not case.dataset:
            return self._plan(case, key, is_installed)
        # A dataset's examples differ in nothing that planning looks at.
        if case.location not in self._datasets:
            self._datasets[case.location] = self._plan(case, key, is_installed)
        first = self._datasets[case.location]
        example = replace(
            first.case,
            name=case.name,
            task=replace(case.task, name=key, grants=first.case.task.grants),
            grading=replace(case.grading, indicators=first.case.grading.indicators),
        )
        return replace(first, case=example)

    def _plan(self, case: Case, key: str, is_installed: bool) -> PlannedCase:
        settings = self._settings
        self._check_judges(case)
        plugins = self._plugins(case)
        sides = {WITH_WITHOUT.candidate: plugins}
        if self._has_two_arms(case, plugins, is_installed):
            sides[WITH_WITHOUT.baseline] = self._baseline_plugins(plugins)
        runs = settings.runs or case.runs
        problem = next((plugin.problem for plugin in plugins if plugin.problem), None)
        if problem:  # one error says it
            sides = {WITH_WITHOUT.candidate: plugins}
            runs = 1
        try:
            mock_folders = self._mock_folders(case.location)
        except (FileError, FileErrors) as error:
            mock_folders = []
            problem = problem or str(error)

        arms = self._arms(case, sides, mock_folders)
        candidate = arms[WITH_WITHOUT.candidate]
        indicators = _indicators(case, candidate) if len(arms) > 1 else frozenset()
        case = replace(
            case,
            task=replace(case.task, name=key, grants=self._grants(case)),
            grading=replace(case.grading, indicators=indicators),
            threshold=case.threshold if settings.threshold is None else settings.threshold,
            setup_error=problem or case.setup_error or self._obstacle(case, plugins),
        )
        return PlannedCase(case, arms, runs, dict(_unserved_tools(case, candidate, settings)))

    def _grants(self, case: Case) -> Grants:
        settings = self._settings
        return Grants(
            allowed=settings.allow_tools,
            withheld=(*settings.disallow_tools, *case.task.grants.withheld),
            listed=case.task.grants.listed,
            only_listed=settings.only_listed_tools,
        )

    def _check_judges(self, case: Case) -> None:
        if self._settings.judge_model:
            return
        cure = "name a Claude model, pass --eval-judge-model, or set ANTHROPIC_BASE_URL"
        errors = [
            case.grading.sources[grader].error(f"{model} is another vendor's judge; {cure}")
            for grader, model in case.grading.judge_names(self._settings).items()
            if model and not models.is_reachable(model, self._settings.environ)
        ]
        if errors:
            raise FileErrors(errors)

    def _plugins(self, case: Case) -> list[Plugin]:
        if self._named:
            return self._named
        if case.plugin_roots:
            return [self._load_plugin(root) for root in case.plugin_roots]
        location = case.location
        nearest = self._nearest_plugin(location.folder.parent, location.root)
        nearest = nearest or self._nearest_plugin(location.folder, location.root)
        return [self._load_plugin(nearest)] if nearest else []

    def _named_plugin(self, path: Path) -> Plugin:
        root = real(path.parent if path.name == "SKILL.md" else path)
        if not root.is_dir() or not (is_plugin(root) or self._load_plugin(root).skills):
            raise UsageError(f"--eval-plugin {path} is not a plugin, a skill or a folder of skills")
        return self._load_plugin(root)

    def _has_two_arms(self, case: Case, plugins: list[Plugin], is_installed: bool) -> bool:
        settings = self._settings
        if settings.ablation == "with-without" or settings.against:
            if not plugins:
                cure = "add .claude-plugin/plugin.json or a `plugins` key, or pass --eval-plugin"
                problem = f"two arms were asked for, and this case has no plugin; {cure}"
                raise case.origin.line_of("").error(problem)
            return True
        # A history may show the plugin at work, which would carry it into the other arm.
        has_history = "history_file" in case.origin.lines
        return bool(plugins) and not settings.ablation and (is_installed or not has_history)

    def _baseline_plugins(self, plugins: list[Plugin]) -> list[Plugin]:
        against = self._settings.against
        if not against:
            return []
        earlier = []
        for plugin in plugins:
            old = self._load_plugin(self._earlier(plugin.root))
            if old.problem or not (is_plugin(old.root) or old.skills):
                raise UsageError(old.problem or f"{against} holds no plugin {plugin.name}")
            earlier.append(old)
        return list(dict.fromkeys(earlier))

    def _mock_folders(self, location: Location) -> list[MockFolder]:
        """From the eval folder's down to the case's own."""
        if self._settings.mocks == "off":
            return []
        folders = (*reversed(location.folder.parents), location.folder)
        return [
            self._mock_folder(each / "mocks") for each in folders if inside(each, location.evals)
        ]

    def _arms(
        self, case: Case, sides: Mapping[str, list[Plugin]], mock_folders: list[MockFolder]
    ) -> dict[str, Arm]:
        model = models.agent_model(
            self._settings.model or case.preferred_model, self._settings.environ
        )
        candidate_mocks = combine(mock_folders, sides[WITH_WITHOUT.candidate])
        plugins_servers = {mock.server for mock in candidate_mocks if mock.declared}
        arms: dict[str, Arm] = {}
        for name, plugins in sides.items():
            # A mock of the plugin's own server goes with the plugin.
            mocks = [
                mock
                for mock in combine(mock_folders, plugins)
                if mock.declared or mock.server not in plugins_servers
            ]
            arms[name] = Arm(name, model, plugins, mocks, arms.get(WITH_WITHOUT.candidate))
        return arms

    def _obstacle(self, case: Case, plugins: list[Plugin]) -> str | None:
        """What the case asks for, and the options or the plugins do not give."""
        task = case.task
        line_of = case.origin.line_of
        if task.scaffold and not self._settings.scaffold:
            cure = "pass --eval-scaffold to run it as you, or --eval-no-scaffold to skip it"
            return str(line_of("scaffold_script").error(f"this case has a scaffold; {cure}"))
        agents = [agent for plugin in plugins for agent in plugin.agents]
        if task.agent and not any(agent.answers_to(task.agent) for agent in agents):
            known = ", ".join(agent.id for agent in agents) or "it has none"
            return str(line_of("agent").error(f"`agent` must be one of the plugin's ({known})"))
        declared = {key for plugin in plugins for key in plugin.options}
        for key in task.user_config:
            if key not in declared:
                problem = (
                    f"`{key}` is not in the plugin's userConfig; declare it there or remove it"
                )
                return str(line_of("user_config").error(problem))
        return None


def _indicators(case: Case, candidate: Arm) -> frozenset[str]:
    """The graders that an arm without the plugin could never pass, unless no other has weight."""
    mocks_are_plugins = bool(candidate.mocks) and all(mock.declared for mock in candidate.mocks)

    def needs_plugin(grader: Grader) -> bool:
        if grader.arm:
            return grader.arm == "with-only"
        is_skill = isinstance(grader, ToolUsed) and grader.tool == "Skill"
        return is_skill or (mocks_are_plugins and target_of(grader) == "mock_calls")

    found = frozenset(grader.name for grader in case.graders if needs_plugin(grader))
    others_have_weight = any(grader.weight for grader in case.graders if grader.name not in found)
    return found if others_have_weight else frozenset()


def _unserved_tools(case: Case, arm: Arm, settings: Settings) -> Iterator[tuple[str, str]]:
    """Each tool of the plugin's MCP servers that the case wants and will not get, with the cure."""
    servers = [server for plugin in arm.plugins for server in plugin.servers]
    for server, wanted in itertools.product(servers, case.wanted_tools):
        prefix = f"mcp__{server.full_name}"
        tool = f"{wanted}__*" if wanted == prefix else wanted
        if not names_tool(prefix, tool) or any(names_tool(tool, mock.name) for mock in arm.mocks):
            continue
        flags = []
        if not settings.starts_servers:
            flags.append("--eval-allow-real-servers")
        if not case.task.grants.allows_mcp(tool):
            flags.append(f"--eval-allow-tools {quote(wanted)}")
        if any(mock.full_server == server.full_name for mock in arm.mocks):
            yield wanted, "has no mock, though its server is mocked; add one"
        elif flags:
            yield wanted, f"has no mock; add one, or pass {' '.join(flags)}"
