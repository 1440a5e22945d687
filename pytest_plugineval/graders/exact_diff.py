"""`exact-diff`: the share of paths at which the output equals the expected output."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator

from ..jsontext import MAX_DIGITS
from ..parsing.validation import Texts
from ..text import compact, one_line
from .base import Verdict
from .built_in import GraderServices, GraderTraits
from .evaluator import Evaluator
from .evidence import Evidence

ANY = "__any__"
MOST_LISTED = 50

_PATH = re.compile(r"([^.\[\]]+|\[\d{0,9}\])(\.[^.\[\]]+|\[\d{0,9}\])*")
_STEP = re.compile(r"\[(\d*)\]|([^.\[\]]+)")
_NUMERIC = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)


class ExactDiff(Evaluator):
    """Compares the output, as JSON, with the expected output."""

    type: Literal["exact-diff"] = "exact-diff"
    paths: Texts | None = None
    tolerance: Annotated[float, Field(ge=0)] = Field(default=1e-6, alias="numericTolerance")
    allow_extra: bool = Field(default=True, alias="allowExtraFields")

    traits = GraderTraits(needs_expected=True)
    retired_keys: ClassVar = {"rules": "write `paths`, `numericTolerance` and `allowExtraFields`"}

    @field_validator("paths")
    @classmethod
    def _well_formed(cls, paths: list[str]) -> list[str]:
        for path in paths:
            if not _PATH.fullmatch(path):
                raise ValueError(f"{path!r} is not a path such as a.b, list[].x or list[0].x")
        return paths

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        score, misses = self.compare(run.expected, run.actual(self.target))
        explanation = "\n".join(misses[:MOST_LISTED]) or "every path matches"
        if len(misses) > MOST_LISTED:
            explanation += f"\nand {len(misses) - MOST_LISTED} more"
        return Verdict(score, explanation, self.pass_threshold)

    def compare(self, expected: Any, actual: Any) -> tuple[float, list[str]]:
        """The share of paths that match, and a line for each difference."""
        both_objects = isinstance(expected, dict) and isinstance(actual, dict)
        if self.paths:
            steps = {path: _STEP.findall(path) for path in self.paths}
            checks = [(p, _select(expected, steps[p]), _select(actual, steps[p])) for p in steps]
        elif isinstance(expected, dict) and expected:
            given = actual if both_objects else {}
            checks = [(key, value, given.get(key)) for key, value in expected.items()]
        else:
            checks = [("output", expected, actual)]
        found = [list(self._mismatches(*check)) for check in checks]
        if both_objects and expected and not self.allow_extra:
            found += [[f"{key}: not expected"] for key in actual if key not in expected]
        misses = [miss for each in found for miss in each]
        if misses and isinstance(actual, str) and not isinstance(expected, str):
            misses.insert(0, f"the output is not JSON: {one_line(actual, 100)!r}")
        return sum(not each for each in found) / len(found), misses

    def _mismatches(self, path: str, expected: Any, actual: Any) -> Iterator[str]:
        if isinstance(expected, dict) and isinstance(actual, dict):
            for key, value in expected.items():
                yield from self._mismatches(f"{path}.{key}", value, actual.get(key))
            if not self.allow_extra:
                yield from (f"{path}.{key}: not expected" for key in actual if key not in expected)
        elif type(expected) is type(actual) is list and len(expected) == len(actual):
            for index, pair in enumerate(zip(expected, actual, strict=True)):
                at = path.replace("[]", f"[{index}]", 1) if "[]" in path else f"{path}[{index}]"
                yield from self._mismatches(at, *pair)
        elif not self._equal(expected, actual):
            saw = "nothing" if actual is None else one_line(compact(actual), 100)
            yield f"{path}: wanted {one_line(compact(expected), 100)}, saw {saw}"

    def _equal(self, expected: Any, actual: Any) -> bool:
        if expected == ANY:
            return True
        if {type(expected), type(actual)} & {int, float}:
            first = _number(expected)
            second = _number(actual)
            try:
                return first == second or abs(first - second) <= self.tolerance
            except OverflowError:
                return False
        return type(expected) is type(actual) and bool(expected == actual)


def _number(value: Any) -> float:
    """Whole numbers stay whole, so that long ids are compared exactly."""
    if isinstance(value, str) and len(value) <= MAX_DIGITS and _NUMERIC.fullmatch(value):
        return int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    return value if type(value) in (int, float) else float(math.nan)


def _select(value: Any, steps: list[tuple[str, str]]) -> Any:
    """The value at a path. An empty index stands for every item of a list."""
    if not steps or value == ANY:
        return value
    (index, key) = steps[0]
    rest = steps[1:]
    if key:
        return _select(value.get(key), rest) if isinstance(value, dict) else None
    if not isinstance(value, list):
        return None
    if not index:
        return [_select(item, rest) for item in value]
    return _select(value[int(index)], rest) if int(index) < len(value) else None
