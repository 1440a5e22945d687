"""The stand-in prompts and rubrics that `init` writes, and that `check` knows again."""

import re

REQUEST_OPENING = "I need help with this: "
BLANK_PROMPT = "Say what you can help me with."
DOES_THE_JOB = "does this job, or asks for just what it needs to do it: "
ANSWERS = "answers this"

_OPENING = "PASS if the reply "
_CLOSING = ".\nFAIL if it is off the subject or only promises to do the work."
_RUBRIC = re.compile(
    f"{_OPENING}({ANSWERS}|{re.escape(DOES_THE_JOB)}.*){re.escape(_CLOSING)}".replace(
        "\\\n", r"\s+"
    )
)


def stand_in_rubric(passes: str) -> str:
    """`passes` is `ANSWERS`, or `DOES_THE_JOB` and a description."""
    return f"{_OPENING}{passes}{_CLOSING}"


def is_stand_in_rubric(criteria: str) -> bool:
    """Whether nobody has edited it since `init`."""
    return bool(_RUBRIC.fullmatch(criteria.strip()))


def is_stand_in_prompt(prompt: str) -> bool:
    """Goes by the opening, since the description that was pasted in may have changed since."""
    return prompt.strip() == BLANK_PROMPT or prompt.startswith(REQUEST_OPENING)
