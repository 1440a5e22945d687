"""A plugin's manifest, and the slips in it for which Claude Code refuses the whole plugin."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import FileError
from ..parsing.jsonfile import JsonFile, Keys, Slip
from ..text import Json, compact
from . import shapes
from .hooks import may_hold_guard
from .shapes import label, slips_in, wrong

_DEPENDENCY = re.compile(r"([A-Za-z0-9][\w.-]*)(@[A-Za-z0-9][\w.-]*)?(@\^[^@]*)?", re.ASCII)
# Claude Code passes over a mistake in these.
_DESCRIPTIVE = ("description", "displayName", "author", "homepage", "repository", "license")
_NEVER_SEARCHED = (*_DESCRIPTIVE, "keywords", "metadata")

_Check = Callable[[Any, Keys], Iterator[Slip]]


@dataclass(frozen=True)
class Manifest:
    """A plugin.json, or the entry of a marketplace that stands in for one."""

    file: JsonFile
    keys: Keys = ()
    """Where in the file it stands."""

    @property
    def fields(self) -> Json:
        value: Any = self.file.value
        for key in self.keys:
            value = value[key]
        return value if isinstance(value, dict) else {}

    def error(self, keys: Keys, problem: str) -> FileError:
        return self.file.error((*self.keys, *keys), problem)

    def entries(self, key: str) -> list[tuple[Keys, Any]]:
        """The values of a field that takes one or a list."""
        return _entries(self.fields[key], (key,)) if key in self.fields else []

    @property
    def dependencies(self) -> dict[str, Keys]:
        """The names of the plugins that must be loaded with it, each with its place."""
        named = ((_dependency_name(value), keys) for keys, value in self.entries("dependencies"))
        return {name: keys for name, keys in named if name}

    def slips(self) -> Iterator[Slip]:
        """All but those within its inline hooks."""
        if "name" not in self.fields:
            yield Slip((), 'the manifest needs a `name`, as in {"name": "my-plugin"}')
        for key, value in self.fields.items():
            if key in _CHECKS:
                yield from _CHECKS[key](value, (key,))
            is_searched = key == "settings" or key not in (*_CHECKS, *_NEVER_SEARCHED)
            if is_searched and may_hold_guard({key: value}, 4):
                yield Slip((key,), f"`{key}` holds hooks; move them to `hooks`, under their event")


def _entries(value: Any, keys: Keys) -> list[tuple[Keys, Any]]:
    if isinstance(value, list):
        return [((*keys, index), each) for index, each in enumerate(value)]
    return [(keys, value)]


def _name(value: Any, keys: Keys) -> Iterator[Slip]:
    name = value if isinstance(value, str) else ""
    is_visible = all(unicodedata.category(letter) not in ("Cc", "Cf") for letter in name)
    if not (is_visible and re.fullmatch(r"[^\s@:/\\]+", name)):
        yield wrong(keys, value, 'write a name without spaces, @, : or slashes, as in "my-plugin"')


def _of_type(kind: type, cure: str, value: Any, keys: Keys) -> Iterator[Slip]:
    if not isinstance(value, kind):
        yield wrong(keys, value, cure)


def _enabled(value: Any, keys: Keys) -> Iterator[Slip]:
    if value is False:
        yield Slip(keys, "`defaultEnabled` is false, so it stays switched off; remove that to test")
    else:
        yield from _of_type(bool, "write true or false", value, keys)


def _paths(
    value: Any, keys: Keys, *, suffix: str = "", inline: _Check | None = None
) -> Iterator[Slip]:
    """A path or a list of them. With `inline`, an object may stand for a file."""
    for at, entry in _entries(value, keys):
        if inline and isinstance(entry, dict):
            yield from inline(entry, at)
        elif not isinstance(entry, str):
            yield wrong(at, entry, f'write a path such as "./name{suffix}", or a list of paths')
        elif not entry.endswith(suffix):
            yield wrong(at, entry, f'name each {suffix} file, as in ["./folder/name{suffix}"]')
        elif entry.startswith(("/", "~", "$", "../")):
            yield wrong(at, entry, "write a path inside the plugin that starts with ./")
        elif not entry.startswith("./"):
            mended = "./" if entry == "." else f"./{entry}"
            yield wrong(at, entry, f"a path must start with ./ so write {compact(mended)}")


def _each_value(check: _Check, value: Any, keys: Keys) -> Iterator[Slip]:
    yield from _of_type(dict, "write an object", value, keys)
    for name, each in value.items() if isinstance(value, dict) else ():
        yield from check(each, (*keys, name))


def _each_item(check: _Check, value: Any, keys: Keys) -> Iterator[Slip]:
    yield from _of_type(list, "write a list", value, keys)
    for at, each in _entries(value, keys) if isinstance(value, list) else ():
        yield from check(each, at)


def _skills(value: Any, keys: Keys) -> Iterator[Slip]:
    for at, entry in _entries(value, keys):
        if isinstance(entry, list):
            yield wrong(at, entry, "write a path")
        elif entry != ".":
            yield from _paths(entry, at)


def _commands(value: Any, keys: Keys) -> Iterator[Slip]:
    if isinstance(value, dict):
        return _each_value(partial(slips_in, shapes.InlineCommand), value, keys)
    return _paths(value, keys)


def _servers(value: Any, keys: Keys) -> Iterator[Slip]:
    for at, entry in _entries(value, keys):
        is_bundle = isinstance(entry, str) and entry.endswith((".mcpb", ".dxt"))
        if is_bundle and not entry.startswith(("http://", "https://")):
            yield from _paths(entry, at)
        elif isinstance(entry, dict) and "mcpServers" in entry:
            yield Slip(at, f"{label(at)} holds a second `mcpServers`; list the servers directly")
        elif not is_bundle:
            inline = partial(_each_value, shapes.server_slips)
            yield from _paths(entry, at, suffix=".json", inline=inline)


def _option(value: Any, keys: Keys) -> Iterator[Slip]:
    if not re.fullmatch(r"[A-Za-z_]\w*", str(keys[-1]), re.ASCII):
        yield Slip(keys, f"{label(keys)} is no name; use letters, digits and _, and no digit first")
    yield from slips_in(shapes.Option, value, keys)


def _dependency_name(value: Any) -> str | None:
    written = value.get("name") if isinstance(value, dict) else value
    found = _DEPENDENCY.fullmatch(written) if isinstance(written, str) else None
    return found[1] if found else None


def _dependency(value: Any, keys: Keys) -> Iterator[Slip]:
    if not _dependency_name(value):
        yield wrong(keys, value, 'write "name", or {"name": "name", "version": "^1.0"}')


def _monitors(value: Any, keys: Keys) -> Iterator[Slip]:
    if isinstance(value, str):
        return _paths(value, keys, suffix=".json")
    return _each_item(partial(slips_in, shapes.Monitor), value, keys)


def _experimental(value: Any, keys: Keys) -> Iterator[Slip]:
    for key, each in value.items() if isinstance(value, dict) else ():
        at = (*keys, key)
        if key in ("themes", "monitors"):
            yield from _CHECKS[key](each, at)
        elif key == "evals" and not all(isinstance(path, str) for _, path in _entries(each, at)):
            yield wrong(at, each, "write a folder's path")
        elif may_hold_guard({key: each}):
            yield Slip(at, f"{label(at)} holds hooks; move them to `hooks`, under their event")


_CHECKS: dict[str, _Check] = {
    "name": _name,
    "version": partial(_of_type, str, 'write it as text, as in "1.0.0"'),
    "defaultEnabled": _enabled,
    "dependencies": partial(_each_item, _dependency),
    "settings": partial(_of_type, dict, "write an object"),
    "userConfig": partial(_each_value, _option),
    "channels": partial(_each_item, partial(slips_in, shapes.Channel)),
    "skills": _skills,
    "commands": _commands,
    "agents": partial(_paths, suffix=".md"),
    "hooks": partial(_paths, suffix=".json", inline=lambda *_: iter(())),
    "mcpServers": _servers,
    "lspServers": partial(
        _paths,
        suffix=".json",
        inline=partial(_each_value, partial(slips_in, shapes.LanguageServer)),
    ),
    "outputStyles": _paths,
    "workflows": _paths,
    "themes": _paths,
    "monitors": _monitors,
    "experimental": _experimental,
}
