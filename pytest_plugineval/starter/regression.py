"""`init --from-transcript`: one turn of a saved conversation as a case."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import FileError, UsageError
from ..files import MIB, inside
from ..llm.credentials import secrets
from ..permissions.grants import GATED
from ..runs.history_marks import WORKSPACE
from ..subject.components import find_skill
from ..subject.plugin import Plugin
from ..suite.formats.entries import slug
from ..suite.formats.history import history_in
from ..suite.formats.old_skills import old_plugin_folders, replace_paths
from ..suite.formats.session_file import SessionFile, as_mapping, blocks_in, command_in, text_in
from ..suite.starter_text import ANSWERS, stand_in_rubric
from ..text import Json, one_line, plural, scrub
from .past_files import files_at
from .redaction import Redactor
from .trial import problems_of
from .writing import is_plain_path, with_inputs, write_new_folder

HISTORY_NAME = "history.jsonl"
ELSEWHERE = "elsewhere"

_LARGEST = 500 * MIB  # most of a real file is not conversation
_NOT_TYPED = ("isMeta", "isSynthetic", "isCompactSummary")
_NOT_A_REQUEST = re.compile(r"<(local-command-|bash-|task-notification)|\[Request interrupted")
_ADDED_BY_CLAUDE_CODE = re.compile(r"(?s)<(system-reminder|ide_\w+)>.*?</\1>")
_HOME = re.compile(r"/(home|Users)/[^/]+|/root(?=/|$)|[A-Za-z]:\\Users\\[^\\]+")
_COMMENT = "Made from a saved conversation. Read every file here before you commit it."


class _Turn(NamedTuple):
    """A request of the user's, and the lines from it up to the next."""

    prompt: str
    start: int
    entries: list[Json]


class RegressionCase:
    """The conversation up to one request, that request, and the files as they were then."""

    def __init__(self, path: Path, number: int | None, plugin: Plugin) -> None:
        """Raises FileError or UsageError."""
        self._plugin = plugin
        self._session = SessionFile(path, _LARGEST)
        self._whole = self._session.whole()
        turns = _turns(self._whole)
        if not turns:
            cure = "name a .jsonl file from ~/.claude/projects, not the text that /export writes"
            raise FileError(path, 1, f"this holds no request that was answered; {cure}")
        self._redactor = Redactor(secrets(os.environ))
        self._redactor.learn([blocks_in(entry) for entry in self._whole])
        if number is not None and not 1 <= number <= len(turns):
            listed = (f"\n  {n}: {self._brief(turn)}" for n, turn in enumerate(turns, 1))
            raise UsageError(f"{path} has no turn {number}; give --turn one of:{''.join(listed)}")
        self._number = number or len(turns)
        self._turn = turns[self._number - 1]
        self._heading = f"turn {self._number} of {len(turns)}: {self._brief(self._turn)}"
        self._notes = list(filter(None, [self._session.warning]))
        # Claude Code notes the shell's folder on each line. The first is the project's.
        self._project = next((str(e["cwd"]) for e in self._whole if e.get("cwd")), "")
        self._moved: dict[str, str] = {}  # files from outside the project, by their old paths

    def write(self, evals: Path, name: str | None, expected: str | None) -> list[str]:
        """Writes the case unless its folder exists, and returns what to tell the user."""
        inputs = self._inputs()
        prompt = self._cleaned(self._prompt(), ".")
        name = name or f"regression-{slug(prompt)}"
        folder = evals / name
        if os.path.lexists(folder):
            return [f"kept  {folder}", "To write another case, give it a name: init NAME ..."]
        history = self._history()
        rubric = f"PASS if this is true of the reply: {expected}" if expected else None
        case = {
            "name": name,
            "tags": ["regression"],
            "execution": {"prompt": prompt, **self._limits()},
            "context": {"history_file": HISTORY_NAME} if history else {},
            "graders": [
                {"name": "mended", "type": "llm", "criteria": rubric or stand_in_rubric(ANSWERS)}
            ],
        }
        kept = self._allowed(case, inputs)
        files = with_inputs(case, _COMMENT, kept) | ({HISTORY_NAME: history} if history else {})
        write_new_folder(folder, files)
        removed = plural(len(self._redactor.removed), "value")
        return [
            f"wrote {folder}",
            f"The prompt is {self._heading}",
            f"The workspace starts with {plural(len(kept), 'file')}.",
            *(f"Warning: {note}" for note in self._notes),
            *([] if expected else ["In case.yaml, write what the reply should have done."]),
            f"Removed {removed} that looked like credentials. Other secrets and private text may "
            "remain, so read the rest before committing it.",
        ]

    def _brief(self, turn: _Turn) -> str:
        return one_line(self._redactor.clean(turn.prompt), 70)

    def _prompt(self) -> str:
        """A slash command gets the name that the skill has in this plugin."""
        opening = self._turn.entries[0]
        if any(block.get("type") in ("image", "document") for block in blocks_in(opening)):
            self._notes.append("a prompt is text only, so what was pasted into it is left out")
        command = command_in(opening)
        if not command:
            return self._turn.prompt
        name, arguments = command
        skills = self._plugin.skills
        own = f"{self._plugin.name}:{name.rpartition(':')[2]}"
        skill = find_skill(skills, name, by_user=True) or find_skill(skills, own, by_user=True)
        if not skill:
            self._notes.append(f"the prompt calls /{name}, which this plugin does not have")
        return f"/{skill.id if skill else name} {arguments}".strip()

    def _limits(self) -> Json:
        """Room for what the turn did, and the tools that it used."""
        replies = [entry for entry in self._turn.entries if entry.get("type") == "assistant"]
        calls = [
            b.get("name") for e in replies for b in blocks_in(e) if b.get("type") == "tool_use"
        ]
        tools = ["Read", "Glob", "Grep", "Skill", *(tool for tool in GATED if tool in calls)]
        return {"allowed_tools": tools, "max_turns": min(200, 10 + 2 * len(calls))}

    def _history(self) -> str:
        messages = history_in(self._session, before=self._turn.entries[0])
        lines = []
        for number, message in enumerate(messages, 1):
            line = {
                "type": message["role"],
                "message": self._cleaned(message, WORKSPACE),
                "uuid": _uuid(number),
                "parentUuid": _uuid(number - 1) if number > 1 else None,
            }
            lines.append(json.dumps(line, ensure_ascii=False) + "\n")
        return "".join(lines)

    def _inputs(self) -> dict[str, str | bytes]:
        """By path in the workspace. Nothing is read from this machine, which has moved on."""
        inputs: dict[str, str | bytes] = {}
        found = files_at(self._whole[: self._turn.start], self._turn.entries)
        self._redactor.learn([content.data for content in found.values()])
        plugin_folders = old_plugin_folders(self._whole)
        for path, content in found.items():
            if replace_paths(path, plugin_folders) != path or self._is_the_plugins(path):
                continue
            name = self._place_of(path, inputs)
            if not name:
                self._notes.append(f"{path} is not seeded, since it looks private")
                continue
            if not content.is_whole:
                self._notes.append(f"only part of {name} was read; put the whole file in its place")
            inputs[name] = content.data
        return {name: self._cleaned(data, ".") for name, data in inputs.items()}

    def _is_the_plugins(self, path: str) -> bool:
        """The conversation may have been held in the plugin's own checkout."""
        plugin = self._plugin
        parts = [skill.own_folder or skill.path for skill in plugin.skills]
        if any(inside(Path(path), part) for part in parts if part != plugin.root):
            return True
        folders = [f"/skills/{each.own_folder.name}/" for each in plugin.skills if each.own_folder]
        if any(folder in path.replace("\\", "/") for folder in folders):
            return True
        own = {f"{skill.path.parent.name}/{skill.path.name}" for skill in plugin.skills}
        return "/".join(re.split(r"[/\\]", path)[-2:]) in own

    def _place_of(self, path: str, taken: dict[str, str | bytes]) -> str | None:
        """None for a file in a hidden folder outside the project, such as ~/.ssh."""
        project = self._project.replace("\\", "/").rstrip("/")
        plain = posixpath.normpath(posixpath.join(project, path.replace("\\", "/")))
        if re.match(r"[A-Za-z]:", path):
            plain = posixpath.normpath(path.replace("\\", "/"))
        is_within = bool(project) and plain.startswith(f"{project}/")
        name = plain.removeprefix(f"{project}/") if is_within else plain
        if is_plain_path(name) and not re.match(r"[A-Za-z]:", name):
            return name
        name = f"{ELSEWHERE}/{posixpath.basename(plain)}"
        if name in taken:
            name = f"{ELSEWHERE}/{len(taken)}/{posixpath.basename(plain)}"
        if "/." in plain or not is_plain_path(name):
            return None
        self._moved[path] = name
        return name

    def _allowed(self, case: Json, inputs: dict[str, str | bytes]) -> dict[str, str | bytes]:
        """Without the files that `context.files` refuses, such as graders that were read."""

        def loads(names: list[str]) -> bool:
            chosen = {name: inputs[name] for name in names}
            return not problems_of(with_inputs(case | {"context": {}}, "", chosen), self._plugin)

        if not inputs or loads(list(inputs)):
            return inputs
        kept = {name: data for name, data in inputs.items() if loads([name])}
        for name in inputs.keys() - kept.keys():
            self._notes.append(f"{name} is not seeded, since it looks like part of a suite")
        return kept

    def _cleaned(self, value: Any, workspace: str) -> Any:
        """Without credentials, and with `workspace` for the project's old folder."""
        if isinstance(value, list):
            return [self._cleaned(item, workspace) for item in value]
        if isinstance(value, dict):
            if as_mapping(value.get("source")).get("type") == "base64":
                return value
            return {key: self._cleaned(item, workspace) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        home = _HOME.match(self._project)
        paths = {home[0]: "~"} if home else {}
        paths |= {old: f"{workspace}/{new}" for old, new in self._moved.items()}
        if len(self._project) > 1:
            paths[self._project] = workspace
        return scrub(replace_paths(self._redactor.clean(value), paths))


def _turns(entries: list[Json]) -> list[_Turn]:
    """Those that the model answered, which leaves out commands such as /cost."""
    requests = dict(_requests(entries))
    starts = list(requests)
    turns = [
        _Turn(requests[start], start, entries[start:end])
        for start, end in zip(starts, [*starts[1:], len(entries)], strict=False)
    ]
    return [turn for turn in turns if any(e.get("type") == "assistant" for e in turn.entries)]


def _requests(entries: list[Json]) -> Iterator[tuple[int, str]]:
    """What the user typed, by its place among the lines."""
    for at, entry in enumerate(entries):
        is_result = any(block.get("type") == "tool_result" for block in blocks_in(entry))
        if entry.get("type") != "user" or is_result or any(map(entry.get, _NOT_TYPED)):
            continue
        command = command_in(entry)
        text = _ADDED_BY_CLAUDE_CODE.sub("", text_in(entry)).strip()
        if command:
            yield at, f"/{' '.join(command)}".strip()
        elif text and not _NOT_A_REQUEST.match(text):
            yield at, text


def _uuid(number: int) -> str:
    return f"00000000-0000-4000-8000-{number:012}"
