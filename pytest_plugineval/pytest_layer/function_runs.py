"""What `eval_agent` returns to a test: runs, and what a judge makes of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..graders.run import Run
from ..results.contrast import WITH_WITHOUT
from ..text import one_line, printable


@dataclass(frozen=True, repr=False)
class Judgement:
    """A judge's verdict on one run. It is true if the run passed."""

    passed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.passed

    def __int__(self) -> int:
        return int(self.passed)

    def __radd__(self, count: int) -> int:
        """So that `sum` counts the passes."""
        return count + self.passed

    def __repr__(self) -> str:
        return f"<{'PASS' if self else 'FAIL'}: {printable(one_line(self.reason))}>"


class Judgements(list[Judgement]):
    """One verdict for each run. Unlike a plain list, it is true only if all of them passed."""

    def __bool__(self) -> bool:
        return len(self) > 0 and all(self)


Judge = Callable[[Sequence["EvalRun"], str, Any], Judgements]


@dataclass(frozen=True, repr=False, kw_only=True)
class EvalRun(Run):
    """One finished run: a Python grader's fields, a few more, and `judge`."""

    prompt: str
    number: int
    """Counts from 1, among the test's runs of this prompt in this arm."""
    changed: list[str]
    """The files that were there before the run and that the agent changed."""
    trace: str
    """Every step, one JSON object a line."""
    error: str | None
    """What cut the run short: the turn cap, the timeout or a refusal."""
    _judge: Judge = field(compare=False)

    def judge(self, criteria: str, *, focus: Any = None, file: str | None = None) -> Judgement:
        """A judge's vote on the last message, on another `focus`, or on a file of the workspace."""
        __tracebackhide__ = True
        return EvalRuns([self]).judge(criteria, focus=focus, file=file)[0]

    def __repr__(self) -> str:
        return f"<run {self.arm}-{self.number}>"


class EvalRuns(list[EvalRun]):
    """Runs in the order of their prompts, then with the plugin before without, then by number."""

    @property
    def with_plugin(self) -> "EvalRuns":
        return EvalRuns(run for run in self if run.arm == WITH_WITHOUT.candidate)

    @property
    def without_plugin(self) -> "EvalRuns":
        return EvalRuns(run for run in self if run.arm == WITH_WITHOUT.baseline)

    def judge(self, criteria: str, *, focus: Any = None, file: str | None = None) -> Judgements:
        """Has all of them judged at once."""
        __tracebackhide__ = True
        if file is not None and focus is not None:
            raise TypeError("give either `focus` or `file`")
        if file is not None:
            focus = {"source": "file", "path": str(file)}
        return self[0]._judge(self, criteria, focus) if self else Judgements()
