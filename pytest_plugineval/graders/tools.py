"""`tool_used` and `tool_order`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..parsing.validation import Form
from ..permissions.grants import canonical
from ..subject.components import Skill
from ..text import compact, one_line, plural
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence
from .regex import checked_pattern


class CallPattern(Form):
    """Describes calls by their tool and, if given, a regex over their input."""

    tool: Annotated[str, Field(min_length=1)]
    input_match: str | None = None

    @field_validator("input_match")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        return checked_pattern(pattern)

    @property
    def label(self) -> str:
        return self.tool + (f" with input /{self.input_match}/" if self.input_match else "")

    async def positions(self, run: Evidence, services: GraderServices) -> list[int]:
        """The indexes of the run's calls that fit."""
        calls = run.tool_calls
        named = [i for i, call in enumerate(calls) if canonical(call.name) == canonical(self.tool)]
        if not self.input_match:
            return named
        inputs = [compact(calls[i].input) for i in named]
        found = await services.javascript.search(self.input_match, "", inputs)
        return [i for i, matches in zip(named, found, strict=True) if matches.total]


class ToolUsed(CallPattern, BuiltInGrader):
    """Passes when a tool was called as often as wanted."""

    type: Literal["tool_used"] = "tool_used"
    min: int | None = Field(default=None, ge=0)
    max: int | None = Field(default=None, ge=0)

    traits = GraderTraits(in_reference=True)

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.max is not None and self.least > self.max:
            raise ValueError("`min` is above `max`, so this can never pass; swap them")
        return self

    @property
    def least(self) -> int:
        return int(self.max != 0) if self.min is None else self.min

    @property
    def needed_tools(self) -> list[str]:
        return [self.tool] if self.least else []

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        count = len(await self.positions(run, services))
        if self.max is None:
            wanted = f"at least {plural(self.least, 'call')}"
        else:
            span = "" if self.least == self.max else f"{self.least} to "
            wanted = span + plural(self.max, "call")
        passed = self.least <= count and (self.max is None or count <= self.max)
        others = "" if passed else f" ({_all_calls(run)})"
        if not passed and self.tool == "Skill":
            others += _skills_fired(run, is_instead=count < self.least)
        return Verdict(passed, f"wanted {wanted} of {self.label}; saw {count}{others}")


def skill_pattern(skills: Sequence[Skill]) -> str:
    """An `input_match` for a call of Skill that loads any of these, by any of their names."""
    aliases = dict.fromkeys(alias for skill in skills for alias in skill.aliases)
    names = "|".join(re.sub(r"([^\w:-])", r"\\\1", alias) for alias in aliases)
    return f'"skill":"/?({names})"'


def _named(value: Any) -> Any:
    return {"tool": value} if isinstance(value, str) else value


OrderedCall = Annotated[
    CallPattern, BeforeValidator(_named, json_schema_input_type=CallPattern | str)
]


class ToolOrder(BuiltInGrader):
    """Passes when one tool was first called before another was."""

    type: Literal["tool_order"] = "tool_order"
    before: OrderedCall
    after: OrderedCall

    traits = GraderTraits(in_reference=True)

    @property
    def needed_tools(self) -> list[str]:
        return [self.before.tool, self.after.tool]

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        wanted = f"wanted {self.before.label} before {self.after.label}"
        firsts = []
        for step in (self.before, self.after):
            positions = await step.positions(run, services)
            if not positions:
                return Verdict(False, f"{wanted}; saw no {step.label} ({_all_calls(run)})")
            firsts.append(positions[0] + 1)
        before, after = firsts
        return Verdict(before < after, f"{wanted}; saw them first as calls {before} and {after}")


def _all_calls(run: Evidence) -> str:
    counts = Counter(call.name for call in run.tool_calls)
    listed = ", ".join(f"{name} x{count}" for name, count in counts.items())
    return f"all calls: {one_line(listed)}" if counts else "no tool was called"


def _skills_fired(run: Evidence, *, is_instead: bool) -> str:
    """Names the skills and agents that the model did choose."""
    names = []
    for call in run.tool_calls:
        failed = " (which did not load)" if call.is_error else ""
        if call.name == "Skill":
            names.append(f"{call.input.get('skill')}{failed}")
        elif is_instead and canonical(call.name) == "Agent":
            names.append(f"the agent {call.input.get('subagent_type') or 'general-purpose'}")
    if not names:
        return "; no skill fired"
    listed = one_line(", ".join(dict.fromkeys(names)))
    return f"; fired instead: {listed}" if is_instead else f"; fired: {listed}"
