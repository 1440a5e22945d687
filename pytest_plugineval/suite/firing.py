"""Graders that only show that the plugin fired."""

from ..graders.base import Grader
from ..graders.built_in import target_of
from ..graders.tools import CallPattern, ToolOrder, ToolUsed
from ..permissions.grants import canonical
from ..runs.arm import Arm
from .case import Case


def indicators_of(case: Case, candidate: Arm) -> frozenset[str]:
    """The graders to leave unscored beside an arm with no plugin, unless no other has weight."""

    def is_indicator(grader: Grader) -> bool:
        if grader.arm:
            return grader.arm == "with-only"
        is_skill = isinstance(grader, ToolUsed) and grader.tool == "Skill"
        return is_skill or _reads_plugins_mocks(grader, candidate)

    found = frozenset(grader.name for grader in case.graders if is_indicator(grader))
    others_have_weight = any(grader.weight for grader in case.graders if grader.name not in found)
    return found if others_have_weight else frozenset()


def is_graded_only_on_firing(case: Case, candidate: Arm) -> bool:
    """Whether the plugin would win the case just by being called, whatever it then did."""
    weighted = [grader for grader in case.graders if grader.weight]
    return all(_is_about_firing(grader, candidate) for grader in weighted)


def _is_about_firing(grader: Grader, candidate: Arm) -> bool:
    if grader.arm == "with-only" or _reads_plugins_mocks(grader, candidate):
        return True
    if isinstance(grader, ToolOrder):
        return _calls_plugin(grader.before, candidate) or _calls_plugin(grader.after, candidate)
    return isinstance(grader, ToolUsed) and _calls_plugin(grader, candidate)


def _reads_plugins_mocks(grader: Grader, candidate: Arm) -> bool:
    are_all_plugins = bool(candidate.mocks) and all(mock.declared for mock in candidate.mocks)
    return are_all_plugins and target_of(grader) == "mock_calls"


def _calls_plugin(call: CallPattern, candidate: Arm) -> bool:
    plugins = candidate.under_test
    if canonical(call.tool) == "Agent":
        names = [agent.id.rpartition(":")[2] for plugin in plugins for agent in plugin.agents]
        return any(name in (call.input_match or "") for name in names)
    prefixes = tuple(f"mcp__{server.full_name}" for plugin in plugins for server in plugin.servers)
    return call.tool == "Skill" or call.tool.startswith(prefixes)
