"""Simulates `plugineval improve`, on its own search and tests. Dice stand in for every model.

python -m benchmarks.improve [TRIALS]
"""

import random
import sys
from statistics import fmean
from typing import NamedTuple

from pytest_plugineval.results.statistics import t_interval
from pytest_plugineval.studies.improve.confirm import mean_of
from pytest_plugineval.studies.improve.lab import Pair, Proposal
from pytest_plugineval.studies.improve.search import PROPOSALS, Search
from pytest_plugineval.studies.improve.split import Example

ORIGINAL = "original"
RUNS = 2


class World(NamedTuple):
    """Chances of going the right way. One proposal of the first round is `special`."""

    queries: int = 40
    positive: float = 0.5
    negative: float = 0.9
    special: tuple[float, float] | None = None
    """Its chances on the positive and the negative queries. Every other wording is as good as the
    original."""
    steals: int = 0
    """How many of the siblings' ten queries it takes, nine times in ten."""
    lost: float = 0


WORLDS = {
    "All wordings equal": World(),
    "All equal, every query at 0.5": World(negative=0.5),
    "All equal, 8 queries": World(queries=8),
    "All equal, a tenth of runs lost": World(lost=0.1),
    "Fires more on everything, for no net gain": World(special=(0.9, 0.5)),
    "0.5 to 0.9": World(special=(0.9, 0.9)),
    "0.5 to 0.9, a tenth of runs lost": World(special=(0.9, 0.9), lost=0.1),
    "0.5 to 0.9, negative queries at 0.5": World(negative=0.5, special=(0.9, 0.5)),
    "0.5 to 0.9, 20 queries": World(queries=20, special=(0.9, 0.9)),
    "0.5 to 0.9, 8 queries": World(queries=8, special=(0.9, 0.9)),
    "0.5 to 0.7": World(special=(0.7, 0.9)),
    "0.5 to 0.9, but takes one sibling's query": World(special=(0.9, 0.9), steals=1),
}


class DiceLab:
    """Half of the queries are positive. Siblings have ten more, which go right 95% of the time."""

    def __init__(self, world, rng):
        self.world = world
        self.rng = rng
        self.runs = 0
        self.special = f"proposal {rng.randrange(PROPOSALS)}" if world.special else None
        kinds = ["positive", "negative"] * (world.queries // 2)
        names = [f"{kind} {rng.random()}" for kind in kinds]
        self.examples = [Example(name, name, name.startswith("positive")) for name in names]
        self.rest = [f"sibling {number}" for number in range(10)]

    def chance(self, wording, case):
        world = self.world
        is_special = wording == self.special
        if case in self.rest:
            return 0.1 if is_special and self.rest.index(case) < world.steals else 0.95
        positive, negative = world.special if is_special else (world.positive, world.negative)
        return positive if case.startswith("positive") else negative

    def score(self, wording, case):
        self.runs += 1
        if self.rng.random() < self.world.lost:
            return None
        return float(self.rng.random() < self.chance(wording, case))

    def scores(self, wording, case):
        drawn = [self.score(wording, case) for _ in range(RUNS)]
        return [score for score in drawn if score is not None]

    def propose(self, wording, cases, earlier, count):
        return [Proposal(f"proposal {len(earlier) + number}") for number in range(count)]

    def explore(self, wordings, cases):
        return [{case: self.scores(wording, case) for case in cases} for wording in wordings]

    def compare(self, wording, cases):
        return [Pair(self.score(ORIGINAL, case), self.score(wording, case)) for case in cases]

    def tell(self, news):
        pass


class Tally(NamedTuple):
    """Shares and means over the trials. The last three are over those that gave a patch."""

    offered: float
    runs: float
    reported: float | None
    true: float | None
    covered: float | None


def simulate(world, trials, seed=0):
    rng = random.Random(seed)
    runs = []
    patches = []
    for _ in range(trials):
        lab = DiceLab(world, rng)
        search = Search(lab, ORIGINAL, lab.examples, lab.rest)
        search.run()
        runs.append(lab.runs)
        if search.ending != "confirmed":
            continue
        gain = search.gain
        cases = search.halves.held_out
        true = fmean(lab.chance(search.winner, case) - lab.chance(ORIGINAL, case) for case in cases)
        span = t_interval([fmean(gain.after[case]) - fmean(gain.before[case]) for case in cases])
        reported = mean_of(gain.after) - mean_of(gain.before)
        patches.append((reported, true, span.low <= true <= span.high))
    means = [fmean(column) for column in zip(*patches, strict=True)] or [None] * 3
    return Tally(len(patches) / trials, fmean(runs), *means)


def main(trials=2000):
    print("| Truth | Patch offered | Runs | Gain reported | True gain | Interval holds it |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, world in WORLDS.items():
        tally = simulate(world, trials)
        gains = "| | |"
        if tally.reported is not None:
            gains = f"{tally.reported:+.2f} | {tally.true:+.2f} | {tally.covered:.0%} |"
        print(f"| {name} | {tally.offered:.1%} | {tally.runs:.0f} | {gains}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
