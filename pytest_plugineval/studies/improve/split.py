"""Deals a skill's cases into those that the proposer learns from and those that are held out."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .lab import Scores, falls_short

FEWEST_CASES = 4


class Example(NamedTuple):
    """A case that the wording is meant to pass."""

    key: str
    prompt: str
    wants_skill: bool = True
    """False for a query on which the skill should stay out."""

    @property
    def request(self) -> str:
        """Cases with the same request count as one, or a twin would give a held-out one away."""
        return " ".join(self.prompt.casefold().split())


class Split(NamedTuple):
    """Keys of cases."""

    training: list[str]
    held_out: list[str]


def are_enough(examples: Sequence[Example]) -> bool:
    """Whether each half can have two requests, one of which the skill should take."""
    wanted = {example.request for example in examples if example.wants_skill}
    requests = {example.request for example in examples}
    return len(requests) >= FEWEST_CASES and len(wanted) >= 2


def split(examples: Sequence[Example], survey: Scores) -> Split:
    """Each half gets its share of the failing cases, and of each kind. Their order plays no part.

    The survey's runs only sort the cases, and confirm nothing.
    """
    twins: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        twins[example.request].append(example)

    def place(request: str) -> tuple[int, bytes]:
        fails = any(falls_short(survey[each.key]) for each in twins[request])
        wants_skill = any(each.wants_skill for each in twins[request])
        kinds = [(True, False), (True, True), (False, True), (False, False)]
        shuffled = hashlib.sha256(request.encode("utf-8", "replace")).digest()
        # In this order the failing cases adjoin, and so do those that want the skill.
        return kinds.index((fails, wants_skill)), shuffled

    dealt = sorted(twins, key=place)
    return Split(
        training=[each.key for request in dealt[0::2] for each in twins[request]],
        held_out=[each.key for request in dealt[1::2] for each in twins[request]],
    )
