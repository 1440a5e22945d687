"""Fills in the placeholders of a task's history with what one arm has today."""

from dataclasses import replace
from pathlib import Path

from ..files import MIB, inside, real
from ..runs.history_marks import PLUGIN, PLUGIN_FILE, SKILL_DIR, SKILL_TEXT, WORKSPACE
from ..subject.components import Skill, find_skill, words
from ..subject.plugin import fill
from ..text import Json, map_strings
from ..transcript import text_block
from .api.skills import Arguments
from .assignment import Assignment

_NOWHERE = "/not-installed"


def with_own_history(assignment: Assignment) -> Assignment:
    """The assignment, with a history that shows this arm's skills and no others."""
    if not assignment.task.history:
        return assignment
    history = _History(assignment).filled(assignment.task.history)
    return replace(assignment, task=replace(assignment.task, history=history))


class _History:
    """A call that loaded a skill or read a file which this arm lacks is taken out whole."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._calls: dict[str, Json] = {}
        self._left_out: set[str] = set()

    def filled(self, messages: list[Json]) -> list[Json]:
        every_block = [block for message in messages for block in message["content"]]
        self._calls = {block["id"]: block for block in every_block if block["type"] == "tool_use"}
        results = [block for block in every_block if block["type"] == "tool_result"]
        self._left_out = {each["tool_use_id"] for each in results if self._is_foreign(each)}
        turns: list[Json] = []
        for message in messages:
            content = [_with_past_id(each) for each in map(self._block, message["content"]) if each]
            if turns and turns[-1]["role"] == message["role"]:
                turns[-1]["content"] += content
            elif content or not turns:
                content = content or [text_block("(no message)")]
                turns.append({"role": message["role"], "content": content})
        return turns

    def _is_foreign(self, result: Json) -> bool:
        call = self._calls[result["tool_use_id"]]
        if result["content"] == PLUGIN_FILE:
            return not self._file(call)
        if call["name"] == "Skill":
            return not self._skill(str(call["input"].get("skill", "")))
        return False

    def _block(self, block: Json) -> Json | None:
        if block.get("id", block.get("tool_use_id")) in self._left_out:
            return None
        if block.get("content") == PLUGIN_FILE:
            path = self._file(self._calls[block["tool_use_id"]])
            assert path
            return block | {"content": _numbered(path.read_text("utf-8-sig", "replace"))}
        loaded = SKILL_TEXT.fullmatch(block.get("text", ""))
        if loaded:
            return self._skill_text(loaded["name"], loaded["arguments"] or "")
        filled: Json = map_strings(block, self._with_paths)
        return filled

    def _skill(self, name: str) -> Skill | None:
        """It may have been installed under another plugin's name, or under none."""
        skills = self._assignment.skills
        bare = name.removeprefix("/").rpartition(":")[2]
        alike = (skill for skill in skills if skill.id.rpartition(":")[2] == bare)
        return find_skill(skills, name) or next(alike, None)

    def _skill_text(self, name: str, given: str) -> Json | None:
        skill = self._skill(name)
        if not skill:
            return None
        arguments = Arguments(self._with_paths(given), words(skill.front, "arguments") or [])
        body = fill(arguments.fill(skill.body), self._assignment.skill_variables(skill))
        rest = f"\n\nARGUMENTS: {arguments.raw}" if given and not arguments.used else ""
        text = skill.heading + body + rest
        return text_block(text) if text.strip() else None

    def _file(self, call: Json) -> Path | None:
        """The file of this arm's plugins that a call of Read names, if there is one."""
        named = call["input"].get("file_path") if call["name"] == "Read" else None
        if not isinstance(named, str) or "\0" in named:
            return None
        path = real(self._with_paths(named))
        is_own = any(inside(path, real(plugin.root)) for plugin in self._assignment.plugins)
        is_hidden = any(inside(path, folder) for folder in self._assignment.workspace.hidden)
        if is_own and not is_hidden and path.is_file() and path.stat().st_size <= MIB:
            return None if b"\0" in path.read_bytes() else path
        return None

    def _with_paths(self, text: str) -> str:
        if "<<" not in text:
            return text
        plugins = self._assignment.plugins
        text = SKILL_DIR.sub(lambda found: self._folder_of(found["name"]), text)
        text = text.replace(PLUGIN, str(plugins[0].root) if plugins else _NOWHERE)
        return text.replace(WORKSPACE, str(self._assignment.workspace.folders.work))

    def _folder_of(self, name: str) -> str:
        skill = self._skill(name)
        return str(skill.path.parent) if skill else _NOWHERE


def _with_past_id(block: Json) -> Json:
    """Claude Code drops a call whose id it has met before, and a replayed one may repeat an id."""
    return block | {key: f"{block[key]}_past" for key in ("id", "tool_use_id") if key in block}


def _numbered(text: str) -> str:
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(text.split("\n"), 1))
