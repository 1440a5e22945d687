"""Estimates of how many tokens something takes, since no tokenizer is public."""

from typing import Any

from ...media import is_media

MOST_RESULT_TOKENS = 25_000  # Claude Code's cap on a Read and on an MCP result
BYTES_PER_TOKEN = 4
ATTACHMENT_TOKENS = 2000


def estimate(value: Any) -> int:
    """Of a text, a block, a message or a list of them."""
    if isinstance(value, str):
        size = len(value) if value.isascii() else len(value.encode("utf-8", "replace"))
        return size // BYTES_PER_TOKEN
    if isinstance(value, dict):
        return ATTACHMENT_TOKENS if is_media(value) else estimate(list(value.values()))
    if isinstance(value, list):
        return sum(map(estimate, value))
    return 1
