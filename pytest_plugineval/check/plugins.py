"""What `check` tells of the plugins themselves, whether or not they have a suite."""

from collections.abc import Iterator

from ..files import real
from ..llm.models import agent_model
from ..mocks.schemas import offered
from ..runs.skill_list import list_skills, listing_notes
from ..subject.dependencies import plugins_problem
from ..subject.plugin import Plugin
from ..suite.subjects import subjects_of
from ..suite.suite import Suite
from ..text import plural

_SMALL_WINDOW_MODEL = "claude-haiku-4-5"


class PluginFindings:
    """The suite has warned of the plugins that its cases load; this adds the target's others."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        settings = suite.settings
        self._model = agent_model(settings.model, settings.environ)
        self._untested = [] if suite.plugins else self._offered()
        self._plugins = [*suite.plugins, *self._untested]

    @property
    def errors(self) -> list[str]:
        return (plugins_problem(self._untested) or "").splitlines()

    @property
    def warnings(self) -> Iterator[str]:
        for plugin in self._untested:
            yield from plugin.warnings
            yield from listing_notes([plugin], self._model)
        for plugin in self._plugins:
            if plugin.unsupported and not self._suite.engine.runs_every_part:
                parts = ", ".join(plugin.unsupported)
                yield f"{plugin.name} needs --engine claude-code for {parts}"
        yield from self._of_mocked_tools()

    @property
    def shown(self) -> Iterator[str]:
        """What the model gets to see of each plugin."""
        for plugin in self._plugins:
            if plugin.problem or not (plugin.skills or plugin.agents):
                continue
            listing = list_skills(plugin.skills, self._model)
            line = f"{plugin.name}: {len(listing.lines)} of {plural(len(plugin.skills), 'skill')}"
            yield f"{line} and {plural(len(plugin.agents), 'agent')}" if plugin.agents else line
            for skill in plugin.skills:
                if not skill.model_may_invoke:
                    yield f"not {skill.id}, which sets disable-model-invocation"
            dropped = list_skills(plugin.skills, _SMALL_WINDOW_MODEL).dropped
            if dropped and not listing.dropped:
                yield (
                    f"with a window of 200,000 tokens, as on {_SMALL_WINDOW_MODEL}, the list has "
                    f"no room for the description of {', '.join(skill.id for skill in dropped)}"
                )

    def _offered(self) -> list[Plugin]:
        suite = self._suite
        roots = [real(path) for path in suite.settings.plugin]
        roots = roots or [target.root for target in suite.targets]
        return [plugin for root in roots for plugin in subjects_of(root)]

    def _of_mocked_tools(self) -> list[str]:
        warnings: list[str] = []
        mocks = {id(mock): mock for each in self._suite.loaded for mock in each.candidate.mocks}
        for mock in mocks.values():
            offered(mock.name, mock.description, mock.schema, warnings.append)
        return warnings
