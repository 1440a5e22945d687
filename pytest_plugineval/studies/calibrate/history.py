"""What a judge made of the labelled answers before their rubric was last edited."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from ...files import write_text
from ...llm.question import digest
from .labels import Label
from .rubrics import Rubric


class _Version(BaseModel):
    """A judge's verdicts under one wording of a rubric."""

    rubric: str
    verdicts: dict[str, bool] = {}
    """By specimen."""


class _Versions(BaseModel):
    """What a history's file holds."""

    latest: _Version
    earlier: _Version | None = None


class History:
    """One judge's verdicts under the last two versions of one rubric. It is kept in the store."""

    def __init__(self, store: Path, rubric: Rubric, model: str) -> None:
        place = (rubric.cases[0].task.identity or "").partition("::")[0]
        name = digest([place, rubric.owner, rubric.grader.name, model])[:32]
        self._path = store / "calibrations" / f"{name}.json"
        self._model = model
        self._version = rubric.version
        self._versions = _Versions(latest=_Version(rubric=self._version))
        with contextlib.suppress(OSError, ValueError):  # as for runs, what is damaged is a miss
            known = _Versions.model_validate_json(self._path.read_bytes())
            if known.latest.rubric == self._version:
                self._versions = known
            else:
                self._versions.earlier = known.latest

    def before_edit(self, label: Label) -> bool | None:
        """None if this judge never saw the answer under another version of the rubric."""
        earlier = self._versions.earlier
        if earlier and label.specimen.id in earlier.verdicts:
            return earlier.verdicts[label.specimen.id]
        judged = label.judged
        if judged and judged.model == self._model and judged.rubric != self._version:
            return judged.verdict == "pass"
        return None

    def save(self, verdicts: Mapping[str, bool]) -> None:
        """Adds today's verdicts, by specimen."""
        if verdicts:
            self._versions.latest.verdicts |= verdicts
            write_text(self._path, json.dumps(self._versions.model_dump()))
