"""`llm` and `baseline`: a judge's vote on a rubric."""

import hashlib
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, model_validator

from ..files import MIB, image_type, inside, read_text, real
from ..jsontext import OddJson, parse_written
from ..media import MediaError, image_block
from ..processes.threads import in_thread
from ..transcript import text_block
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices, GraderTraits
from .evidence import Evidence, FileTarget, NoEvidence, Target, label
from .exhibit import Exhibit, exhibit_of, steps_text
from .voting import pass_or_fail, vote

_KINDS = {
    "last_message": "the agent's final message",
    "trace": "every step of the agent's run, one JSON object a line",
    "files": "the paths of the files that the agent created",
    "mock_calls": "the agent's calls to mocked tools, one JSON object a line",
}


class Judged(BuiltInGrader):
    """A grader whose verdict is a judge's vote on a rubric."""

    criteria: Annotated[str, Field(min_length=1)]

    traits = GraderTraits(body_key="criteria", judge_calls=2, in_reference=True)

    @property
    def rubric(self) -> str:
        return f"<rubric>\n{self.criteria}\n</rubric>\n\n"


class Llm(Judged):
    """Passes when a judge finds that the evidence meets the rubric."""

    type: Literal["llm"] = "llm"
    focus: Target = "last_message"

    _synonyms: ClassVar = {"target": "focus"}

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        focus = self.focus
        kind = _KINDS[focus] if isinstance(focus, str) else f"the file {focus.path}"
        opening = f"{self.rubric}The evidence is {kind}."
        rubric = [self.type, self.criteria, label(focus)]
        if isinstance(focus, FileTarget):
            data = run.file(focus.path)
            media = image_type(data)
            if media:
                try:
                    image = await in_thread(image_block, data)
                except MediaError as error:
                    raise NoEvidence(f"{focus.path} {error}") from None
                exhibit = Exhibit(f"({media}: {focus.path})", hashlib.sha256(data).hexdigest())
                question = pass_or_fail([text_block(opening), image], rubric, exhibit)
                return await vote(services.judge, question, exhibit.text)
            if data.startswith(b"%PDF-") or b"\0" in data:
                raise NoEvidence(f"{focus.path} is neither text nor an image, so it was not judged")
        exhibit = exhibit_of(run, focus)
        content = f"{opening}\n\n<evidence>\n{exhibit.text or '(empty)'}\n</evidence>"
        return await vote(services.judge, pass_or_fail(content, rubric, exhibit), exhibit.text)


class Baseline(Judged):
    """Passes when a judge finds the run as good as a saved trace."""

    type: Literal["baseline"] = "baseline"
    baseline_file: str

    _recorded: list[Any] = []

    @model_validator(mode="after")
    def _read(self, info: ValidationInfo) -> Self:
        folder = real((info.context or {})["folder"])
        path = real(folder / self.baseline_file)
        if not inside(path, folder) or not path.is_file():
            raise ValueError(f"`baseline_file`: {self.baseline_file} must be a file in the case")
        lines = []
        for number, line in enumerate(read_text(path, 10 * MIB).split("\n"), 1):
            try:
                lines += [parse_written(line)] if line.strip() else []
            except OddJson as error:
                raise ValueError(f"{path}:{number}: {error}") from None
            except ValueError:
                raise ValueError(f"{path}:{number} is not JSON; write one object a line") from None
        if not lines:
            raise ValueError(f"{path} is empty; copy a run's trace into it")
        self._recorded = lines
        return self

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        exhibit = exhibit_of(run, "trace")
        content = (
            f"{self.rubric}By this rubric, is the new run as good as the recorded one, or better?"
            f"\n\n<recorded>\n{steps_text(self._recorded)}\n</recorded>"
            f"\n\n<new>\n{exhibit.text}\n</new>"
        )
        rubric = [self.type, self.criteria, self._recorded]
        return await vote(services.judge, pass_or_fail(content, rubric, exhibit))
