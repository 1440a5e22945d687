"""`replies.yaml`: a model's replies, recorded from a live run or written by an author."""

import hashlib
import itertools
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, model_validator

from ..errors import FileError, FileErrors, SetupError
from ..files import MIB
from ..parsing.validation import Form, validate
from ..parsing.yamlfile import Map, parse_number, read_yaml
from ..text import Json, compact, map_strings
from ..transcript import text_block, text_of

REPLIES_NAME = "replies.yaml"
FORMAT_VERSION = 2
MAIN = "main"

_RUN_KEY = re.compile(r"(with|without)(-[1-9]\d*)?")


class SavedCall(Form):
    """A tool call in a saved reply."""

    tool: str
    input: dict[str, Any] = Field(default_factory=dict)


class Reply(Form):
    """One saved reply, and who is to get it."""

    speaker: str = Field(default=MAIN, alias="for")
    text: str = ""
    calls: list[SavedCall] = Field(default_factory=list)
    stop_reason: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_call(cls, data: Any) -> Any:
        if isinstance(data, dict) and "tool" in data and "calls" not in data:
            call = {key: data[key] for key in ("tool", "input") if key in data}
            return {k: v for k, v in data.items() if k not in call} | {"calls": [call]}
        return data


class Placeholders:
    """Swaps this run's paths for names such as `<<workspace>>`, and back."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        pairs = [(f"<<{name}>>", str(path)) for name, path in paths.items()]
        self._pairs = sorted(pairs, key=lambda pair: -len(pair[1]))

    def hide(self, value: Any) -> Any:
        for name, path in self._pairs:
            value = map_strings(value, lambda text, n=name, p=path: text.replace(p, n))
        return value

    def fill(self, value: Any) -> Any:
        for name, path in self._pairs:
            value = map_strings(value, lambda text, n=name, p=path: text.replace(n, p))
        return value


class Replies:
    """A case's whole file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        data = read_yaml(path, 100 * MIB)
        self._data = data
        if data.get("version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
            raise data.places["version"].error("a later release wrote this; upgrade to read it")
        self.runs: dict[str, list[Reply]] = {}
        for key in data.without("version", "recorded"):
            if not _RUN_KEY.fullmatch(key) or not isinstance(data[key], list):
                problem = f"`{key}` is not a list under `with`, `without` or a run such as `with-2`"
                raise data.places[key].error(problem)
            self.runs[key] = [self._reply(key, index) for index in range(len(data[key]))]

    def _reply(self, key: str, index: int) -> Reply:
        item = self._data[key][index]
        if not isinstance(item, Map):
            item = Map(self._data.places[key])
            item.put("text", self._data.typed[key][index], item.place)
        return validate(Reply, item)

    @property
    def is_recording(self) -> bool:
        """Whether it began as a recording, edited or not."""
        return "recorded" in self._data

    @property
    def is_untouched_recording(self) -> bool:
        stamp = self._data.typed.get("recorded")
        return isinstance(stamp, dict) and stamp.get("digest") == _digest(self.runs)

    def of_run(self, arm: str, run: int) -> list[Reply]:
        """The run's own list, else the arm's, else the arm's numbered lists in rotation."""
        numbered = [key for key in self.runs if key.startswith(f"{arm}-")]
        for key in (f"{arm}-{run}", arm):
            if key in self.runs:
                return self.runs[key]
        if not numbered:
            raise SetupError(f"{self.path} has no replies for the {arm}-arm; add a `{arm}:` list")
        return self.runs[numbered[(run - 1) % len(numbered)]]


class Playback:
    """One run's replies, handed out in order to each speaker."""

    def __init__(self, replies: Replies, arm: str, run: int, paths: Placeholders) -> None:
        self.path = replies.path
        self.is_recording = replies.is_recording
        self.own_replies = replies.of_run(arm, run)
        self._replies = replies
        self._paths = paths
        self._played = 0
        self._queues: dict[str, deque[Reply]] = defaultdict(deque)
        for reply in self.own_replies:
            self._queues[reply.speaker].append(reply)

    def next(self, speaker: str, model: str) -> Json:
        """The speaker's next reply, as a Messages API message."""
        if not self._queues[speaker]:
            whose = "" if speaker == MAIN else f" marked `for: {speaker}`"
            cure = "add one, or record again with --eval-record"
            raise SetupError(f"{self.path} ran out of replies{whose}; {cure}")
        reply = self._queues[speaker].popleft()
        self._played += 1
        content = [text_block(reply.text)] if reply.text else []
        content += [
            {
                "type": "tool_use",
                "id": f"toolu_{self._played}_{i}",
                "name": c.tool,
                "input": c.input,
            }
            for i, c in enumerate(reply.calls)
        ]
        return {
            "id": f"msg_{self._played}",
            "role": "assistant",
            "model": model,
            "content": self._paths.fill(content),
            "stop_reason": reply.stop_reason or ("tool_use" if reply.calls else "end_turn"),
            "usage": {},
        }

    def is_next(self, speaker: str, instead_of: str) -> bool:
        """Whether, of these two speakers, the first has the earlier reply waiting."""
        waiting = {
            id(self._queues[each][0]) for each in (speaker, instead_of) if self._queues[each]
        }
        first = next((reply for reply in self.own_replies if id(reply) in waiting), None)
        return first is not None and first.speaker == speaker

    @property
    def all_replies(self) -> Iterator[Reply]:
        """This run's, and then every run's."""
        return itertools.chain(self.own_replies, *self._replies.runs.values())

    def text_of(self, reply: Reply) -> str:
        """A saved reply's text, with this run's paths."""
        return str(self._paths.fill(reply.text))


def to_reply(message: Json, speaker: str, paths: Placeholders) -> Reply:
    """A live reply as it is saved."""
    content = paths.hide(message["content"])
    calls = [{"tool": b["name"], "input": b["input"]} for b in content if b["type"] == "tool_use"]
    stop = None if message["stop_reason"] in ("end_turn", "tool_use") else message["stop_reason"]
    fields = {"for": speaker, "text": text_of(content), "calls": calls, "stop_reason": stop}
    return Reply.model_validate(fields)


def is_written(path: Path) -> bool:
    """Whether a person's work is in this file: anything but a recording as it was saved."""
    try:
        return path.exists() and not Replies(path).is_untouched_recording
    except (FileError, FileErrors):
        return True


def recording_text(runs: Mapping[str, list[Reply]], model: str, when: str) -> str:
    """The text of a `replies.yaml`, with a digest by which an edit is noticed."""
    stamp = {"model": model, "at": when, "digest": _digest(runs)}
    data = {"version": FORMAT_VERSION, "recorded": stamp} | _plain(runs)
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return f"# Recorded by --eval-record. Once edited, this file is never overwritten.\n{text}"


def _plain(runs: Mapping[str, list[Reply]]) -> Json:
    return {key: [r.model_dump(exclude_defaults=True) for r in runs[key]] for key in sorted(runs)}


def _digest(runs: Mapping[str, list[Reply]]) -> str:
    return hashlib.sha256(compact(_plain(runs)).encode()).hexdigest()[:16]


class _Dumper(yaml.SafeDumper):
    """Writes text so that our YAML 1.2 reader gets the same back."""

    def represent_str(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        # YAML 1.1 would fold these line breaks, and leave 1e3 bare for 1.2 to read as a number.
        if re.search("[\x85\u2028\u2029]", text) or parse_number(text) is not None:
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_str)
