"""Learns which request fields a model refuses, as one behind a gateway's own name may."""

import re
from collections import defaultdict

from ..text import Json
from .failures import AttemptFailed
from .models import is_current

_REFUSALS = {
    "output_config": re.compile(r"(?i)\beffort\b|output_config"),
    "thinking": re.compile(r"(?i)adaptive|thinking\b.*(support|permitted)|support.*thinking"),
}


class Fitting:
    """For models that are not in the table, whose fields are therefore a guess."""

    def __init__(self) -> None:
        self._refused: dict[str, set[str]] = defaultdict(set)

    def fitted(self, request: Json) -> Json:
        """The request without what its model is known to refuse."""
        refused = self._refused.get(request["model"])
        if not refused or "extra_headers" in request:
            return request
        return {name: value for name, value in request.items() if name not in refused}

    def learn(self, request: Json, failure: AttemptFailed) -> bool:
        """Whether the failure names a field that this request had, and can do without."""
        # Claude Code mends its own requests when it is told of the failure.
        if failure.status != 400 or "extra_headers" in request or is_current(request["model"]):
            return False
        named = {name for name, words in _REFUSALS.items() if words.search(failure.detail)}
        named &= request.keys()
        self._refused[request["model"]] |= named
        return bool(named)
