"""The lines of a conversation that Claude Code saved, and which of them belong together."""

import re
from pathlib import Path

from ...files import MIB, read_text
from ...jsontext import received_object
from ...text import Json, plural
from ...transcript import blocks, text_of

_COMMAND = re.compile(r"<command-name>/?([^<>\n]+)</command-name>")
_COMMAND_ARGUMENTS = re.compile(r"<command-args>(.*)</command-args>", re.DOTALL)


class SessionFile:
    """Each line names its parent, so a file holds a tree. Raises FileError."""

    def __init__(self, path: Path, limit: int = 50 * MIB) -> None:
        self.path = path
        self.entries: list[Json] = []
        self._unparsable: list[int] = []
        self._after_gap: set[int] = set()
        for number, line in enumerate(read_text(path, limit).split("\n"), 1):
            entry = received_object(line)
            if entry is None and line.strip():
                self._unparsable.append(number)
                self._after_gap.add(len(self.entries))
            elif entry and not entry.get("isSidechain"):
                self.entries.append(entry)
        self._by_uuid = {str(e["uuid"]): at for at, e in enumerate(self.entries) if e.get("uuid")}

    @property
    def warning(self) -> str | None:
        """Names the lines that were passed over."""
        if not self._unparsable:
            return None
        first, *others = self._unparsable
        also = f", nor {plural(len(others), 'later line')}" if others else ""
        problem = f"this line is not a JSON object{also}; the conversation is read without"
        return f"{self.path}:{first}: {problem}, so mend or remove each"

    def seen_by_model(self, before: Json | None = None) -> list[Json]:
        """The lines that lead to the last message, or to `before`, since the last compaction."""
        chain = self._chain(before, ("parentUuid",))
        return self._with_parallel_calls(self._with_preserved(chain))

    def whole(self) -> list[Json]:
        """The lines that lead to the last message, those that were compacted away included."""
        return self._with_parallel_calls(self._chain(None, ("parentUuid", "logicalParentUuid")))

    def _chain(self, before: Json | None, links: tuple[str, ...]) -> list[int]:
        if before is None:
            at = max((at for at, e in enumerate(self.entries) if is_message(e)), default=-1)
        else:
            at = self._parent(next(at for at, e in enumerate(self.entries) if e is before), links)
        chain: dict[int, None] = {}
        while at >= 0 and at not in chain:
            chain[at] = None
            at = self._parent(at, links)
        return list(reversed(chain))

    def _parent(self, at: int, links: tuple[str, ...]) -> int:
        """The line above stands in where none is named, or where the named one is damaged."""
        entry = self.entries[at]
        if not (entry.get("uuid") and "parentUuid" in entry):
            return at - 1
        named = next((str(entry[link]) for link in links if entry.get(link)), None)
        if named and named not in self._by_uuid and any(gap <= at for gap in self._after_gap):
            return at - 1
        return self._by_uuid.get(named or "", -1)

    def _with_preserved(self, chain: list[int]) -> list[int]:
        """A compaction keeps the last few messages, which it names, after its summary."""
        boundary = as_mapping(self.entries[chain[0]].get("compactMetadata")) if chain else {}
        preserved = as_mapping(boundary.get("preservedMessages"))
        anchor = self._by_uuid.get(str(preserved.get("anchorUuid")))
        if anchor not in chain or not isinstance(preserved.get("uuids"), list):
            return chain
        kept = [
            self._by_uuid[each] for each in map(str, preserved["uuids"]) if each in self._by_uuid
        ]
        after = chain.index(anchor) + 1
        return list(dict.fromkeys([*chain[:after], *kept, *chain[after:]]))

    def _with_parallel_calls(self, chain: list[int]) -> list[Json]:
        """Calls that were made together branch the tree, and only one branch leads on."""
        on_chain = set(chain)
        replies = {_reply_id(self.entries[at]) for at in chain} - {None}
        answered = {each for at in chain for each in _ids(self.entries[at], "tool_use_id")}
        calls = {each for at in chain for each in _ids(self.entries[at], "id")}
        following: dict[int, list[Json]] = {}
        latest = -1
        for at, entry in enumerate(self.entries):
            if at in on_chain:
                latest = at
                continue
            results = _ids(entry, "tool_use_id") & (calls - answered)
            is_companion = str(entry.get("sourceToolUseID")) in calls
            if results or is_companion or _reply_id(entry) in replies:
                following.setdefault(latest, []).append(entry)
                calls |= _ids(entry, "id")
                answered |= results
        return [each for at in chain for each in (self.entries[at], *following.get(at, []))]


def is_message(entry: Json) -> bool:
    """Whether a line is the user's or the assistant's."""
    content = as_mapping(entry.get("message")).get("content")
    return entry.get("type") in ("user", "assistant") and isinstance(content, str | list)


def blocks_in(entry: Json) -> list[Json]:
    """A message's content; none for a line of another kind."""
    return blocks(entry["message"]["content"]) if is_message(entry) else []


def text_in(entry: Json) -> str:
    """A message's text blocks, joined."""
    return text_of([block for block in blocks_in(entry) if isinstance(block.get("text"), str)])


def command_in(entry: Json) -> tuple[str, str] | None:
    """The name and arguments of the slash command that a user's line stands for."""
    text = text_in(entry).strip() if entry.get("type") == "user" else ""
    name = _COMMAND.search(text) if text.startswith("<command-") else None
    if not name:
        return None
    arguments = _COMMAND_ARGUMENTS.search(text)
    return name[1].strip(), arguments[1].strip() if arguments else ""


def as_mapping(value: object) -> Json:
    """The value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def _ids(entry: Json, key: str) -> set[str]:
    return {str(block[key]) for block in blocks_in(entry) if key in block}


def _reply_id(entry: Json) -> str | None:
    """Each block of one reply has a line of its own. Only calls can lie off the chain."""
    reply = entry["message"].get("id") if _ids(entry, "id") else None
    return str(reply) if reply else None
