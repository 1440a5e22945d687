"""Takes one hook's handler out of the file that declares it."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from ...errors import FileError
from ...parsing.jsonfile import JsonFile
from ...parsing.partfile import parse_part
from ...subject.hooks import DeclaredHooks, Hook
from ...text import Json
from .sections import read_source


def source_without(hook: Hook) -> str | None:
    """The new text of the hook's file. None if it is declared elsewhere, as in a marketplace."""
    if hook.source.suffix == ".json":
        try:
            content = JsonFile.read(hook.source).value
        except FileError:
            return None
        return json.dumps(content, indent=2) + "\n" if _remove(hook, content) else None
    part = parse_part(hook.source, read_source(hook.source))
    front = json.loads(json.dumps(part.front))  # as plain data, with no alias shared
    if not _remove(hook, front):
        return None
    return f"---\n{yaml.safe_dump(front, sort_keys=False)}---\n{part.body}\n"


def _remove(hook: Hook, content: Json) -> bool:
    for groups in _groups_of(hook.event, content.get("hooks")):
        for group in groups:
            handlers = group.get("hooks") if isinstance(group, dict) else None
            for handler in handlers if isinstance(handlers, list) else []:
                declared = DeclaredHooks(hook.plugin, hook.source)
                declared.read_events({hook.event: [group | {"hooks": [handler]}]}, ())
                if declared.hooks == [hook]:
                    group["hooks"].remove(handler)
                    if not group["hooks"]:
                        groups.remove(group)
                    return True
    return False


def _groups_of(event: str, declared: Any) -> Iterator[list[Any]]:
    """A manifest may have a list of paths and maps of events."""
    for events in declared if isinstance(declared, list) else [declared]:
        if isinstance(events, dict) and isinstance(events.get(event), list):
            yield events[event]
