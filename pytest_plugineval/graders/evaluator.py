"""What the `exact-diff`, `llm-judge` and `custom-script` evaluators have in common."""

from typing import Annotated, ClassVar

from pydantic import Field

from .built_in import BuiltInGrader
from .evidence import Target

Share = Annotated[float, Field(ge=0, le=1)]


class Evaluator(BuiltInGrader):
    """A grader with a fractional score and a pass mark of its own. Its weight may be 0."""

    weight: Annotated[float, Field(ge=0)] = 1
    target: Target = "last_message"
    pass_threshold: Share = Field(default=1, alias="passThreshold")

    _synonyms: ClassVar = {"focus": "target"}
    retired_keys: ClassVar[dict[str, str]] = {}  # each with what to write instead
