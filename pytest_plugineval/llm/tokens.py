"""Rough counts of a request's tokens, for when the API has given none."""

from typing import Any

from ..text import Json

CHARACTERS_PER_TOKEN = 4
_IMAGE_TOKENS = 1600
_FILE_CHARACTERS_PER_TOKEN = 40


def tokens_in(value: Any) -> int:
    """Of any part of a request."""
    return _characters(value) // CHARACTERS_PER_TOKEN


def prompt_tokens(request: Json) -> int:
    """Of all that the model reads."""
    return tokens_in([request.get("tools"), request.get("system"), request["messages"]])


def uncached_tokens(request: Json, is_prefix_cached: bool) -> int:
    """Those that count against a rate limit, if the conversation so far is in the cache."""
    messages = request["messages"]
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    if replies:
        return tokens_in(messages[replies[-1] :])
    return tokens_in(messages) if is_prefix_cached else prompt_tokens(request)


def _characters(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, list):
        return sum(map(_characters, value))
    if not isinstance(value, dict):
        return 0
    if value.get("type") == "image":
        return _IMAGE_TOKENS * CHARACTERS_PER_TOKEN
    if value.get("type") == "base64":
        return len(str(value.get("data"))) * CHARACTERS_PER_TOKEN // _FILE_CHARACTERS_PER_TOKEN
    return sum(len(key) + _characters(child) for key, child in value.items())
