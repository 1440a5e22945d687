"""What the readers of files with many cases share: entries, their names and their cases."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...errors import FileError, FileErrors
from ...parsing.located_json import Items, read_located_json
from ...parsing.yamlfile import Map, SourceLine
from ...runs.task import Task
from ...skill_files import LIST_KEYS, PROMPT_KEYS, entries_of
from ...subject.plugin import Plugin
from ...text import compact, one_line
from ..case import BrokenCase, Case, Location, Origin
from ..filters import CaseFilter

REPLIES_FOLDER = "replies"
LONGEST_SLUG = 48

_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class CaseMaker:
    """Names each entry, applies the filter, and keeps an entry's mistakes to that entry."""

    def __init__(self, wanted: CaseFilter) -> None:
        self._wanted = wanted
        self._taken: set[tuple[Path, str]] = set()

    def make(
        self,
        location: Location,
        names: Sequence[str],
        tags: Sequence[str],
        build: Callable[[str], Case],
    ) -> Iterator[Case | BrokenCase]:
        """At most one case. The first of `names` becomes its own; a filter may use any."""
        name = self._unique(location.folder, names[0])
        if not self._wanted.selects(tags, name, *names):
            return
        try:
            yield build(name)
        except FileError as error:
            yield BrokenCase(name, location, tags, [error])
        except FileErrors as several:
            yield BrokenCase(name, location, tags, several.errors)

    def _unique(self, folder: Path, wanted: str) -> str:
        name = wanted
        number = 1
        while (folder, name.lower()) in self._taken:
            number += 1
            name = f"{wanted}-{number}"
        self._taken.add((folder, name.lower()))
        return name


def read_entries(path: Path) -> tuple[Map, Items]:
    """What stands at the top of a JSON file, and its entries. Raises FileError."""
    data = read_located_json(path)
    top = data if isinstance(data, Map) else Map(SourceLine(path, 1))
    entries = entries_of(data)
    if entries is None:
        keys = ", ".join(f"`{key}`" for key in LIST_KEYS[:3])
        raise top.place.error(f"this must be a list of cases, or hold one under {keys}")
    if not entries:
        raise top.place.error("the list of cases is empty; add one, or delete the file")
    return top, entries


def as_entry(value: Any, place: SourceLine) -> Map:
    """Raises FileError unless the value is an object."""
    if not isinstance(value, Map):
        shown = one_line(compact(value), 60)
        raise place.error(f'{shown} is not a case; write an object, such as {{"prompt": "..."}}')
    return value


def label_in(entry: Any, *keys: str) -> str:
    """The first of these keys that holds text or a number; empty if none does."""
    values = [entry.get(key) for key in keys] if isinstance(entry, dict) else []
    labels = (str(value).strip() for value in values if type(value) in (str, int, float))
    return next(filter(None, labels), "")


def tags_in(entry: Any, *keys: str) -> list[str]:
    """Each key may hold a list, or text with commas."""
    tags = []
    for key in keys:
        value = entry.get(key) if isinstance(entry, dict) else None
        listed = value.split(",") if isinstance(value, str) else value
        if isinstance(listed, list):
            tags += [tag.strip() for tag in listed if isinstance(tag, str) and tag.strip()]
    return list(dict.fromkeys(tags))


def prompt_in(entry: Map) -> str:
    """Raises FileError."""
    key = next((key for key in PROMPT_KEYS if entry.get(key) is not None), None)
    if not key:
        raise entry.place.error("this case has no `prompt` or `query`; add what the user says")
    prompt = entry[key]
    if not (isinstance(prompt, str) and prompt.strip()):
        raise entry.places[key].error(f"`{key}` must be what the user says, in quotes")
    return prompt.strip()


def switch_in(entry: Map, key: str) -> bool | None:
    """None if it is absent. Raises FileError unless it says yes or no."""
    if entry.get(key) is None:
        return None
    value = _YES_OR_NO.get(str(entry[key]).strip().lower())
    if value is None:
        raise entry.places[key].error(f"`{key}` must be true or false")
    return value


def slug(text: str) -> str:
    """The first words of a text, fit for `-k` and for a file's name."""
    plain = re.sub("['\u2019]", "", unicodedata.normalize("NFC", text).lower())
    words = "-".join(re.findall(r"[^\W_]+", plain))
    if len(words) > LONGEST_SLUG:
        words = words[: LONGEST_SLUG + 1].rpartition("-")[0] or words[:LONGEST_SLUG]
    return words or _digest(text)


def task_in(location: Location, name: str, prompt: str) -> Task:
    """A task that knows where it is defined, and where its replies are kept."""
    parts = name.split("/")
    if not all(re.fullmatch(r"\w[\w.-]*", part) and len(part.encode()) < 200 for part in parts):
        parts = [f"{slug(name)}-{_digest(name)}"]
    replies = location.folder / REPLIES_FOLDER / location.file.stem / f"{'/'.join(parts)}.yaml"
    return Task(name=name, prompt=prompt, folder=location.folder, replies_file=replies)


def origin_at(location: Location, format_name: str, place: SourceLine) -> Origin:
    """Of the entry that starts at `place`."""
    difference = f"{location.file}: it does not read this file"
    return Origin(location, format_name, lines={"": place}, differences=[difference])


def no_skill(place: SourceLine, names: Sequence[str], plugins: Sequence[Plugin]) -> FileError:
    """The error of a file whose skill cannot be told."""
    broken = next((plugin.problem for plugin in plugins if plugin.problem), None)
    if broken:
        return place.error(f"the plugin does not load: {broken}")
    warnings = [warning for plugin in plugins for warning in plugin.warnings]
    known = one_line(", ".join(skill.id for plugin in plugins for skill in plugin.skills), 300)
    problem = f"no skill named {names[0]} was found" if names else "this file names no skill"
    if not known:
        cure = "put the file in evals/ beside a SKILL.md, or pass --eval-plugin PATH"
    else:
        cure = f"move it to the skill's own evals/, or set `skill_name` to one of {known}"
    reason = f" ({warnings[0]})" if warnings and not known else ""
    return place.error(f"{problem}{reason}; {cure}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:8]
