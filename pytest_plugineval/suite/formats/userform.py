"""The keys of `execution.user`."""

from typing import Annotated, Any

from pydantic import Field, field_validator, model_validator

from ...parsing.validation import Form, keys_of, unknown
from ...runs.user import DEFAULT_MAX_REPLIES, User
from ...text import as_text


class UserForm(Form):
    """A user whom a model plays, and who answers the agent's questions."""

    persona: str = ""
    facts: list[str] = Field(default_factory=list)
    max_replies: Annotated[int, Field(ge=1, le=50)] = DEFAULT_MAX_REPLIES
    model: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        keys = keys_of(cls)
        if not isinstance(data, dict | cls):
            raise ValueError(f"write a mapping with any of {', '.join(keys)}")
        for key in data if isinstance(data, dict) else ():
            if key not in keys:
                raise ValueError(unknown("key", str(key), keys))
        return data

    @field_validator("facts", mode="before")
    @classmethod
    def _statements(cls, value: Any) -> Any:
        """To YAML, `- Region: eu-west-1` is a mapping. It is a fact all the same."""
        facts = []
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                pairs = getattr(each, "typed", each).items()
                facts += [f"{key}: {as_text(told)}" for key, told in pairs]
            elif each is None or not str(each).strip():
                raise ValueError("a fact is blank; write it or remove it")
            else:
                facts.append(each)
        return facts

    def to_user(self) -> User:
        return User(self.persona.strip(), tuple(self.facts), self.max_replies, self.model)
