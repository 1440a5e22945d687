"""The keys of `case.yaml` and `prompt.md`, and how the two files combine."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ...errors import FileError
from ...parsing.markdown import read_markdown
from ...parsing.validation import Form, Texts, Tools, keys_of, near_miss, unknown
from ...parsing.yamlfile import Map, SourceLine, read_yaml
from .userform import UserForm


class Execution(Form):
    """How the agent is run. The keys from `follow_ups` on are this project's own."""

    prompt: str = ""
    model: str | None = None
    max_turns: Annotated[int, Field(ge=1, le=200)] = 10
    timeout_seconds: Annotated[int, Field(ge=1, le=3600)] = 300
    allowed_tools: Tools = Field(default_factory=list)
    disallowed_tools: Tools = Field(default_factory=list)
    append_system_prompt: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    artifact_publish: bool | None = None
    growthbook_overrides: dict[str, Any] | None = None
    follow_ups: list[str] = Field(default_factory=list)
    user: UserForm | None = None
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    judge_model: str | None = None
    agent: str | None = None
    user_config: dict[str, Any] = Field(default_factory=dict)
    instructions: str | None = None

    @field_validator("follow_ups", mode="before")
    @classmethod
    def _messages(cls, value: Any) -> Any:
        messages = [value] if isinstance(value, str) else value
        if isinstance(messages, list) and any(not str(each).strip() for each in messages):
            raise ValueError("a message is blank; write it or remove it")
        return messages


class Context(Form):
    """What the agent finds when it starts."""

    scaffold_script: str | None = None
    history_file: str | None = None
    add_dirs: Texts = Field(default_factory=list)
    files: Texts = Field(default_factory=list)


class CaseFile(Form):
    """A case's settings, from case.yaml and the frontmatter of prompt.md."""

    schema_version: str
    name: Annotated[str, Field(pattern=r"\S")]
    description: str | None = None
    expected_outcome: str | None = None
    tags: Texts = Field(default_factory=list)
    plugins: Texts = Field(default_factory=list)
    runs: Annotated[int, Field(ge=1, le=50)] = 3
    threshold: float | None = Field(default=None, ge=0, le=1)
    execution: Execution = Field(default_factory=Execution)
    context: Context = Field(default_factory=Context)
    graders: list[Any] = Field(default_factory=list)

    @field_validator("schema_version")
    @classmethod
    def _known_major(cls, version: str) -> str:
        if not re.match(r"\s*0*[01](?!\d)", version):
            raise ValueError(f'{version!r} is not a version that this release reads; write "1.1"')
        return version


SECTIONS = {"": keys_of(CaseFile), "execution": keys_of(Execution), "context": keys_of(Context)}
EXTENSIONS = ("threshold", *SECTIONS["execution"][SECTIONS["execution"].index("follow_ups") :])
_HOMES = {key: section for section, keys in SECTIONS.items() for key in keys}
_NOT_IN_PROMPT = {"prompt", "execution", "context", "graders", *SECTIONS["context"], *EXTENSIONS}


@dataclass
class ParsedCase:
    """Both files as one mapping in the shape of case.yaml, not yet validated."""

    data: Map
    has_yaml: bool
    errors: list[FileError]  # they count only if the case is selected
    warnings: list[str]


def parse_case(folder: Path, names: set[str]) -> ParsedCase:
    """Reads a case's two files. `names` are the entries of its folder."""
    data = read_yaml(folder / "case.yaml") if "case.yaml" in names else None
    if data:
        parsed = ParsedCase(data, True, [], [])
        parsed.data = _known_keys(data, "", parsed)
    else:
        place = SourceLine(folder / ("prompt.md" if "prompt.md" in names else "case.yaml"), 1)
        parsed = ParsedCase(Map(place), False, [], [])
        parsed.data.put("schema_version", "1.1", place)
        parsed.data.put("name", folder.name, place)
    if "prompt.md" in names:
        _add_prompt(parsed.data, folder / "prompt.md")
    return parsed


def _add_prompt(data: Map, path: Path) -> None:
    front, body = read_markdown(path)
    execution = data.get("execution")
    if not isinstance(execution, Map):
        if execution is not None:
            return  # validation names the mistake
        execution = Map(SourceLine(path, 1))
        data.put("execution", execution, execution.place)
    front = front or Map(SourceLine(path, 1))
    for key in front:
        if key in _NOT_IN_PROMPT:
            cure = (
                "write it below the frontmatter"
                if key == "prompt"
                else _move(key) + " of case.yaml"
            )
            raise front.places[key].error(f"`{key}` does not belong in prompt.md; {cure}")
        if key not in _HOMES:
            known = [each for each in _HOMES if each not in _NOT_IN_PROMPT]
            raise front.places[key].error(unknown("key", key, known))
        if front[key] is not None:
            (execution if _HOMES[key] else data).take(front, key)
    if body:
        execution.put("prompt", body, SourceLine(path, 1))


def _known_keys(data: Map, section: str, parsed: ParsedCase) -> Map:
    """`claude plugin eval` drops every unknown key. Here a likely slip is an error."""
    kept = Map(data.place)
    for key, place in data.places.items():
        if key in SECTIONS[section]:
            kept.take(data, key)
            if key in SECTIONS and isinstance(data[key], Map):
                kept.put(key, _known_keys(data[key], key, parsed), place)
        elif key in _HOMES:
            parsed.errors.append(place.error(f"`{key}` is in the wrong place; {_move(key)}"))
        else:
            _note_unknown(key, section, place, parsed)
    return kept


def _move(key: str) -> str:
    return f"move it under `{_HOMES[key]}:`" if _HOMES[key] else "move it to the top level"


def _note_unknown(key: str, section: str, place: SourceLine, parsed: ParsedCase) -> None:
    meant = near_miss(key, _HOMES)
    if not meant:
        parsed.warnings.append(str(place.error(f"the unknown key `{key}` is ignored")))
        return
    where = "" if _HOMES[meant] == section else f" If so, {_move(meant)}."
    parsed.errors.append(place.error(f"unknown key `{key}`; did you mean `{meant}`?{where}"))
