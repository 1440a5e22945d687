"""Validates what users type, reading a value with one possible meaning as that meaning."""

import difflib
import re
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from ..errors import FileError, FileErrors
from ..settings import split_tools
from ..text import one_line
from .yamlfile import Map, parse_number

F = TypeVar("F", bound=BaseModel)

_NUMERIC = (int, float, int | None, float | None)
_TEXTUAL = (str, str | None, list[str], list[str] | None, dict[str, str])


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _tools(value: Any) -> Any:
    return split_tools(value) if isinstance(value, str) else value


Texts = Annotated[list[str], BeforeValidator(_listed)]
Tools = Annotated[list[str], BeforeValidator(_tools)]


class Form(BaseModel):
    """The keys that a user may write in one place. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=False,
        serialize_by_alias=True,
    )

    _synonyms: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        lenient = (info.context or {}).get("lenient")
        if isinstance(data, Map) and lenient is not None:
            lenient += [(key, data.places[key]) for key in data if _is_lenient(cls, data, key)]
        annotations = _annotations(cls)
        meant = {}
        for key, value in data.items():
            known = cls._synonyms.get(key, key)
            if known != key and known in data:
                raise ValueError(f"`{key}` and `{known}` are the same setting; keep one")
            if value is None:
                continue
            meant[known] = value
            if annotations.get(known) in _TEXTUAL and isinstance(data, Map):
                meant[known] = data.typed[key]
            elif annotations.get(known) in _NUMERIC and isinstance(value, str | bool):
                # As text, `true` is refused; pydantic would take it for 1.
                parsed = parse_number(str(value).strip())
                meant[known] = str(value) if parsed is None else parsed
        return meant


def keys_of(form: type[BaseModel]) -> list[str]:
    """A form's keys, as users write them."""
    return list(_annotations(form))


@cache
def _annotations(form: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in form.model_fields.items()}


def _is_lenient(form: type[Form], data: Map, key: str) -> bool:
    """Whether `claude plugin eval`, which converts nothing, would refuse this value."""
    value = data[key]
    annotation = _annotations(form).get(key)
    if value is None or annotation is None:
        return True
    if isinstance(value, str):
        return annotation in (*_NUMERIC, bool, bool | None, list[str])
    return annotation in _TEXTUAL and bool(value != data.typed[key])


def near_miss(key: str, known: Iterable[str]) -> str | None:
    """The known word that `key` is most likely a slip for, if any."""
    plain = {re.sub(r"[\s_-]", "", each.lower()): each for each in known}
    close = difflib.get_close_matches(re.sub(r"[\s_-]", "", key.lower()), plain, 1, 0.8)
    return plain[close[0]] if close else None


def unknown(what: str, key: str, known: Iterable[str]) -> str:
    """The message for a word that is not among the known ones, with its cure."""
    known = list(known)
    meant = near_miss(key, known)
    cure = f"did you mean `{meant}`?" if meant else f"use one of {', '.join(known)}"
    return f"unknown {what} `{one_line(key, 60)}`; {cure}"


def validate(form: type[F], data: Map, **context: Any) -> F:
    """Raises FileErrors, with the line of each mistake."""
    try:
        return form.model_validate(data, context=context)
    except ValidationError as error:
        raise FileErrors([_located(each, form, data) for each in error.errors()]) from None


def _located(error: ErrorDetails, form: type[BaseModel], data: Map) -> FileError:
    place = data.place
    value: Any = data
    for step in error["loc"]:
        if isinstance(value, Map) and isinstance(step, str) and step in value:
            place = value.places[step]
            value = value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
            place = value.place if isinstance(value, Map) else place
    key = ".".join(step for step in error["loc"] if str(step).isidentifier())  # type: ignore[misc]
    if error["type"] == "missing":
        return place.error(f"`{key}` is missing; add it")
    if error["type"] == "extra_forbidden":
        if len(error["loc"]) > 1:
            return place.error(f"unknown key `{error['loc'][-1]}`; remove it or mend its spelling")
        return place.error(unknown("key", str(error["loc"][0]), keys_of(form)))
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
        return place.error(f"`{key}`: {problem}" if key else problem)
    wanted = re.sub(r"^\w+ should ", "it should ", error["msg"]).split(" or instance of")[0]
    if error["type"] == "string_type":
        wanted = "it should be text, so put it in quotes"
    return place.error(f"`{key}` cannot be {one_line(repr(error['input']), 60)}: {wanted}")
