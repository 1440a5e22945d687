"""Keeps the images and PDFs of a conversation within what one request may hold."""

import re
from collections.abc import Sequence

from ...errors import BadRequest
from ...media import MOST_PAGES, is_media, page_count
from ...text import Json
from .messages import every_block, without

MOST_BYTES = 26_000_000  # of a request's 32 MB; a full window of text takes 4
# Removing anything costs the prompt cache, so room is made for more than the next one.
KEPT_SHARE = 0.75

_ABOUT_MEDIA = re.compile(r"\b(image|pdf|document|media)", re.IGNORECASE)
_NO_ROOM = "a request holds only so many; read it again if you need it"


def attached(messages: Sequence[Json]) -> list[Json]:
    """The images and PDFs, oldest first."""
    return list(filter(is_media, every_block(messages)))


class Attachments:
    """One conversation's limits. Each method returns the messages to send from now on."""

    def __init__(self) -> None:
        self._most_bytes = MOST_BYTES
        self._pages: dict[int, int] = {}  # by a hash of the data

    def fitted(self, messages: list[Json]) -> list[Json]:
        """Without the oldest, if there are too many."""
        found = attached(messages)
        shares = [self._shares(block) for block in found]
        pages = sum(share for share, _ in shares)
        size = sum(share for _, share in shares)
        if max(pages, size) <= 1 + 1e-9:
            return messages
        count = 0
        while max(pages, size) > KEPT_SHARE and count < len(found) - 1:
            pages -= shares[count][0]
            size -= shares[count][1]
            count += 1
        return without(messages, found[:count], _NO_ROOM) if count else messages

    def after_refusal(self, messages: list[Json], error: BadRequest) -> list[Json] | None:
        """Without those that the API objects to; None if its objection is to something else."""
        found = attached(messages)
        if found and error.status == 413:  # clouds and gateways have lower limits
            self._most_bytes = sum(map(_size, found)) // 2 + 1
            return without(messages, found[: max(len(found) // 2, 1)], _NO_ROOM)
        if found and _ABOUT_MEDIA.search(error.detail):
            suspects = attached(messages[-1:]) or found
            return without(messages, suspects, "the API could not read it")
        return None

    def _shares(self, block: Json) -> tuple[float, float]:
        """How much it takes of the pages and of the bytes that a request may have."""
        key = hash(block["source"]["data"])
        if key not in self._pages:
            self._pages[key] = page_count(block)
        return self._pages[key] / MOST_PAGES, _size(block) / self._most_bytes


def _size(block: Json) -> int:
    return len(block["source"]["data"])
