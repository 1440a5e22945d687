"""Images and PDFs are checked, relabelled and shrunk before the API sees them."""

import base64
import io
import random

import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter

from pytest_plugineval.media import (
    LARGEST_IMAGE,
    MediaError,
    block_of_base64,
    image_block,
    pdf_block,
)

pytestmark = pytest.mark.quick


def picture(size=(40, 30), kind="PNG", mode="RGB", colour=0):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, kind)
    return file.getvalue()


def pdf(pages, password=None):
    """Page n is 100 + n points wide."""
    writer = PdfWriter()
    for number in range(1, pages + 1):
        writer.add_blank_page(100 + number, 100)
    if password is not None:
        writer.encrypt(password, "owner")
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()


def data_of(block):
    return base64.b64decode(block["source"]["data"])


def pages_of(block):
    return [page.mediabox.width - 100 for page in PdfReader(io.BytesIO(data_of(block))).pages]


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP"])
def test_an_image_that_fits_is_sent_as_it_is(kind):
    block = image_block(picture(kind=kind))
    assert data_of(block) == picture(kind=kind)
    assert block["source"]["media_type"] == f"image/{kind.lower()}"


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", "1"), ("PNG", "P"), ("PNG", "LA"), ("PNG", "I;16"), ("JPEG", "CMYK"), ("GIF", "P")],
)
def test_a_tall_image_is_shrunk_in_proportion(kind, mode):
    block = image_block(picture((90, 9000), kind, mode))
    shrunk = Image.open(io.BytesIO(data_of(block)))
    assert shrunk.size == (20, 2000)
    assert block["source"]["media_type"] == Image.MIME[shrunk.format]


def test_a_heavy_image_is_compressed():
    file = io.BytesIO()
    noise = random.Random(1).randbytes(1200 * 1200 * 3)
    Image.frombytes("RGB", (1200, 1200), noise).save(file, "PNG", compress_level=0)
    assert len(file.getvalue()) > LARGEST_IMAGE
    assert len(data_of(image_block(file.getvalue()))) <= LARGEST_IMAGE


@pytest.mark.parametrize("data", [picture(kind="BMP"), picture() + b"trailing bytes" * 9])
def test_an_image_that_the_api_would_not_read_is_encoded_again(data):
    assert data_of(image_block(data)).endswith(b"IEND\xaeB`\x82")


def test_damage_to_a_file_raises_nothing_but_a_media_error():
    chance = random.Random(7)
    outcomes = set()
    for whole in [pdf(2), *(picture(kind=kind) for kind in ("PNG", "JPEG", "GIF", "WEBP"))] * 20:
        at = chance.randrange(8, len(whole))
        damaged = whole[:at] + chance.choice([b"", chance.randbytes(4) + whole[at + 4 :]])
        try:
            outcomes.add(block_of_base64(base64.b64encode(damaged).decode())["type"])
        except MediaError:
            outcomes.add("refused")
    assert outcomes == {"image", "document", "refused"}


@pytest.mark.parametrize(
    ("pages", "expected"),
    [(None, [1, 2, 3, 4]), ("3", [3]), (" 2 - 3", [2, 3]), ("1,3-", [1, 3, 4]), ("4-9", [4])],
)
def test_pages_are_chosen(pages, expected):
    assert pages_of(pdf_block(pdf(4), pages)) == expected


@pytest.mark.parametrize(
    ("data", "pages", "problem"),
    [
        (pdf(4), "5", "has 4 pages"),
        (pdf(4), "0", "has 4 pages"),
        (pdf(4), "3-2", "has 4 pages"),
        (pdf(4), "first", "write them as"),
        (pdf(101), None, "at most 100"),
        (pdf(0), None, "no pages"),
        (pdf(2)[:-40], None, "not a valid PDF"),
        (b"%PDF-1.4\nnonsense\n%%EOF", None, "not a valid PDF"),
        (pdf(2, "secret"), None, "password"),
    ],
    ids=range(9),
)
def test_a_pdf_that_cannot_be_shown_says_why(data, pages, problem):
    with pytest.raises(MediaError, match=problem):
        pdf_block(data, pages)


def test_a_pdf_that_opens_without_a_password_is_decrypted():
    block = pdf_block(pdf(2, ""))
    assert b"/Encrypt" not in data_of(block)
    assert pages_of(block) == [1, 2]
