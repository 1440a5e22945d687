"""The file of labels beside a grader: reading it, and adding to it without disturbing the rest."""

import re
import sys
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import yaml
from pydantic import BeforeValidator

from ...errors import FileError
from ...files import MIB, inside, read_text, real, replacing, write_text
from ...parsing.validation import Form, validate
from ...parsing.yamlfile import Map, SourceLine, parse_mapping
from ...suite.label_paths import attachments_folder, labels_file
from ...text import Json
from .answer import Answer, content_digest

LARGEST = 200 * MIB

_HEADER = """\
# What you made of these answers. `plugineval calibrate` holds the judge to it.
# To add one by hand, give `label: pass` or `label: fail`, and the answer as `evidence`.
labels:
"""
_WORDS = dict.fromkeys(("pass", "passed", "true", "yes"), "pass")
_WORDS |= dict.fromkeys(("fail", "failed", "false", "no"), "fail")
_ENTRY_START = re.compile(r"(?m)^( *)-(?: |$)")


def _pass_or_fail(value: Any) -> str:
    word = _WORDS.get(str(value).strip().lower())
    if not word:
        raise ValueError("write pass or fail")
    return word


PassOrFail = Annotated[Literal["pass", "fail"], BeforeValidator(_pass_or_fail)]


class EarlierVerdict(Form):
    """What the judge made of an answer in the pass that it comes from."""

    verdict: PassOrFail
    model: str
    rubric: str
    """The version of the rubric."""


class Entry(Form):
    """One label as it is written."""

    label: PassOrFail
    note: str | None = None
    case: str | None = None
    grader: str | None = None
    check: str | None = None
    """A check's sentence, since its name may only be its position."""
    evidence: str
    steps: str = ""
    files: dict[str, str] = {}
    attachments: dict[str, str] = {}
    """By its name in the workspace, where a binary file is kept, relative to the labels."""
    judged: EarlierVerdict | None = None

    _synonyms: ClassVar = {"answer": "evidence"}


class _TopLevel(Form):
    """A file of labels, before its entries are checked."""

    labels: list[Any] = []


class Written(NamedTuple):
    """An entry, the answer that it holds, and its line."""

    entry: Entry
    answer: Answer
    place: SourceLine


def read_labels(path: Path) -> list[Written]:
    """Nothing, if there is no such file. Raises FileError or FileErrors."""
    if not path.exists():
        return []
    written = []
    for data in _entries(read_text(path, LARGEST), path):
        entry = validate(Entry, data)
        written.append(Written(entry, _answer(entry, data), data.place))
    return written


def add_label(source: Path, about: Json, answer: Answer, judged: EarlierVerdict | None) -> None:
    """Appends to the labels of the graders in `source`. `about` has the entry's first keys."""
    path = labels_file(source)
    texts = {name: each for name, each in answer.files.items() if isinstance(each, str)}
    attachments = {
        name: _attach(source, name, each)
        for name, each in answer.files.items()
        if isinstance(each, bytes)
    }
    optional = {"steps": answer.steps, "files": texts, "attachments": attachments}
    optional["judged"] = judged.model_dump() if judged else {}
    entry = {key: value for key, value in about.items() if value} | {"evidence": answer.evidence}
    entry |= {key: value for key, value in optional.items() if value}
    write_text(
        real(path), _with_entry(read_text(path, LARGEST) if path.exists() else "", entry, path)
    )


def _entries(text: str, path: Path) -> list[Map]:
    if re.match(r"(\s*#.*\n)*\s*- ", text):  # a bare list
        top = parse_mapping(f"labels:\n{text}", SourceLine(path, 0))
    else:
        top = parse_mapping(text, SourceLine(path, 1))
    entries = top["labels"] if validate(_TopLevel, top).labels else []
    if not all(isinstance(entry, Map) for entry in entries):
        raise top.places["labels"].error("each label must have `label` and `evidence` keys")
    return entries


def _answer(entry: Entry, data: Map) -> Answer:
    files: dict[str, str | bytes] = dict(entry.files)
    folder = real(data.place.path.parent)
    for name, kept in entry.attachments.items():
        path = real(folder / kept.replace("\0", ""))
        if not (inside(path, folder) and path.is_file()):
            raise data.places["attachments"].error(f"{kept} must be a file inside {folder}")
        files[name] = path.read_bytes()
    for name in files:
        if not is_in_workspace(name):
            raise data.place.error(f"write the file name `{name}` relative to the workspace")
    return Answer(entry.evidence, entry.steps, files)


def is_in_workspace(name: str) -> bool:
    """Whether a file of this name would lie inside the workspace."""
    path = PurePosixPath(name)
    return bool(path.parts) and not (path.is_absolute() or ".." in path.parts or "\0" in name)


def _attach(source: Path, name: str, content: bytes) -> str:
    # The ending is kept so that the file opens, unless discovery would take it for a suite's.
    suffix = PurePosixPath(name).suffix.lower()
    suffix = suffix if re.fullmatch(r"\.(?!json)\w{1,8}", suffix) else ""
    path = attachments_folder(source) / f"{content_digest(content)[:16]}{suffix}"
    with replacing(path) as file:
        file.write(content)
    return f"{path.parent.name}/{path.name}"


def _with_entry(text: str, entry: Json, path: Path) -> str:
    """Adds text at the end, so that the author's comments and layout stay."""
    count = len(_entries(text, path))
    if not count:
        comments = "".join(re.findall(r"(?m)^#.*\n", text))
        text = f"{comments}labels:\n" if comments else _HEADER
    first = _ENTRY_START.search(text)
    indent = first[1] if first else ""
    dumped = yaml.dump(
        [entry], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )
    added = re.sub(r"(?m)^(?=.)", indent, re.sub(r"(?m)^\.\.\.\n\Z", "", dumped))
    whole = text.removesuffix("\n") + "\n" + added
    try:
        if len(_entries(whole, path)) == count + 1:
            return whole
    except FileError:
        pass
    raise FileError(
        path, 1, "a label cannot be added; end the file with a list of `- label:` lines"
    )


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, wherever that keeps it exactly."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "|" if "\n" in text else None
        if re.search("[\x85\u2028\u2029]", text):  # YAML 1.1 takes these for line ends
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def analyze_scalar(self, scalar: str) -> Any:
        """PyYAML gives up on a block for a tab or a space at a line's end, which blocks do keep."""
        analysis = super().analyze_scalar(scalar)
        if not scalar[:1].isspace():
            tidy = re.sub(r"(?m)[ \t]+$|\t", "_", scalar)
            analysis.allow_block = super().analyze_scalar(tidy).allow_block
        return analysis


_Dumper.add_representer(str, _Dumper.represent_text)
