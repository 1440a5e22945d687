"""Gives Claude Code's model the simulated user's answers to AskUserQuestion.

A confined Claude Code refuses every call that needs a person, whatever a callback says. Without the
confinement, a plugin's hooks and skills could widen the run's grants. So Claude Code checks the
input and refuses the call, and the answers replace the refusal in each request and in the trace.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from ...errors import ToolError
from ...runs.user import ASK_TOOL
from ...text import Json, map_strings
from ...transcript import blocks, text_of
from ..assignment import Assignment
from ..user_questions import Questionnaire, result_text

FLAG = "--permission-prompt-tool=stdio"
"""Without it Claude Code takes itself to be alone, and does not offer the tool."""

# Claude Code may add reminders after it. A refusal by a plugin's hook reads otherwise, and stands.
_REFUSAL = re.compile(rf"\APermission to use {ASK_TOOL} has been denied.*")


class _Result(NamedTuple):
    text: str
    is_error: bool


class UserAnswers:
    """One run's answers, by the id of the call. `fail` is told of whatever ends the run."""

    def __init__(self, assignment: Assignment, fail: Callable[[Exception], None]) -> None:
        self._user = assignment.user
        self._fail = fail
        self._results: dict[str, _Result] = {}

    async def obtain(self, call: Json) -> None:
        """Asks the user. `call` is a PreToolUse hook's input."""
        assert self._user
        try:
            questions = Questionnaire.model_validate(call["tool_input"]).questions
            answers = await self._user.choose(questions)
            self._results[call["tool_use_id"]] = _Result(result_text(questions, answers), False)
        except ToolError as error:
            self._results[call["tool_use_id"]] = _Result(str(error), True)
        except Exception as error:  # the SDK would show it to the model
            self._fail(error)

    def put_into(self, message: Json) -> None:
        """Changes a user message in place."""
        if not self._results:
            return
        for block in blocks(message["content"]):
            result = self._results.get(block.get("tool_use_id", ""))
            if result and _REFUSAL.match(text_of(block.get("content"))):
                _replace_refusal(block, result)

    def is_overruled(self, line: Json) -> bool:
        """Whether a line of output reports a refusal that the answers replace."""
        is_refusal = line.get("subtype") == "permission_denied"
        return is_refusal and line.get("tool_use_id") in self._results


def _replace_refusal(block: Json, result: _Result) -> None:
    block["content"] = map_strings(
        block["content"], lambda text: _REFUSAL.sub(lambda _: result.text, text)
    )
    if not result.is_error:
        block.pop("is_error", None)
