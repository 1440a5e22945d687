"""The public grader interface."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import ConfigDict, Field

from ..parsing.validation import Form
from ..text import Json
from .evidence import Evidence

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:  # pydantic does not export it
    ModelMetaclass = type(Form)


@dataclass(frozen=True)
class Verdict:
    """What one grader makes of one run."""

    score: float
    """From 0 to 1. True and False will do."""
    explanation: str
    passes_at: float = 1
    votes: list[bool] | None = None
    reasons: list[str] | None = None
    """Each judge's own words."""
    evidence: str | None = None
    """What the judge was shown."""


class _AnyOptionName(ModelMetaclass):
    """Lets an option share its name with one of pydantic's methods, such as `json` or `copy`."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: Json, **kwargs: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
            return super().__new__(mcs, name, bases, namespace, **kwargs)


class Grader(Form, metaclass=_AnyOptionName):
    """A subclass declares `type` with its name as the default, its options, and `grade`.

    Options may have any name, so this class has no attribute but the keys that every grader takes.
    Validators get the case's folder as `info.context["folder"]`.
    """

    model_config = ConfigDict(protected_namespaces=())

    type: str
    name: Annotated[str, Field(min_length=1)]
    weight: Annotated[float, Field(gt=0)] = 1
    arm: Literal["with-only", "both"] | None = None
    description: str | None = Field(default=None, max_length=500)

    async def grade(self, run: Evidence) -> Verdict:
        """Raise NoEvidence to fail; any other exception is an error of the run."""
        raise NotImplementedError
