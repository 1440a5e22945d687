"""`custom-script`: a JavaScript function's score, in QuickJS."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import Field, field_validator

from ..errors import GraderError
from ..processes.javascript import function_error
from .base import Verdict
from .built_in import GraderServices, GraderTraits
from .evaluator import Evaluator
from .evidence import Evidence

LARGEST_FUNCTION = 10_000

_SIGNATURE = "function scoreScript(expected, actual)"
_OPENING = re.compile(r"\s*function\s+scoreScript\s*\(\s*expected\s*,\s*actual\s*,?\s*\)")
_COMMENTS_AND_STRINGS = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\\.""", re.DOTALL
)


class CustomScript(Evaluator):
    """Scores what a JavaScript function returns for the expected and the actual output."""

    type: Literal["custom-script"] = "custom-script"
    function: str
    timeout_ms: Annotated[float, Field(gt=0, le=30_000)] = Field(default=5000, alias="timeoutMs")
    memory_mb: Annotated[float, Field(gt=0, le=50)] = Field(default=10, alias="memoryLimitMb")

    traits = GraderTraits(body_key="function")
    retired_keys: ClassVar = dict.fromkeys(
        ("code", "body", "rules"), f"write `function`, holding the whole `{_SIGNATURE} {{...}}`"
    )

    @field_validator("function")
    @classmethod
    def _well_formed(cls, source: str) -> str:
        if len(source.encode()) > LARGEST_FUNCTION:
            raise ValueError(f"it is over {LARGEST_FUNCTION:,} bytes; shorten it")
        code = _COMMENTS_AND_STRINGS.sub(" ", source)
        if re.match(r"\s*async\b", code):
            raise ValueError("it may not be async; remove that word")
        if not _OPENING.match(code):
            raise ValueError(f"it must begin with exactly `{_SIGNATURE}`")
        if re.search(r"\b(import|require)\s*\(", code):
            raise ValueError("a script has no modules; remove import( and require(")
        problem = function_error(source)
        if problem:
            raise ValueError(f"it is not valid JavaScript ({problem}); mend it")
        if not re.search(r"\b(return|throw)\b", code):
            raise ValueError("it never returns; return a score from 0 to 1")
        return source

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        limits = (self.timeout_ms / 1000, self.memory_mb)
        actual = run.actual(self.target)
        result = await services.javascript.score(self.function, run.expected, actual, *limits)
        if "returned" in result:
            raise GraderError(f"it returned {result['returned']}; return a number from 0 to 1")
        if "threw" in result:
            return Verdict(0, f"the script threw {result['threw']}", self.pass_threshold)
        explanation = f"wanted {self.pass_threshold:g} from the script; saw {result['score']:g}"
        return Verdict(result["score"], explanation, self.pass_threshold)
