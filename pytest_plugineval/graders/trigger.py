"""`trigger`: whether a probe's request went to the right skill."""

from typing import Literal

from pydantic import Field

from ..errors import GraderError
from ..runs.probe import finding_of
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices
from .evidence import Evidence


class Trigger(BuiltInGrader):
    """Passes when `skill` was chosen or, if so asked, was not.

    With no `skill`, it passes when nothing of the plugins under test was chosen.
    """

    type: Literal["trigger"] = "trigger"
    skill: str | None = None
    should_trigger: bool
    under_test: frozenset[str] = Field(default=frozenset(), exclude=True)

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        finding = finding_of(run.transcript)
        if finding is None:
            raise GraderError("the run is not a probe")
        chosen = finding["chosen"]
        watched = {self.skill} if self.skill else self.under_test
        passed = watched.isdisjoint(chosen) != self.should_trigger
        if self.should_trigger:
            wanted = f"{self.skill} to fire"
        else:
            wanted = f"{self.skill} not to fire" if self.skill else "no skill of the plugin to fire"
        saw = f"{' and '.join(chosen)} fired" if chosen else "the model answered by itself"
        explanation = f"wanted {wanted}; {saw}"
        if not passed and self.should_trigger:
            explanation += _hindrance(self.skill, finding["cut"], finding["dropped"])
        return Verdict(passed, explanation)


def _hindrance(skill: str | None, cut: list[str], dropped: list[str]) -> str:
    if skill in dropped:
        return ". Its description was dropped from the list of skills, which had no room"
    if skill in cut:
        return ". Its description was cut short in the list of skills"
    return ""
