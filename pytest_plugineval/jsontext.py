"""Parses JSON into values that every later step can copy, compare and write again.

Python's parser alone fails on a very long number with an error of another kind, lets NaN through,
and accepts nesting that overflows the stack of whatever walks the value next.
"""

import json
import math
import re
from typing import Any

MAX_DEPTH = 128
MAX_DIGITS = 4000  # Python refuses to convert over 4,300

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|NaN|-?Infinity|-?[0-9][0-9.eE+-]*')


class OddJson(ValueError):
    """JSON that parses, or nearly, and cannot be used. The message names the cure."""

    def __init__(self, problem: str, line: int) -> None:
        super().__init__(problem)
        self.line = line


def parse_written(text: str) -> Any:
    """For what a user wrote. Raises JSONDecodeError, or OddJson with the line."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError:
        raise
    except (ValueError, RecursionError):
        raise _oddity(text) from None
    if not is_ordinary(value):
        raise _oddity(text)
    return value


def parse_received(text: str | bytes) -> Any:
    """For what a model or a program sent. Raises only ValueError.

    A number that cannot be held becomes the text that was sent.
    """
    try:
        value = json.loads(text, parse_int=_integer, parse_float=_fraction, parse_constant=_refuse)
    except RecursionError:
        raise ValueError(f"it is nested over {MAX_DEPTH} deep") from None
    if not is_ordinary(value):
        raise ValueError(f"it is nested over {MAX_DEPTH} deep")
    return value


def received_object(text: str) -> dict[str, Any] | None:
    """The JSON object that a model or a program sent, or None if it sent anything else."""
    try:
        found = parse_received(text)
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def _integer(text: str) -> int | str:
    return text if len(text) > MAX_DIGITS else int(text)


def _fraction(text: str) -> float | str:
    number = float(text)
    return number if math.isfinite(number) else text


def _refuse(text: str) -> None:
    raise ValueError(f"JSON has no {text}")


def is_ordinary(value: Any) -> bool:
    """Whether its numbers are finite and its nesting within the limit."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for each in level:
            kind = type(each)
            if kind is dict:
                below += each.values()
            elif kind is list:
                below += each
            elif kind is float and not math.isfinite(each):
                return False
        if not below:
            return True
        level = below
    return False


def _oddity(text: str) -> OddJson:
    """The first thing in the text that is too long, not finite or too deep."""
    depth = 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        problem = None
        if word in ("[", "{"):
            depth += 1
            if depth > MAX_DEPTH:
                problem = f"this is nested over {MAX_DEPTH} deep; flatten it"
        elif word in ("]", "}"):
            depth -= 1
        elif not word.startswith('"'):
            problem = _number_problem(word)
        if problem:
            return OddJson(problem, text.count("\n", 0, token.start()) + 1)
    return OddJson("this JSON cannot be read; simplify it", 1)


def _number_problem(word: str) -> str | None:
    if word.lstrip("-").isdecimal():
        is_long = len(word) > MAX_DIGITS
        return f"this number has over {MAX_DIGITS:,} digits; put it in quotes" if is_long else None
    if word.lstrip("-").isalpha():
        return f"JSON has no {word}; write null, or put it in quotes"
    try:
        return None if math.isfinite(float(word)) else "this number is too large; put it in quotes"
    except ValueError:
        return None
