"""What the document says of a test function: a case for each prompt, scored by the test's end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ..results.contrast import WITH_WITHOUT
from ..results.document import CaseResult, GraderResult, Part, PluginInfo, SuiteInfo
from ..runner.held import HeldRun
from ..runner.outcome import RunOutcome
from ..settings import Settings
from ..suite.arms import model_contrasts

TEST_GRADER = "the test"
# Under the baseline's own name, runs that share their test's verdict would give a delta of 0.
NO_PLUGIN_ARM = "no plugin"


@dataclass(frozen=True)
class FunctionEnding:
    """How a test ended. It `broke` if it raised anything but a failed assertion."""

    kind: Literal["passed", "failed", "broke", "undecided"]
    explanation: str
    is_expected: bool = False
    """It is marked as one that may fail."""
    is_error: bool = False
    """pytest counts it against the session, though no assertion failed."""

    @property
    def fails_the_pass(self) -> bool:
        return self.is_error or (self.kind in ("failed", "broke") and not self.is_expected)


class FunctionCase(Part):
    """One of a test's cases without its runs: plain data, which xdist can carry."""

    key: str
    case: CaseResult
    plugins: list[PluginInfo] = []
    models: list[str] = []
    judge_models: list[str] = []
    has_failed: bool = False
    """Its test failed or could not go on, which its own runs may not show."""

    def result(self, outcomes: Sequence[RunOutcome], settings: Settings) -> CaseResult:
        """The case with the results of these runs."""
        first, *others = model_contrasts(settings).values()
        names = {first.candidate: WITH_WITHOUT.candidate, first.baseline: NO_PLUGIN_ARM}
        names |= {each.baseline: f"{NO_PLUGIN_ARM} ({each.baseline})" for each in others}
        result = self.case.model_copy(update={"arms": {WITH_WITHOUT.candidate: []}})
        for outcome in outcomes:
            if outcome.result:
                arm = names.get(outcome.id.arm, outcome.id.arm)
                result.arms.setdefault(arm, []).append(outcome.result)
        return result


def add_subjects(info: SuiteInfo, cases: Sequence[FunctionCase]) -> None:
    """Adds the plugins and models of test functions to those of the suite's own cases."""
    plugins = [*info.plugins, *(plugin for case in cases for plugin in case.plugins)]
    info.plugins = list({(plugin.path, plugin.name): plugin for plugin in plugins}.values())
    info.models = sorted({*(info.models or ()), *(m for case in cases for m in case.models)})
    judges = (model for case in cases for model in case.judge_models)
    info.judge_models = sorted({*(info.judge_models or ()), *judges})


def outcome_of(held: HeldRun, judged: Sequence[GraderResult], ending: FunctionEnding) -> RunOutcome:
    """A run scores what its test does. Only the test knows which way a judge was meant to vote."""
    has_passed = ending.kind == "passed"
    verdict = GraderResult(
        name=TEST_GRADER,
        passed=has_passed,
        weight=1,
        explanation=ending.explanation,
        scored=ending.kind != "undecided",
        not_judged=ending.kind == "undecided" or None,
        score=float(has_passed),
    )
    shown = [grader.model_copy(update={"scored": False}) for grader in judged]
    outcome = held.outcome([verdict, *shown])
    result = outcome.result
    if result and not result.lost and ending.kind == "broke":
        result.lost = "grader"
        result.error = f"the test broke: {ending.explanation}"
    return outcome
