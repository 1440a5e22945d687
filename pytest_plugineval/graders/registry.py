"""Grader types by name."""

from collections.abc import Iterable

from ..errors import UsageError
from .base import Grader
from .command import Command
from .custom_script import CustomScript
from .exact_diff import ExactDiff
from .file_exists import FileExists
from .judged import Baseline, Llm
from .llm_judge import LlmJudge
from .regex import Regex
from .tools import ToolOrder, ToolUsed

BUILT_IN: tuple[type[Grader], ...] = (
    Regex,
    ToolUsed,
    ToolOrder,
    FileExists,
    Llm,
    Baseline,
    Command,
    ExactDiff,
    LlmJudge,
    CustomScript,
)

GraderTypes = dict[str, type[Grader]]


def grader_types(further: Iterable[type[Grader]] = ()) -> GraderTypes:
    """The built-in types and these further ones. Raises UsageError for one that is unfit."""
    types: GraderTypes = {}
    for each in (*BUILT_IN, *further):
        is_grader = isinstance(each, type) and issubclass(each, Grader)
        name = each.model_fields["type"].default if is_grader else None
        if not isinstance(name, str):
            raise UsageError(f"{each!r} must subclass Grader and set `type: str = 'its-name'`")
        if types.setdefault(name, each) is not each:
            raise UsageError(f"two grader classes have the type `{name}`; rename {each.__name__}")
    return types
