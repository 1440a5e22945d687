"""Makes text from models, plugins and suites safe to store and to show."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from .errors import UsageError

Json = dict[str, Any]
T = TypeVar("T")

REDACTED = "[redacted]"

# Control characters, and those that XML forbids or that reorder what a terminal shows.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def compact(value: Any, *, sort_keys: bool = False) -> str:
    """JSON as JavaScript writes it, which is what suites' patterns expect."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else compact(value)


def map_strings(value: Any, change: Any) -> Any:
    """A copy of a JSON value with `change` applied to every string in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_strings(k, change): map_strings(v, change) for k, v in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return value


def scrub(value: T, secrets: Sequence[str] = ()) -> T:
    """Takes credentials and lone surrogates, which UTF-8 cannot hold, out of a JSON value."""

    def clean(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, REDACTED)
        if text.isascii():
            return text
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    cleaned: T = map_strings(value, clean)
    return cleaned


def printable(text: str) -> str:
    """Shows control characters as escapes; newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int = 200) -> str:
    """With all white space as single spaces, and cut to a length."""
    line = " ".join(text[: limit * 10].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def cut_middle(text: str, head: int, tail: int) -> str:
    """Keeps so many characters at each end, and says how many are left out."""
    omitted = len(text) - head - tail
    if omitted <= 0:
        return text
    return f"{text[:head]}\n[{omitted:,} characters left out]\n{text[-tail:]}"


def shortened(text: str, limit: int) -> str:
    """Keeps so many characters of a long text, three quarters of them from its start."""
    return cut_middle(text, limit * 3 // 4, limit // 4)


def plural(count: int, noun: str) -> str:
    """Such as `1 run` or `1,200 runs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def expand_braces(globs: Iterable[str]) -> list[str]:
    """Each glob as typed, since a name may hold braces, and then what its `{a,b}` stands for."""
    import bracex

    expanded = []
    for glob in globs:
        try:
            expanded += [glob, *bracex.expand(re.sub(", +", ",", glob), keep_escapes=True)]
        except bracex.ExpansionLimitException:
            raise UsageError(f"the braces of {glob} stand for over 1,000 names; use *") from None
    return list(dict.fromkeys(expanded))
