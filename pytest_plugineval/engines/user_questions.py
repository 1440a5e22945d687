"""The input and the result of AskUserQuestion, which are alike on every engine."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class _Input(BaseModel):
    """Claude Code drops the keys that it does not know, and does not refuse the call."""

    model_config = ConfigDict(defer_build=True)


class Option(_Input):
    """One answer that a question offers."""

    label: str
    description: str


class Question(_Input):
    """The user may also answer in words of their own."""

    question: str
    header: str
    options: list[Option] = Field(min_length=2, max_length=4)
    takes_several: bool = Field(default=False, alias="multiSelect")

    def offers(self, answer: str) -> bool:
        """Whether an answer is made of this question's labels alone."""
        labels = {option.label for option in self.options}
        return answer in labels or (self.takes_several and set(answer.split(", ")) <= labels)


class Questionnaire(_Input):
    """One call's input."""

    questions: list[Question] = Field(min_length=1, max_length=4)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        groups = [[option.label for option in each.options] for each in self.questions]
        groups.append([each.question for each in self.questions])
        if any(len(set(texts)) < len(texts) for texts in groups):
            raise ValueError("no two questions, and no two labels of one, may be the same")
        return self


def result_text(questions: Sequence[Question], answers: Mapping[str, str]) -> str:
    """`answers` are by each question's text. Trace graders match the opening words."""
    pairs = ", ".join(f'"{question}"="{answer}"' for question, answer in answers.items())
    if all(each.offers(answers[each.question]) for each in questions):
        return f"Your questions have been answered: {pairs}. Go on accordingly."
    return f"The user answered: {pairs}. Some of that is not among your options; do as it says."
