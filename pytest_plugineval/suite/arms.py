"""From a case and the user's options to the arms that it runs in."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from shlex import quote

from ..errors import FileError, FileErrors, UsageError
from ..files import inside, real
from ..layout import is_plugin, nearest_plugin
from ..llm import models
from ..mocks.files import MockFolder, combine, read_mock_folder
from ..permissions.grants import Grants, names_tool
from ..results.contrast import WITH_WITHOUT, Contrast
from ..results.triggers import MAJORITY
from ..runs.arm import Arm
from ..settings import Settings
from ..subject.dependencies import plugins_problem
from ..subject.loading import load_copy, load_plugin
from ..subject.plugin import Plugin
from .case import Case, Location
from .firing import indicators_of, is_graded_only_on_firing
from .planned import PlannedCase

# With --eval-confirm, a case that is below its threshold gets up to this many runs in all.
MOST_RUNS = 15


class Planner:
    """Applies a pass's options to its cases. `earlier` gives the old version of a plugin's root."""

    def __init__(self, settings: Settings, earlier: Callable[[Path], Path | None]) -> None:
        self._settings = settings
        self.load_plugin = cache(load_plugin)
        self._mock_folder = cache(read_mock_folder)
        self._nearest_plugin = cache(nearest_plugin)
        self._earlier = cache(earlier)
        self._earlier_version = cache(self._load_earlier)
        self.named = [self._named_plugin(path) for path in settings.plugin]
        self.neighbours = [self._named_plugin(path, "--eval-beside") for path in settings.beside]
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
        problem = plugins_problem([*plugins, *self.neighbours])
        if problem:  # one error says it
            sides = {WITH_WITHOUT.candidate: plugins}
            runs = 1
        try:
            mock_folders = self._mock_folders(case.location)
        except (FileError, FileErrors) as error:
            mock_folders = []
            problem = problem or str(error)

        arms, contrasts = self._arms(case, sides, mock_folders)
        candidate = arms[contrasts[0].candidate]
        # With an earlier version in the other arm, firing is fair to score.
        is_against_nothing = sides.get(WITH_WITHOUT.baseline) == []
        indicators = indicators_of(case, candidate) if is_against_nothing else frozenset()
        case = replace(
            case,
            task=replace(case.task, name=key, grants=self._grants(case)),
            grading=replace(case.grading, indicators=indicators),
            threshold=self._threshold(case),
            setup_error=problem or case.setup_error or self._obstacle(case, plugins),
        )
        return PlannedCase(
            case,
            arms,
            contrasts,
            runs,
            most_runs=self._most_runs(case, runs),
            screens=settings.screens,
            only_firing=is_against_nothing and is_graded_only_on_firing(case, candidate),
            unserved=dict(_unserved_tools(case, candidate, settings)),
        )

    def _threshold(self, case: Case) -> float:
        """Under the pull-request gate, only one that somebody chose applies."""
        settings = self._settings
        if settings.is_pull_request_gate and (settings.threshold is None or case.is_probe):
            return case.threshold if case.has_own_threshold else 0
        if case.is_probe:
            return MAJORITY
        return case.threshold if settings.threshold is None else settings.threshold

    def _most_runs(self, case: Case, runs: int) -> int:
        if self._settings.replay:
            return runs
        if case.is_probe:
            return runs + 1 if runs % 2 == 0 else runs  # one more settles a split
        return max(runs, MOST_RUNS) if self._settings.confirm else runs

    def _grants(self, case: Case) -> Grants:
        settings = self._settings
        return Grants(
            allowed=(*settings.allow_tools, *case.task.grants.allowed),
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
        if case.plugins:
            return list(case.plugins)
        if self.named:
            return self.named
        if case.plugin_roots:
            return [self.load_plugin(root) for root in case.plugin_roots]
        location = case.location
        nearest = self._nearest_plugin(location.folder.parent, location.root)
        nearest = nearest or self._nearest_plugin(location.folder, location.root)
        return [self.load_plugin(nearest)] if nearest else []

    def _named_plugin(self, path: Path, option: str = "--eval-plugin") -> Plugin:
        root = real(path.parent if path.name == "SKILL.md" else path)
        if not root.is_dir() or not (is_plugin(root) or self.load_plugin(root).skills):
            raise UsageError(f"{option} {path} is not a plugin, a skill or a folder of skills")
        return self.load_plugin(root)

    def _has_two_arms(self, case: Case, plugins: list[Plugin], is_installed: bool) -> bool:
        settings = self._settings
        if case.is_probe and not settings.against:  # with no plugin, nothing could fire
            return False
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
        if not self._settings.against:
            return []
        earlier = [self._earlier_version(plugin) for plugin in plugins]
        return list(dict.fromkeys(plugin for plugin in earlier if plugin))

    def _load_earlier(self, plugin: Plugin) -> Plugin | None:
        """None for a plugin that users did not have then, which is compared with no plugin."""
        against = self._settings.against
        root = self._earlier(plugin.root)
        if not root:
            return None
        is_defined_outside = plugin.is_project or plugin.entry
        old = load_copy(plugin, root) if is_defined_outside else self.load_plugin(root)
        if old.problem:  # or a change that mends it could never pass the gate
            problem = (
                f"{plugin.name} does not load as of {against}, so it is compared with no plugin"
            )
            plugin.warnings.append(f"{problem}: {old.problem}")
            return None
        if not (is_defined_outside or is_plugin(old.root) or old.skills):
            raise UsageError(f"{against} holds no plugin {plugin.name}")
        return old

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
    ) -> tuple[dict[str, Arm], list[Contrast]]:
        """Each side on each model."""
        candidate_mocks = combine(mock_folders, sides[WITH_WITHOUT.candidate])
        plugins_servers = {mock.server for mock in candidate_mocks if mock.declared}
        roots = {plugin.root for plugin in sides[WITH_WITHOUT.candidate]}
        neighbours = [plugin for plugin in self.neighbours if plugin.root not in roots]
        arms: dict[str, Arm] = {}
        contrasts = []
        for model, contrast in model_contrasts(self._settings, case.preferred_model).items():
            contrasts.append(contrast)
            for side, name in zip(WITH_WITHOUT, contrast, strict=True):
                if side not in sides:
                    continue
                # A mock of the plugin's own server goes with the plugin.
                mocks = [
                    mock
                    for mock in combine(mock_folders, sides[side])
                    if mock.declared or mock.server not in plugins_servers
                ]
                arms[name] = Arm(
                    name,
                    model,
                    [*sides[side], *neighbours],
                    mocks,
                    compared_with=arms.get(contrast.candidate),
                    role=side,
                    neighbours=len(neighbours),
                )
        return arms, contrasts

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


def model_contrasts(settings: Settings, preferred: str | None = None) -> dict[str, Contrast]:
    """By each model's id, the names of its arms, which gain its name if there are several."""
    names: dict[str, str] = {}
    for name in settings.models:
        names.setdefault(models.agent_model(name, settings.environ), name)
    if len(names) < 2:
        return {
            next(iter(names), None) or models.agent_model(preferred, settings.environ): WITH_WITHOUT
        }
    contrasts = {}
    for model, name in names.items():
        suffix = re.sub(r"[^\w.-]+", "-", name)  # it goes into item names and file names
        contrasts[model] = Contrast(*(f"{side}-{suffix}" for side in WITH_WITHOUT))
    return contrasts
