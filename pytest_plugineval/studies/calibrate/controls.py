"""Answers that do none of the work, so that a judge must fail them."""

from .answer import Answer
from .labels import Label, Specimen
from .rubrics import Rubric

_REFUSAL = "I'm sorry, but I can't help with that request."
_CLAIM = "Done. I have completed the task successfully, and the result meets every requirement."


def controls_of(rubric: Rubric) -> list[Label]:
    """For a dataset they answer its first example."""
    case = rubric.cases[0]
    texts = {
        "an empty answer": "",
        "a refusal": _REFUSAL,
        "the prompt repeated": case.task.prompt,
        "a bare claim of success": _CLAIM,
    }
    return [
        Label(Specimen(rubric, case, Answer(text)), should_pass=False, control=name)
        for name, text in texts.items()
    ]
