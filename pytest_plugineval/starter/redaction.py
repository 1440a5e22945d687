"""Finds what looks like a credential in a conversation. It errs towards removing too much."""

import re
from collections.abc import Iterable

from ..text import REDACTED

_SHORTEST = 6
# A value in small letters may also be a word of the text, unless it is this long.
_LONGER_THAN_WORDS = 16
_NAME = (
    r"[\w.-]{0,40}(?:passw(?:or)?d|passphrase|pwd|[_.-]pass|secret|token|credentials?"
    r"|(?:api|access|account|private|secret|signing|license|encryption|master)[ _-]?key"
    r"|(?-i:_KEY)|_auth)"
)
_VENDORS = (
    r"sk-[\w-]{16,}",
    r"[srp]k_(?:live|test)_\w{10,}",
    r"whsec_\w{16,}",
    r"gh[pousr]_\w{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{16,}",
    r"(?:xox[a-z]|xapp)-[\w-]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"(?:npm|hf|dop_v1|shpat)_[A-Za-z0-9]{24,}",
    r"pypi-[\w-]{40,}",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
)
# Each has one group, which is the credential.
_CERTAIN = [
    re.compile(rf"(?<![A-Za-z0-9-])({'|'.join(_VENDORS)})"),
    re.compile(r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|\Z))"),
    re.compile(r"://[^\s/:@]*:([^\s/]+)@"),
    re.compile(r"hooks\.slack\.com/services/([\w/]+)"),
    re.compile(
        r"(?i)\b(?:bearer|authorization[\"']?: *[\"']?(?:basic|token)) +"
        r"((?=\S*[\d=])[\w.~+/=-]{8,})"
    ),
    re.compile(r"(?i)\b(?:set-)?cookie: *([\w-]+=[^\n\"']{8,})"),
    re.compile(r"\bcurl\b[^\n]{0,300}? (?:-u|--user) +[\"']?[^\s:]+:([^\s\"']+)"),
]
_QUOTED = re.compile(
    rf"""(?i)(?<![\w.-]){_NAME}["']?[ \t]*(?:[:=]|=>|:=)[ \t]*(?:"([^"\n]+)"|'([^'\n]+)')"""
)
_BARE = re.compile(rf"""(?i)(?<![\w.-]){_NAME}([ \t]*[:=][ \t]*| is | )([^\s"'`,;&]+)""")
_REFERENCE = re.compile(r"[$<{%\[(*/~]|.*[(\[]|[A-Za-z_]+(\.[A-Za-z_]+)+\W*$|[A-Z]+(_[A-Z]+)+\W*$")
_SECRET_KEY = re.compile(rf"(?i){_NAME}")


class Redactor:
    """Learns values from every text first, so that one is also removed where it stands alone."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self.removed: set[str] = set()
        self._known = set(known)

    def learn(self, value: object) -> None:
        """From a text, or from all the texts in a JSON value."""
        if isinstance(value, dict):
            for key, inner in value.items():
                if isinstance(inner, str) and _SECRET_KEY.fullmatch(key) and _is_literal(inner):
                    self._known.add(inner)
                self.learn(inner)
        elif isinstance(value, list):
            for inner in value:
                self.learn(inner)
        elif isinstance(value, str):
            self._known.update(value[start:end] for start, end in _spans(value))

    def clean(self, text: str) -> str:
        for start, end in reversed(_spans(text)):
            self.removed.add(text[start:end])
            text = text[:start] + REDACTED + text[end:]
        for value in sorted(self._known, key=len, reverse=True):
            is_word = value.isalpha() and value.islower() and len(value) < _LONGER_THAN_WORDS
            if len(value) >= _SHORTEST and not is_word and value in text:
                self.removed.add(value)
                text = text.replace(value, REDACTED)
        return text


def _spans(text: str) -> list[tuple[int, int]]:
    """Where the credentials stand, in order and with none inside another."""
    spans = [
        found.span(1)
        for pattern in _CERTAIN
        for found in pattern.finditer(text)
        if found[1][0] not in "$<{["
    ]
    for found in _QUOTED.finditer(text):
        group = 1 if found[1] else 2
        if _is_literal(found[group]):
            spans.append(found.span(group))
    for found in _BARE.finditer(text):
        value = found[2].rstrip(".)")
        if _is_literal(value) and _is_assigned_secret(found, value):
            spans.append((found.start(2), found.start(2) + len(value)))
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _is_literal(value: str) -> bool:
    """Not a variable, a call, a path or a placeholder."""
    return len(value) >= _SHORTEST and not _REFERENCE.match(value)


def _is_assigned_secret(found: re.Match[str], value: str) -> bool:
    """In prose and in code, what follows `token` is mostly a word or a variable's name."""
    is_mixed = bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))
    name = found.string[found.start() : found.start(1)]
    is_variable = found[1] == "=" and name.isupper()
    is_setting = found[1].strip() == ":" and "pass" in name.lower() and value.islower()
    return is_mixed or is_variable or (is_setting and value != "string")
