"""Simulates the no-regression gate and `--eval-confirm`, on their own code. No model is asked.

python -m benchmarks.gate [TRIALS]
"""

import random
import sys
from statistics import fmean

from pytest_plugineval.results.scoring import meets
from pytest_plugineval.results.sequential import RegressionTest, is_suspect, most_runs
from pytest_plugineval.results.verdict import further_runs_wanted

RUNS = 3
EDITS = {
    "harmless": lambda old: old,
    "one case broken": lambda old: [0.1, *old[1:]],
    "three halved": lambda old: [0.5, 0.5, 0.5, *old[3:]],
    "all a quarter worse": lambda old: [0.75 * chance for chance in old],
}


def draw_suite(rng, cases):
    """Each case's chance to pass. Of every ten, seven are steady, two flaky and one hard."""
    ranges = [(0.95, 1)] * 7 + [(0.5, 0.85)] * 2 + [(0.05, 0.4)]
    return [rng.uniform(*ranges[number % 10]) for number in range(cases)]


def run_gate(rng, old, new, graders=1, lost=0.0, parts=1):
    """Whether the gate is red, and how many runs it made. `parts` are shards."""

    def score(chance):
        if rng.random() < lost:
            return None
        return sum(rng.random() < chance for _ in range(graders)) / graders

    is_red = False
    made = RUNS * len(old)
    for part in range(parts):
        cases = range(part, len(old), parts)
        screened = {case: [score(new[case]) for _ in range(RUNS)] for case in cases}
        suspects = [
            case
            for case, scores in screened.items()
            if is_suspect([each for each in scores if each is not None])
        ]
        spare = most_runs(2 * RUNS * len(cases)) - RUNS * len(cases)
        test = RegressionTest(suspects, spare // 2, 1 / parts)
        for round_ in iter(test.next_round, []):
            made += 2 * len(round_)
            for case in round_:
                test.add(case, score(old[case]), score(new[case]))
        is_red = is_red or test.finding != "no regression found"
    return is_red, made


def gate_rates(edit, cases=20, trials=1000, **conditions):
    """How often the gate is red, and its mean number of runs."""
    rng = random.Random(1)
    suites = [draw_suite(rng, cases) for _ in range(trials)]
    results = [run_gate(rng, old, EDITS[edit](old), **conditions) for old in suites]
    return fmean(is_red for is_red, _ in results), fmean(made for _, made in results)


def confirm_rates(chance, threshold=0.8, trials=20_000):
    """How often a case is red under `--eval-confirm`, and its mean number of runs."""
    rng = random.Random(1)
    reds = 0
    made = 0
    for _ in range(trials):
        scores = []
        wanted = RUNS
        while wanted:
            scores += [float(rng.random() < chance) for _ in range(wanted)]
            wanted = further_runs_wanted(scores, threshold, 15)
        reds += not meets(fmean(scores), threshold)
        made += len(scores)
    return reds / trials, made / trials


def main():
    trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    rows = {
        "20 cases": {},
        "5 cases": {"cases": 5},
        "50 cases": {"cases": 50},
        "20 cases of four graders": {"graders": 4},
        "20 cases, a tenth of the runs lost": {"lost": 0.1},
        "20 cases in four shards": {"parts": 4},
    }
    print("| Suite |", " | ".join(EDITS), "|")
    for name, conditions in rows.items():
        cells = [gate_rates(edit, trials=trials, **conditions) for edit in EDITS]
        print(f"| {name} |", " | ".join(f"{red:.1%}, {runs:.0f} runs" for red, runs in cells), "|")
    for chance in (0.95, 0.5, 0.2):
        red, runs = confirm_rates(chance)
        print(f"--eval-confirm at 0.8, a case at {chance:.0%}: red {red:.1%}, {runs:.1f} runs")


if __name__ == "__main__":
    main()
