"""Read, Write and Edit."""

import asyncio
import base64
from pathlib import Path

from pydantic import Field

from ....errors import ToolError
from ....files import MIB, image_type, real
from ....text import Json
from .base import BuiltInCall, Refused, ToolContext, ToolResult, refuse_if

LARGEST_READ = 256 * 1024
LARGEST_FILE = 100 * MIB
LARGEST_ATTACHMENT = 5 * MIB * 3 // 4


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
    refuse_if(context.workspace.access.write_refusal(path))
    if path.exists() and not path.is_file():
        raise ToolError(f"{path} is not a file.")
    return path


def save(path: Path, text: str) -> None:
    """Writes a file, with any bytes that were not UTF-8 as they were."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("utf-8", "surrogateescape"))


class Read(BuiltInCall):
    """Reads a text file, with numbered lines, or shows an image or a PDF. A file over 256 KB must
    be read in parts, with offset and limit."""

    file_path: str
    offset: int | None = Field(default=None, ge=0, description="The first line, from 1")
    limit: int | None = Field(default=None, ge=0, description="How many lines")
    pages: str | None = Field(default=None, description="The pages of a PDF that matter, as 1-5")

    async def run(self, context: ToolContext) -> ToolResult:
        path = real(context.directory.resolve(self.file_path))
        refuse_if(context.workspace.access.read_refusal(path))
        is_large = path.is_file() and path.stat().st_size > LARGEST_READ
        return await asyncio.to_thread(self._read, path) if is_large else self._read(path)

    def _read(self, path: Path) -> ToolResult:
        data = contents(path)
        media = image_type(data) or (data.startswith(b"%PDF-") and "application/pdf")
        if media:
            return _attachment(path, data, str(media))
        if b"\0" in data[:8192]:
            raise ToolError(f"{path} is a binary file.")
        lines = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
        first = self.offset or 1
        window = lines[first - 1 :][: self.limit or None]
        text = "\n".join(window)
        if (len(text) if self.limit or self.offset else len(data)) > LARGEST_READ:
            raise ToolError(
                f"That is too much of {path} at once. Give an offset and a smaller limit."
            )
        if not data:
            shown = "The file is empty."
        elif not window:
            shown = f"The file has only {len(lines)} lines."
        else:
            shown = "\n".join(f"{number}\t{line}" for number, line in enumerate(window, first))
        return ToolResult(shown, {"type": "text", "file": {"filePath": str(path), "content": text}})


def _attachment(path: Path, data: bytes, media: str) -> ToolResult:
    if len(data) > LARGEST_ATTACHMENT:
        raise ToolError(f"{path} is too large to show.")
    kind = "image" if media.startswith("image/") else "document"
    source: Json = {"type": "base64", "media_type": media, "data": base64.b64encode(data).decode()}
    return ToolResult(
        [{"type": kind, "source": source}], {"type": kind, "file": {"filePath": str(path)}}
    )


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
