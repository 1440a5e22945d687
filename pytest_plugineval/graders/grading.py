"""How the runs of a task are to be graded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..llm.models import judge_model
from ..parsing.yamlfile import SourceLine
from ..settings import Settings
from .base import Grader
from .built_in import BuiltInGrader, traits_of
from .llm_judge import LlmJudge


@dataclass(frozen=True)
class Grading:
    """Graders, and what they are given besides the run."""

    graders: Sequence[Grader]
    indicators: frozenset[str] = frozenset()
    """The names of graders that only show that the plugin fired. They are not scored."""
    sources: Mapping[str, SourceLine] = field(default_factory=dict)
    """Where each grader is written, by name."""
    folder: Path | None = None
    """The case's folder, which holds hidden tests and Python graders."""
    expected: Any = None
    meta: Any = None
    judge_model: str | None = None
    """For graders that name none. `--eval-judge-model` beats both."""

    @property
    def needs_sandbox(self) -> bool:
        return any(traits_of(grader).needs_sandbox for grader in self.graders)

    @property
    def needed_tools(self) -> list[str]:
        """The tools that the agent must call to pass."""
        built_in = [grader for grader in self.graders if isinstance(grader, BuiltInGrader)]
        return [tool for grader in built_in for tool in grader.needed_tools]

    def judge_names(self, settings: Settings) -> dict[str, str | None]:
        """By judged grader, its model as the user named it. None stands for the default."""
        names = {}
        for grader in self.graders:
            if traits_of(grader).judge_calls:
                own = grader.model if isinstance(grader, LlmJudge) else None
                names[grader.name] = settings.judge_model or own or self.judge_model
        return names

    def judge_models(self, settings: Settings) -> set[str]:
        """The id of every model that these graders ask."""
        names = self.judge_names(settings).values()
        return {judge_model(name, settings.environ) for name in names}

    def without_indicators(self) -> "Grading":
        """For an arm with no plugin, where an indicator has nothing to show."""
        scored = [grader for grader in self.graders if grader.name not in self.indicators]
        return replace(self, graders=scored)
