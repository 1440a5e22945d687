"""Writes new cases as people would type them, each whole or not at all."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from ..text import Json, scrub

INPUTS = "files"

Files = Mapping[str, str | bytes]
"""By relative path, each file's content."""


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block."""


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    has_odd_breaks = any(each in text for each in "\x85\u2028\u2029")
    style = "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, '"' if has_odd_breaks else style)


_Dumper.add_representer(str, _text)


def yaml_text(comment: str, data: Json) -> str:
    """A YAML file that opens with a comment."""
    heading = "".join(f"# {line}\n" for line in comment.splitlines())
    body = yaml.dump(scrub(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    return heading + body


def with_inputs(case: Json, comment: str, inputs: Files) -> dict[str, str | bytes]:
    """A case's files, with `context.files` naming these inputs of its workspace."""
    tops = sorted({f"{INPUTS}/{name.partition('/')[0]}" for name in inputs})
    context = case.get("context", {}) | ({"files": tops} if tops else {})
    data = {"schema_version": "1.1"} | case | {"context": context}
    text = yaml_text(comment, {key: value for key, value in data.items() if value})
    return {"case.yaml": text} | {f"{INPUTS}/{name}": each for name, each in inputs.items()}


def is_plain_path(name: str) -> bool:
    """Whether a path stays below the folder that it is joined to."""
    parts = name.split("/")
    return name.isprintable() and "\\" not in name and not {"", ".", "..", ".git"} & set(parts)


def write_new_folder(folder: Path, files: Files) -> None:
    """Raises OSError if the folder has appeared meanwhile and holds anything."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        staged = Path(scratch, "new")
        for name, content in files.items():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            data = content.encode("utf-8", "replace") if isinstance(content, str) else content
            (staged / name).write_bytes(data)
        staged.rename(folder)
