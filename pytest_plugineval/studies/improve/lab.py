"""All that the search needs from the world. The command has real runs, and the benchmark dice."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, Protocol

from ...results.scoring import meets

Scores = Mapping[str, Sequence[float]]
"""By case, the scores of its runs. Lost runs are left out."""


class Proposal(NamedTuple):
    """One answer of the proposer."""

    wording: str
    refusal: str | None = None
    """The rule that it breaks, in words that give away no held-out case."""
    is_lost: bool = False
    """The request failed, which says nothing about any wording."""


class Pair(NamedTuple):
    """The scores of one fresh run of each wording. None stands for a lost run."""

    before: float | None
    after: float | None


class Lab(Protocol):
    """A wording is a skill's description or its body, and a case is known by its key."""

    def propose(
        self, wording: str, cases: Sequence[str], earlier: Sequence[Proposal], count: int
    ) -> list[Proposal]:
        """Changes to a wording, from its runs of these cases and of no others."""

    def explore(self, wordings: Sequence[str], cases: Sequence[str]) -> list[Scores]:
        """Each wording's usual runs of the cases."""

    def compare(self, wording: str, cases: Sequence[str]) -> list[Pair]:
        """For each mention of a case, a pair with the original that has served nothing before."""

    def tell(self, news: str) -> None:
        """Says what happens next."""


def falls_short(scores: Sequence[float]) -> bool:
    """Whether any of a case's runs missed full marks."""
    return any(not meets(score, 1) for score in scores)


def lead_of(ours: Scores, other: Scores) -> float:
    """The mean difference, over the cases that both have measured."""
    leads = [fmean(ours[case]) - fmean(other[case]) for case in ours if ours[case] and other[case]]
    return fmean(leads) if leads else 0
