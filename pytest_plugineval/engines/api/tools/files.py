"""Write and Edit, and the handling of files that other tools share."""

from pathlib import Path

from ....errors import ToolError
from ....files import MIB, real
from .base import BuiltInCall, Refused, ToolContext, ToolResult, deny_if, refuse_if

LARGEST_FILE = 100 * MIB


def contents(path: Path) -> bytes:
    """A file's bytes. Raises ToolError if it is missing or too large."""
    if not path.is_file():
        raise ToolError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > LARGEST_FILE:
        raise ToolError(f"{path} is over {LARGEST_FILE // MIB} MB.")
    return path.read_bytes()


def writable(context: ToolContext, given: str) -> Path:
    """The resolved path, if the run may write a file there."""
    path = real(context.directory.resolve(given))
    deny_if(context.workspace.access.write_refusal(path))
    if path.exists() and not path.is_file():
        raise ToolError(f"{path} is not a file.")
    return path


def save(path: Path, text: str) -> None:
    """Writes a file, with any bytes that were not UTF-8 as they were."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", "surrogateescape"))


class Write(BuiltInCall):
    """Writes a whole file, making its folders and replacing what was there."""

    file_path: str
    content: str

    async def run(self, context: ToolContext) -> ToolResult:
        path = writable(context, self.file_path)
        kind = "update" if path.exists() else "create"
        save(path, self.content)
        response = {"type": kind, "filePath": str(path), "content": self.content}
        return ToolResult(f"Wrote {path}", response)


class Edit(BuiltInCall):
    """Replaces exact text in a file. old_string must occur once, unless replace_all is set. Leave
    out the line numbers that Read adds."""

    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False

    async def run(self, context: ToolContext) -> ToolResult:
        path = writable(context, self.file_path)
        old = self.old_string
        new = self.new_string
        refuse_if("old_string and new_string are the same." if old == new else None)
        if old and not path.exists():
            raise Refused(f"{path} does not exist.")
        text = contents(path).decode("utf-8", "surrogateescape") if path.exists() else ""
        if not old:
            refuse_if(f"{path} has content; give the text to replace." if text.strip() else None)
            save(path, new)
        else:
            if "\r\n" in text and (old not in text or "\n" not in old or old.startswith("\n")):
                old, new = (t.replace("\r\n", "\n").replace("\n", "\r\n") for t in (old, new))
            count = text.count(old)
            refuse_if(None if count else f"old_string is not in {path}.")
            if count > 1 and not self.replace_all:
                raise Refused(f"old_string occurs {count} times. Add context, or set replace_all.")
            save(path, text.replace(old, new))
        strings = {"oldString": self.old_string, "newString": self.new_string}
        return ToolResult(f"Edited {path}", {"filePath": str(path)} | strings)
