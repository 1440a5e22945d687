"""Takes the skills of the day out of a saved conversation, and leaves marks in their place.

Otherwise every arm would follow the old text: a fix would never reach the model, and the arm with
no plugin would have the skill. `engines/history.py` fills the marks in for each arm.
"""

import re
from collections.abc import Iterator, Mapping

from ...runs.history_marks import PLUGIN, PLUGIN_FILE, SKILL_TEXT, skill_dir_mark, skill_text_mark
from ...text import Json, compact, map_strings
from ...transcript import blocks, text_block
from .session_file import as_mapping, blocks_in, command_in, is_message, text_in

_HEADING = re.compile(r"\s*Base directory for this skill: ([^\n]+)")
_SKILL_FILE = re.compile(r"(.*[/\\]skills[/\\][^/\\]+)[/\\]SKILL\.md")
_PLUGIN_ROOT = re.compile(r"(.+)[/\\]skills[/\\][^/\\]+")
_SKILL_REMINDER = re.compile(
    r"<system-reminder>\s*The following skills (are available|were invoked).*?</system-reminder>",
    re.DOTALL,
)
_IN_PLUGIN = re.compile(f"<<skill-dir:|{PLUGIN}")
_NAMES_PLUGIN = re.compile(rf"{_IN_PLUGIN.pattern}|SKILL\.md")
_PRINTS_FILES = re.compile(r"(^|[\s;|&(])(cat|head|tail|sed|awk|grep|rg|less|more|nl|bat)\s")


def without_old_skills(entries: list[Json], whole: list[Json]) -> list[Json]:
    """The messages among `entries`, each with only its type and content.

    `whole` is all of the conversation, which may say more of where the skills lay.
    """
    marked: list[Json] = list(_Marker().messages(entries))
    return _without_plugin_files(with_paths_replaced(marked, old_plugin_folders(whole)))


def old_plugin_folders(entries: list[Json]) -> dict[str, str]:
    """By its path then, the mark for each skill's folder and for its plugin's."""
    projects = {str(entry["cwd"]) for entry in entries if entry.get("cwd")}
    marks = {}
    for folder in dict.fromkeys(_skill_folders(entries, projects)):
        root = _PLUGIN_ROOT.fullmatch(folder)
        if not _holds_any(folder, projects):
            marks[folder] = skill_dir_mark(_last_name(folder))
        if root and not _holds_any(root[1], projects) and _last_name(root[1]) != ".claude":
            marks[root[1]] = PLUGIN
    return {folder: mark for folder, mark in marks.items() if len(folder) > 1}


def with_paths_replaced(messages: list[Json], new: Mapping[str, str]) -> list[Json]:
    """Whole paths only, the longest first."""
    replaced: list[Json] = map_strings(messages, lambda text: replace_paths(text, new))
    return replaced


def replace_paths(text: str, new: Mapping[str, str]) -> str:
    """With each of these paths, and the start of each path below one, as its new text."""
    present = sorted((old for old in new if old in text), key=len, reverse=True)
    if not present:
        return text
    paths = "|".join(map(re.escape, present))
    return re.sub(rf"(?<![\w.-])({paths})(?![\w-]|\.\w)", lambda found: new[found[0]], text)


def _skill_folders(entries: list[Json], projects: set[str]) -> Iterator[str]:
    """A skill in the project that was only read may be the work at hand, and keeps its path."""
    for entry in entries:
        texts = [str(skill.get("content")) for skill in _restored_skills(entry)]
        for block in blocks_in(entry):
            texts += _texts_of(block) if entry["type"] == "user" else []
            read = _SKILL_FILE.fullmatch(str(as_mapping(block.get("input")).get("file_path")))
            if read and _is_installed(read[1], projects):
                yield read[1]
        yield from (found[1].strip() for found in map(_HEADING.match, texts) if found)


def _is_installed(folder: str, projects: set[str]) -> bool:
    return ".claude" in folder or not any(_holds_any(project, {folder}) for project in projects)


def _texts_of(block: Json) -> list[str]:
    """Its own text, or that of the result that it is."""
    content = block.get("content")
    inner = blocks(content) if isinstance(content, str | list) else [block]
    return [each["text"] for each in inner if isinstance(each.get("text"), str)]


def _restored_skills(entry: Json) -> list[Json]:
    """After a compaction, Claude Code gives the model the skills that it had loaded."""
    attachment = as_mapping(entry.get("attachment"))
    skills = attachment.get("skills") if attachment.get("type") == "invoked_skills" else None
    return list(map(as_mapping, skills)) if isinstance(skills, list) else []


def _holds_any(folder: str, paths: set[str]) -> bool:
    return any(path == folder or path.startswith((f"{folder}/", f"{folder}\\")) for path in paths)


def _last_name(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


class _Marker:
    """A skill's text is a user's message that follows a call of Skill, or a slash command."""

    def __init__(self) -> None:
        self._marks_by_call: dict[str, str] = {}
        self._launched: list[str] = []  # the marks of skills whose text is still to come
        self._commanded: str | None = None

    def messages(self, entries: list[Json]) -> Iterator[Json]:
        for entry in entries:
            for skill in _restored_skills(entry):
                yield _message("user", [text_block(skill_text_mark(str(skill.get("name"))))])
            if not is_message(entry):
                continue
            if entry["type"] == "assistant":
                self._note_calls(entry)
                yield _message("assistant", blocks_in(entry))
            else:
                yield _message("user", self._from_user(entry))

    def _note_calls(self, entry: Json) -> None:
        self._launched.clear()
        self._commanded = None
        for block in blocks_in(entry):
            if block.get("name") == "Skill":
                given = as_mapping(block.get("input"))
                name = str(given.get("skill") or given.get("command") or "unknown")
                mark = skill_text_mark(name, str(given.get("args") or ""))
                self._marks_by_call[str(block.get("id"))] = mark

    def _from_user(self, entry: Json) -> list[Json]:
        commanded = self._commanded
        command = command_in(entry)
        self._commanded = skill_text_mark(*command) if command else None
        if entry.get("isMeta") and not command and not SKILL_TEXT.fullmatch(text_in(entry)):
            mark = self._marks_by_call.get(str(entry.get("sourceToolUseID"))) or commanded
            if mark and not text_in(entry).startswith("<local-command-"):
                self._launched = [each for each in self._launched if each != mark]
                return [text_block(mark)]
        is_injected = bool(entry.get("isMeta") or entry.get("isSynthetic"))
        content = []
        for block in blocks_in(entry):
            if block.get("type") == "tool_result":
                content += self._result(block)
                is_injected = True
            elif isinstance(block.get("text"), str):
                content.append(text_block(self._text(block["text"], commanded, is_injected)))
            else:
                content.append(block)
        return content

    def _result(self, block: Json) -> list[Json]:
        mark = self._marks_by_call.get(str(block.get("tool_use_id")))
        if not mark or block.get("is_error"):
            return [block]
        texts = _texts_of(block)
        is_launch = len(texts) == 1 and re.fullmatch(r"Launching skill: \S+\s*", texts[0])
        if is_launch:
            self._launched.append(mark)
        elif not any("(forked execution)" in text for text in texts):  # a fork gives its answer
            return [block | {"content": "Launching skill."}, text_block(mark)]
        return [block]

    def _text(self, text: str, commanded: str | None, is_injected: bool) -> str:
        heading = _HEADING.match(text)
        if self._launched and (heading or is_injected):
            mark = self._launched.pop(0)
            return text if SKILL_TEXT.fullmatch(text) else mark
        if heading:
            return commanded or skill_text_mark(_last_name(heading[1].strip()))
        return _SKILL_REMINDER.sub("", text)


def _message(role: str, content: list[Json]) -> Json:
    return {"type": role, "message": {"role": role, "content": content}}


def _without_plugin_files(messages: list[Json]) -> list[Json]:
    every_block = [block for message in messages for block in blocks_in(message)]
    readers = {str(block.get("id")) for block in every_block if _reads_plugin(block)}
    for block in every_block:
        if block.get("type") == "tool_result" and str(block.get("tool_use_id")) in readers:
            block["content"] = PLUGIN_FILE
            block.pop("is_error", None)
        elif block.get("type") == "tool_result" and isinstance(block.get("content"), str):
            block["content"] = _SKILL_REMINDER.sub("", block["content"])
    return messages


def _reads_plugin(block: Json) -> bool:
    """What a skill's script printed is the plugin's work, like the replies, and so it stays."""
    given = as_mapping(block.get("input"))
    if block.get("name") in ("Write", "Edit", "MultiEdit"):  # their input quotes the file
        return bool(_IN_PLUGIN.match(str(given.get("file_path"))))
    if block.get("name") == "Bash":
        command = str(given.get("command"))
        return any(
            _PRINTS_FILES.search(part) and _NAMES_PLUGIN.search(part)
            for part in re.split(r"\||;|&&", command)
        )
    return block.get("name") in ("Read", "Grep") and bool(_NAMES_PLUGIN.search(compact(given)))
