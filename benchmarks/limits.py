"""A pass under the API's rate limits, beside the same pass at concurrency 4.

Every run reads four files of 6 kB, one a turn, and each reply takes a second. The floor is the time
in which the limits let through the requests and uncached tokens of the pass at concurrency 4.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.runners import evaluate
from tests.fake_api import Buckets, FakeApi
from tests.harness import SKILL, WORD, call, write_tree

REQUESTS_A_MINUTE = 1000
TOKENS_A_MINUTE = 450_000
READS = [call("Read", file_path=f"<<find:also read this folder: (.*)>>/{n}.txt") for n in range(4)]


def suite(cases):
    files = {".claude-plugin/plugin.json": {"name": "demo"}, "skills/helper/SKILL.md": SKILL}
    for number in range(cases):
        name = f"case-{number:02}"
        files[f"evals/{name}/case.yaml"] = {
            "schema_version": "1.1",
            "name": name,
            "context": {"add_dirs": ["data"]},
            "execution": {"prompt": f"Read the files of {name}."},
            "graders": [WORD],
        }
        files |= {f"evals/{name}/data/{n}.txt": f"file {n} " + "x" * 6000 for n in range(4)}
    return files


def measure(concurrency, cases):
    """The seconds, the cost and the API's counts."""
    with tempfile.TemporaryDirectory() as scratch, FakeApi([{"turns": [*READS, "ZORB"]}], 1) as api:
        api.limits = Buckets(rpm=REQUESTS_A_MINUTE, itpm=TOKENS_A_MINUTE)
        write_tree(Path(scratch, "demo"), suite(cases))
        result, document = evaluate(Path(scratch, "demo"), {"concurrency": concurrency}, api.url)
    return result.seconds, document["costUsd"], api.stats


def uncached(stats):
    return stats["input_tokens"] + stats["cache_creation_input_tokens"]


def floor(stats):
    """The buckets start full, so the first minute's worth takes no time."""
    minutes = max(stats["requests"] / REQUESTS_A_MINUTE, uncached(stats) / TOKENS_A_MINUTE)
    return 60 * (minutes - 1)


def main(cases=45):
    widths = ["auto", 4]
    with ThreadPoolExecutor() as pool:  # both mostly wait
        measured = list(pool.map(lambda width: measure(width, cases), widths))
    least = floor(measured[-1][2])
    print(
        f"| Concurrency | Time | Times the floor of {least:.0f} s | Uncached tokens | Cost | 429s |"
    )
    print("|---|---|---|---|---|---|")
    for width, (seconds, cost, stats) in zip(widths, measured, strict=True):
        cells = [f"{seconds:.0f} s", f"{seconds / least:.2f}", f"{uncached(stats):,}"]
        print(f"| {width} | {' | '.join(cells)} | ${cost:.2f} | {stats['throttled']} |")
