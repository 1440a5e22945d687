"""Checks the statistics on simulated suites whose true effect is known. No model is involved.

    python benchmarks/simulate.py [--suites 1000] [--seed 0]

Prints the tables of docs/statistics.md. Each simulated case draws a difficulty, the plugin shifts
it, and each run draws a score from it.
"""

import argparse
import random
from statistics import fmean

from pytest_plugineval.results.document import CaseResult, Document, RunResult, SuiteInfo
from pytest_plugineval.results.statistics import suite_statistics, wilson

RUNS = 3
SIZES = (3, 5, 10, 20)
GAIN = 0.4  # the mean share of a case's shortfall that a helpful plugin removes
MEAN_GAIN = GAIN / 2  # since the mean shortfall is a half

# From a run's expected score to its actual one.
SCORES = {
    "pass or fail": lambda rng, mean: float(rng.random() < mean),
    "four graders": lambda rng, mean: fmean(rng.random() < mean for _ in range(4)),
    "continuous": lambda rng, mean: rng.betavariate(1e-9 + 4 * mean, 1e-9 + 4 * (1 - mean)),
}
# From a case's expected score without the plugin to that with it; and the mean delta that gives.
EFFECTS = {
    "none": (lambda rng, base: base, 0),
    "even": (lambda rng, base: base + GAIN * (1 - base), MEAN_GAIN),
    "patchy": (lambda rng, base: 1 if rng.random() < GAIN else base, MEAN_GAIN),
}


def simulate_suite(rng, score, effect, size, loss=0.0):
    def arm(mean):
        scores = [score(rng, mean) for _ in range(RUNS) if rng.random() >= loss]
        return [RunResult(score=each, passed=each == 1) for each in scores]

    cases = []
    for number in range(size):
        base = rng.betavariate(0.7, 0.7)  # many cases are nearly always passed, or nearly never
        arms = {"with": arm(effect(rng, base)), "without": arm(base)}
        cases.append(CaseResult(name=str(number), dir="", arms=arms, planned_runs=RUNS))
    suite = SuiteInfo(root="")
    return Document(started_at="", suite=suite, cases=cases, statistics=suite_statistics(cases))


def rates(kind, effect, size, suites, seed=0, loss=0.0):
    """How often each verdict is given, and the interval holds the truth."""
    rng = random.Random(f"{seed} {kind} {effect} {size} {loss}")
    shift, truth = EFFECTS[effect]
    documents = [simulate_suite(rng, SCORES[kind], shift, size, loss) for _ in range(suites)]
    found = [document.statistics for document in documents]
    return {
        "helps": fmean(each.verdict == "helps" for each in found),
        "hurts": fmean(each.verdict == "hurts" for each in found),
        "covered": fmean(s.interval.low <= truth <= s.interval.high for s in found if s.interval),
    }


def case_coverage(kind, cases, seed=0):
    """How often the band that the chart draws for a case holds its true mean score."""
    rng = random.Random(f"{seed} {kind}")
    held = []
    for _ in range(cases):
        truth = rng.betavariate(0.7, 0.7)
        band = wilson(fmean(SCORES[kind](rng, truth) for _ in range(RUNS)), RUNS)
        held.append(band.low <= truth <= band.high)
    return fmean(held)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suites", type=int, default=1000, help="for each row and effect")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Scores | Cases | False helps | False hurts | Gain found | Coverage |")
    print("|---|--:|--:|--:|--:|--:|")
    settings = [(kind, size, 0.0) for kind in SCORES for size in SIZES]
    for kind, size, loss in [*settings, ("pass or fail", 10, 0.1)]:
        none, even, patchy = (
            rates(kind, effect, size, options.suites, options.seed, loss) for effect in EFFECTS
        )
        covered = min(each["covered"] for each in (none, even, patchy))
        figures = [none["helps"], none["hurts"], even["helps"], covered]
        label = f"{kind}, {loss:.0%} of runs lost" if loss else kind
        print(f"| {label} | {size} | {' | '.join(f'{x:.1%}' for x in figures)} |", flush=True)
    print("\n| Scores | Coverage of a case's band |\n|---|--:|")
    for kind in SCORES:
        print(f"| {kind} | {case_coverage(kind, 20 * options.suites, options.seed):.1%} |")


if __name__ == "__main__":
    main()
