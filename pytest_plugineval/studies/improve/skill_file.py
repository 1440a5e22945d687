"""A skill's file with another description or body, and the patch that leads there."""

import difflib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...files import inside, read_text, real
from ...parsing.partfile import PartFile, parse_part
from ...subject.components import description_in

_BOM = "\ufeff"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Safe without quotes in any YAML parser, since no number, date or boolean has this form.
_PLAIN = re.compile(r"[A-Za-z]+ [\w .,;()/'+-]*[\w.)]")


@dataclass(frozen=True)
class SkillText:
    """A file as it is saved. An edit leaves every line that it does not touch as it was."""

    path: Path
    saved: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises FileError."""
        read_text(path)  # which words what is wrong with a file
        return cls(path, path.read_bytes().decode())

    @property
    def part(self) -> PartFile:
        return parse_part(self.path, self.saved.removeprefix(_BOM))

    @property
    def description(self) -> str:
        return description_in(self.part.front)

    @property
    def body(self) -> str:
        return self.part.body

    def with_description(self, description: str) -> "SkillText":
        is_plain = _PLAIN.fullmatch(description)
        value = description if is_plain else json.dumps(description, ensure_ascii=False)
        lines = self._lines()
        front = self.part.front
        if "description" in front.places:
            start = front.places["description"].line - 1
            indent = lines[start][: -len(lines[start].lstrip())]
            lines[start : _end_of_value(lines, start, indent)] = [f"{indent}description: {value}\n"]
        elif lines and lines[0].rstrip() == "---":
            lines.insert(1, f"description: {value}\n")
        else:
            lines[:0] = ["---\n", f"description: {value}\n", "---\n"]
        return self._saved_as("".join(lines))

    def with_body(self, body: str) -> "SkillText":
        text = "".join(self._lines())
        start = len(text.rstrip()) - len(self.body)
        return self._saved_as(text[:start] + body + text[start + len(self.body) :])

    def patch_to(self, other: "SkillText", folder: Path) -> str:
        """A unified diff that applies in `folder`, with `git apply` or `patch -p1`."""
        name = real(self.path).relative_to(folder).as_posix()
        ending = "\t" if " " in name else ""  # or `patch` ends the name at its first space
        old = _LINE.findall(self.saved)
        new = _LINE.findall(other.saved)
        lines = difflib.unified_diff(old, new, f"a/{name}{ending}", f"b/{name}{ending}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    def patch_folder(self, root: Path) -> Path:
        """The plugin's root, unless a link leads to the file from there."""
        target = real(self.path)
        return root if inside(target, root) else target.parent

    def _lines(self) -> list[str]:
        return _LINE.findall(self.saved.removeprefix(_BOM).replace("\r\n", "\n"))

    def _saved_as(self, text: str) -> "SkillText":
        """With this file's byte-order mark and line ends."""
        saved = _LINE.findall(self.saved.removeprefix(_BOM))
        line_end = "\r\n" if saved and saved[0].endswith("\r\n") else "\n"
        new = _LINE.findall(text)
        lines = []
        matcher = difflib.SequenceMatcher(None, self._lines(), new, autojunk=False)
        for kind, old_start, old_end, start, end in matcher.get_opcodes():
            changed = [line.replace("\n", line_end) for line in new[start:end]]
            lines += saved[old_start:old_end] if kind == "equal" else changed
        mark = _BOM if self.saved.startswith(_BOM) else ""
        return SkillText(self.path, mark + "".join(lines))


def _end_of_value(lines: list[str], start: int, indent: str) -> int:
    """The index of the line after a value, which goes on in the lines that are indented further."""
    end = start + 1
    for index in range(start + 1, len(lines)):
        if not lines[index].strip():
            continue
        if not lines[index].startswith((f"{indent} ", f"{indent}\t")):
            break
        end = index + 1
    return end
