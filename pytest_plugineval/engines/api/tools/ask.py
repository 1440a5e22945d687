"""AskUserQuestion, which a simulated user answers."""

from dataclasses import dataclass

from ....runs.user import ASK_TOOL
from ....text import Json
from ...simulated_user import SimulatedUser
from ...user_questions import Questionnaire, result_text
from .base import PreparedCall, ToolContext, ToolResult, validated


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Json, least: int) -> Json:
    return {"type": "array", "items": items, "minItems": least, "maxItems": 4}


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


_OPTION = _object(label=_text("A few words"), description=_text("What choosing it means"))
_QUESTION = _object(
    question=_text("The whole question"),
    header=_text("Its topic, in up to 12 characters"),
    options=_list(_OPTION, 2),
    multiSelect={"type": "boolean", "description": "Whether several options may be chosen"},
)
DEFINITION: Json = {
    "name": ASK_TOOL,
    "description": (
        "Puts questions with options to the user, and waits for the answers. Use it for what only "
        "the user can decide. The user can always answer in other words, so add no option for that."
    ),
    "input_schema": _object(questions=_list(_QUESTION, 1)),
}


@dataclass(frozen=True)
class AskUser:
    """The tool of a run that has a user."""

    user: SimulatedUser

    @property
    def definition(self) -> Json:
        return DEFINITION

    def prepare(self, given: Json) -> PreparedCall:
        questions = validated(Questionnaire, given).questions

        async def run(_: ToolContext) -> ToolResult:
            answers = await self.user.choose(questions)
            response = {"questions": given["questions"], "answers": answers}
            return ToolResult(result_text(questions, answers), response)

        return run
