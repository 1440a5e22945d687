"""The order in which Claude Code takes a folder's files. It decides who keeps a description."""

import unicodedata

Collated = tuple[list[tuple[int, int]], str]

_MARKS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def collated(name: str) -> Collated:
    """A sort key like Unicode's collation: marks, digits, then letters whatever their case."""
    plain = unicodedata.normalize("NFD", name.lower())
    weights = [_weight(letter) for letter in plain if not unicodedata.combining(letter)]
    return weights, name.swapcase()


def _weight(letter: str) -> tuple[int, int]:
    if letter in _MARKS:
        return 0, _MARKS.index(letter)
    return 2 if letter.isalnum() else 1, ord(letter)
