"""Simulates `plugineval mutate`, on its own code. No model is asked.

python -m benchmarks.mutate [PLUGINS]
"""

import random
import sys
from statistics import fmean
from typing import NamedTuple

from benchmarks.gate import draw_suite
from pytest_plugineval.studies.mutate.trial import Trial, conduct, measure_baseline

SECTIONS = 12
CASES = 10
ROWS = {
    "3 of the 12 sections each break a steady case": {},
    "No section matters": {"needed": 0},
    "Every section breaks a steady case": {"needed": 12},
    "A broken case never passes": {"left": 0},
    "Every case passes 95% of the time": {"chance": 0.95},
    "Every case passes 90% of the time": {"chance": 0.9},
    "Every case passes 70% of the time": {"chance": 0.7},
    "Cases of four graders": {"graders": 4},
    "A tenth of the runs are lost": {"lost": 0.1},
    "The broken case was flaky": {"victims": (7, 8)},
    "The case only falls to 50%": {"left": 0.5},
}


class Rates(NamedTuple):
    false_alarms: float | None
    """The share of idle sections that were called noticed."""
    found: float | None
    """The share of needed sections that were noticed, with the right case among the fallen."""
    bystanders: float | None
    """The share of those with which another case was named too."""
    undecided: float
    runs: float
    """For each section, with its share of the runs of the whole plugin."""


def study_plugin(rng, needed=3, left=0.1, chance=None, graders=1, lost=0.0, victims=range(7)):
    """The trials, the case that each needed section breaks, and the number of runs."""
    chances = [chance] * CASES if chance else draw_suite(rng, CASES)
    breaks = {section: str(rng.choice(victims)) for section in range(needed)}
    made = []

    def score(request):
        made.append(request)
        if rng.random() < lost:
            return None
        is_cut = request.kind in ("screen", "fresh cut")
        is_broken = is_cut and breaks.get(request.part) == request.case
        passing = left if is_broken else chances[int(request.case)]
        return sum(rng.random() < passing for _ in range(graders)) / graders

    def run(requests):
        return [score(request) for request in requests]

    baseline = measure_baseline(map(str, range(CASES)), run)
    trials = [Trial(section, baseline) for section in range(SECTIONS)]
    conduct(trials, run)
    return trials, breaks, len(made)


def rates(plugins, seed=1, **conditions):
    rng = random.Random(seed)
    alarms = []
    found = []
    bystanders = []
    undecided = []
    runs = []
    for _ in range(plugins):
        trials, breaks, made = study_plugin(rng, **conditions)
        runs.append(made / SECTIONS)
        for trial in trials:
            undecided.append(trial.result == "undecided")
            if trial.part not in breaks:
                alarms.append(trial.result == "noticed")
                continue
            found.append(breaks[trial.part] in trial.fallen)
            if found[-1]:
                bystanders.append(len(trial.fallen) > 1)
    shares = [fmean(each) if each else None for each in (alarms, found, bystanders, undecided)]
    return Rates(*shares, fmean(runs))


def main():
    plugins = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Plugin and suite | False alarms | Found | Bystander named | Undecided | Runs a part |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, conditions in ROWS.items():
        *shares, runs = rates(plugins, **conditions)
        cells = ["" if share is None else f"{share:.1%}" for share in shares]
        print(f"| {name} | {' | '.join(cells)} | {runs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
