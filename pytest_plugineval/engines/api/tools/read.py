"""Read."""

from pathlib import Path

from pydantic import Field

from ....errors import ToolError
from ....files import real
from ....media import PDF, MediaError, image_block, media_type, pdf_block
from ....transcript import text_block
from ..tokens import MOST_RESULT_TOKENS, estimate
from .base import BuiltInCall, ToolContext, ToolResult, deny_if
from .files import contents

LARGEST_READ = 256 * 1024
PAGE_SHARE = 0.85  # of the cap, which leaves room for the lines' numbers
MOST_CHOSEN_PAGES = 20
MOST_TOKENS_ON_REQUEST = 150_000  # with allow_large; it fits every model's window

_QUICK_BYTES = 16 * 1024
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class Read(BuiltInCall):
    """Reads a text file, with numbered lines, or shows an image or a PDF. One call gives at most
    25,000 tokens of text, so read a long file in parts, with offset and limit."""

    file_path: str
    offset: int | None = Field(default=None, ge=0, description="The first line, from 1")
    limit: int | None = Field(default=None, ge=0, description="How many lines")
    pages: str | None = Field(default=None, description="Up to 20 pages of a PDF, as 3 or 1-5")
    allow_large: bool = Field(default=False, description="Lifts the cap, if you need it all")

    async def run(self, context: ToolContext) -> ToolResult:
        path = real(context.directory.resolve(self.file_path))
        deny_if(context.workspace.access.read_refusal(path))
        if not path.is_file() or path.stat().st_size <= _QUICK_BYTES:
            data = contents(path)
            if not media_type(data):
                return self._shown(path, data)
        return await context.compute(lambda: self._shown(path, contents(path)))

    def _shown(self, path: Path, data: bytes) -> ToolResult:
        media = media_type(data)
        is_binary = b"\0" in data[:8192]
        try:
            if media == PDF:
                return self._pdf(path, data)
            if media or (is_binary and path.suffix.lower() in _IMAGE_SUFFIXES):
                response = {"type": "image", "file": {"filePath": str(path)}}
                return ToolResult([image_block(data)], response)
        except MediaError as error:
            cure = " Choose fewer with `pages`." if error.is_too_long else ""
            raise ToolError(f"{path} {error}.{cure}") from None
        if is_binary:
            raise ToolError(f"{path} is a binary file.")
        if path.suffix.lower() in (*_IMAGE_SUFFIXES, ".pdf"):
            raise ToolError(f"{path} is not a valid {path.suffix[1:].upper()} file.")
        return self._text(path, data)

    def _pdf(self, path: Path, data: bytes) -> ToolResult:
        pages = (self.pages or "").strip()
        block = pdf_block(data, pages, MOST_CHOSEN_PAGES) if pages else pdf_block(data)
        status = f"PDF file read: {path}" + (f", pages {pages}" if pages else "")
        response = {"type": "pdf", "file": {"filePath": str(path)}}
        return ToolResult([text_block(status), block], response)

    def _text(self, path: Path, data: bytes) -> ToolResult:
        lines = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").split("\n")
        first = self.offset or 1
        window = lines[first - 1 :][: self.limit or None]
        text = "\n".join(window)
        tokens = estimate(text)
        cap = MOST_TOKENS_ON_REQUEST if self.allow_large else MOST_RESULT_TOKENS
        note = ""
        if not (self.limit or self.offset or self.allow_large) and len(data) > LARGEST_READ:
            raise ToolError(f"{path} is over 256 KB. Give an offset and a limit, or search it.")
        if tokens > cap:
            page = _first_page(text, cap * PAGE_SHARE / tokens)
            count = page.count("\n") + 1
            if self.limit and len(window) > 1:
                raise ToolError(
                    f"Those lines are about {tokens:,} tokens, and the cap is {cap:,}. "
                    f"Set limit to {count} or less, or search the file."
                )
            text = page
            last = first + count - 1
            note = f"That is only the start of {path}: up to line {last} of {len(lines)}"
            note += "." if page.split("\n")[-1] == lines[last - 1] else ", which is cut short."
            note += f" Go on with offset {last + 1}, or search the file."
            window = page.split("\n")
        if not data:
            shown = "The file is empty."
        elif not window:
            shown = f"The file has only {len(lines)} lines."
        else:
            shown = "\n".join(f"{number}\t{line}" for number, line in enumerate(window, first))
        response = {"type": "text", "file": {"filePath": str(path), "content": text}}
        return ToolResult(shown, response, note=note)


def _first_page(text: str, share: float) -> str:
    """About that share of a text, in whole lines unless the first is too long."""
    page = text[: int(len(text) * share)]
    return page.rpartition("\n")[0] or page
