"""Images and PDFs as content blocks that the API accepts: checked, relabelled and shrunk.

Decoding takes time, so call these functions off the event loop.
"""

import base64
import io
import logging
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .files import MIB, image_type
from .text import Json, one_line, plural

if TYPE_CHECKING:
    from PIL.Image import Image
    from pypdf import PdfReader

PDF = "application/pdf"

LONGEST_SIDE = 2000  # pixels; the API's limit once a request holds over 20 images
LARGEST_IMAGE = 5 * MIB * 3 // 4  # the API's 5 MB apply to the base64 text
LARGEST_PDF = 18 * MIB  # in base64, it leaves 6 of a request's 32 MB for the rest
MOST_PAGES = 100  # in one request, images included

_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_JPEG_QUALITIES = (85, 60, 30)
_PNG_END = b"IEND\xaeB`\x82"
_PAGE_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:([-\u2013])\s*([0-9]{0,9})\s*)?")
_DECODING = threading.BoundedSemaphore(2)  # a large image takes hundreds of megabytes


class MediaError(Exception):
    """An image or a PDF cannot be shown. The message reads on from the file's name."""

    def __init__(self, problem: str, *, is_too_long: bool = False) -> None:
        super().__init__(problem)
        self.is_too_long = is_too_long  # fewer of its pages could be shown


def media_type(data: bytes) -> str | None:
    """The type of an image or a PDF, going by content alone."""
    return PDF if data[:1024].lstrip().startswith(b"%PDF-") else image_type(data)


def image_block(data: bytes) -> Json:
    """The image unchanged if the API takes it so, or else made to fit. Raises MediaError."""
    from PIL import Image

    kind = image_type(data)
    try:
        with _DECODING, Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
            image.load()
            fits = max(image.size) <= LONGEST_SIDE and len(data) <= LARGEST_IMAGE
            is_whole = kind != "image/png" or data.endswith(_PNG_END)
            if kind and fits and is_whole:
                return _block("image", kind, data)
            return _shrunk(image, is_photo=kind == "image/jpeg")
    except MemoryError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise MediaError("has too many pixels to be shown") from None
    except Exception:  # the decoders raise many kinds
        raise MediaError("is a damaged image, or of a kind that cannot be shown") from None


def _shrunk(image: "Image", *, is_photo: bool) -> Json:
    from PIL import Image, ImageOps

    picture = ImageOps.exif_transpose(image)
    if picture.mode == "I;16":  # a plain conversion would turn all but the darkest grey white
        picture = picture.point(lambda value: value / 256)
    picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    if not is_photo:
        data = _encoded(picture, "PNG")
        if len(data) <= LARGEST_IMAGE:
            return _block("image", "image/png", data)
    opaque = Image.new("RGB", picture.size, "white")
    opaque.paste(picture, mask=picture if picture.mode == "RGBA" else None)
    for quality in _JPEG_QUALITIES:
        data = _encoded(opaque, "JPEG", quality=quality)
        if len(data) <= LARGEST_IMAGE:
            break
    return _block("image", "image/jpeg", data)


def _encoded(picture: "Image", kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def pdf_block(data: bytes, pages: str | None = None, most_pages: int = MOST_PAGES) -> Json:
    """The whole PDF, or the `pages` of it, such as `3`, `1-5` or `2,7-`. Raises MediaError."""
    try:
        reader = _open_pdf(data)
        total = len(reader.pages)
        if not total:
            raise MediaError("has no pages")
        chosen = _chosen_pages(pages, total) if pages else range(total)
        if len(chosen) > most_pages:
            problem = f"has {total} pages, of which at most {most_pages} fit at once"
            raise MediaError(problem, is_too_long=True)
        if len(chosen) < total or reader.is_encrypted or not data.startswith(b"%PDF-"):
            data = _pdf_of(reader, chosen)
    except (MediaError, MemoryError):
        raise
    except Exception as error:  # the parser raises many kinds
        raise MediaError(f"is not a valid PDF ({one_line(str(error), 100)})") from None
    if len(data) > LARGEST_PDF:
        problem = f"is over the {LARGEST_PDF // MIB} MB of PDF that fit at once"
        raise MediaError(problem, is_too_long=True)
    return _block("document", PDF, data)


def _open_pdf(data: bytes) -> "PdfReader":
    from pypdf import PdfReader
    from pypdf.errors import DependencyError

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it logs each flaw that it gets over
    if b"%%EOF" not in data:
        raise MediaError("is not a valid PDF (its end is missing)")
    try:
        reader = PdfReader(io.BytesIO(data))
        # Many PDFs are encrypted only to forbid printing, and open with an empty password.
        is_locked = reader.is_encrypted and not reader.decrypt("")
    except DependencyError:
        is_locked = True
    if is_locked:
        raise MediaError("is a PDF that is protected by a password")
    return reader


def _chosen_pages(pages: str, total: int) -> list[int]:
    """Counted from 0. A range may reach past the last page, but not start there."""
    chosen: set[int] = set()
    for part in pages.split(","):
        found = _PAGE_RANGE.fullmatch(part)
        if not found:
            raise MediaError(f"has no pages `{one_line(pages, 40)}`; write them as 3 or 1-5")
        first = int(found[1])
        last = int(found[3] or total) if found[2] else first
        if not 1 <= first <= min(last, total):
            raise MediaError(f"has {plural(total, 'page')}, and `{part.strip()}` is none of them")
        chosen.update(range(first - 1, min(last, total)))
    return sorted(chosen)


def _pdf_of(reader: "PdfReader", pages: Sequence[int]) -> bytes:
    from pypdf import PdfWriter

    writer = PdfWriter()
    for number in pages:
        writer.add_page(reader.pages[number])
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def _block(kind: str, media: str, data: bytes) -> Json:
    source = {"type": "base64", "media_type": media, "data": base64.b64encode(data).decode()}
    return {"type": kind, "source": source}


def block_of_base64(text: object) -> Json:
    """For an image or a PDF that another program has encoded and labelled. Raises MediaError."""
    try:
        data = base64.b64decode(re.sub(r"^data:[^,]*,", "", str(text)) + "==")
    except ValueError:
        raise MediaError("is not valid base64") from None
    return pdf_block(data) if media_type(data) == PDF else image_block(data)


def is_media(block: Json) -> bool:
    """Whether a content block holds the bytes of an image or a PDF."""
    source = block.get("source")
    has_bytes = isinstance(source, dict) and source.get("type") == "base64"
    return has_bytes and block.get("type") in ("image", "document")


def page_count(block: Json) -> int:
    """Of a block made here. An image counts as one page."""
    if block["type"] == "image":
        return 1
    return len(_open_pdf(base64.b64decode(block["source"]["data"])).pages)
