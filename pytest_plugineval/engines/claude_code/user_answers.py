"""Gives Claude Code's model the simulated user's answers to AskUserQuestion.

A confined Claude Code refuses every call that needs a person, whatever a callback says. Without the
confinement, a plugin's hooks and skills could widen the run's grants. So Claude Code checks the
input and refuses the call, and the answers replace the refusal in each request and in the trace.
"""

import asyncio
import re
from typing import NamedTuple

from ...errors import RunLost, RunSkipped, ToolError
from ...runs.user import ASK_TOOL
from ...text import Json, map_strings
from ...transcript import blocks, text_of
from ..simulated_user import SimulatedUser
from ..user_questions import Questionnaire, result_text
from .strands import Strands

FLAG = "--permission-prompt-tool=stdio"
"""Without it Claude Code takes itself to be alone, and does not offer the tool."""

# Claude Code may add reminders after it. A refusal by a plugin's hook reads otherwise, and stands.
_REFUSAL = re.compile(rf"\APermission to use {ASK_TOOL} has been denied.*")


class _Result(NamedTuple):
    """What the model gets back from a call of AskUserQuestion."""

    text: str
    is_error: bool


class UserAnswers:
    """One run's answers. The user is asked once a call has got past the plugin's hooks."""

    def __init__(self, user: SimulatedUser | None, strands: Strands) -> None:
        self._user = user
        self._strands = strands
        self._inputs: dict[str, Json] = {}
        self._results: dict[str, _Result] = {}
        self._failure: Exception | None = None
        # The next request and the line for the trace both want the answer, in either order.
        self._one_at_a_time = asyncio.Lock()

    def expect(self, call: Json) -> None:
        """`call` is a PreToolUse hook's input."""
        self._inputs[call["tool_use_id"]] = call["tool_input"]

    async def put_into(self, message: Json) -> None:
        """Changes a user message in place. Raises whatever ends the run."""
        if not self._inputs:
            return
        for block in blocks(message["content"]):
            call_id = block.get("tool_use_id", "")
            if call_id in self._inputs and _REFUSAL.match(text_of(block.get("content"))):
                _replace_refusal(block, await self._result_of(call_id))

    def is_overruled(self, line: Json) -> bool:
        """Whether a line of output reports a refusal that the answers replace."""
        is_refusal = line.get("subtype") == "permission_denied"
        return is_refusal and line.get("tool_use_id") in self._inputs

    async def _result_of(self, call_id: str) -> _Result:
        async with self._one_at_a_time:
            if self._failure:
                raise self._failure
            if call_id not in self._results:
                self._results[call_id] = await self._ask(self._inputs[call_id])
            return self._results[call_id]

    async def _ask(self, given: Json) -> _Result:
        assert self._user
        questions = Questionnaire.model_validate(given).questions
        try:
            with self._strands.aside():
                answers = await self._user.choose(questions)
        except ToolError as error:
            return _Result(str(error), is_error=True)
        except (RunLost, RunSkipped) as error:
            self._failure = error
            raise
        return _Result(result_text(questions, answers), is_error=False)


def _replace_refusal(block: Json, result: _Result) -> None:
    block["content"] = map_strings(
        block["content"], lambda text: _REFUSAL.sub(lambda _: result.text, text)
    )
    if not result.is_error:
        block.pop("is_error", None)
