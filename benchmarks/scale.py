"""What being installed costs, how collection compares, and how 12,000 runs compare with 1,200."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import race
from benchmarks.runners import BIN, evaluate, timed
from tests.fake_api import FakeApi
from tests.harness import write_tree

EXAMPLES = 1000


def quickest(commands, scratch, rounds):
    """The commands take turns, and the least time of each is the one with the least noise."""
    times = [[timed(command, scratch) for command in commands] for _ in range(rounds)]
    failed = [result for each in times for result in each if result.code]
    if failed:
        sys.exit(failed[0].output)
    return [min(result.seconds for result in column) for column in zip(*times, strict=True)]


def installed(scratch):
    write_tree(scratch, {"test_one.py": "def test_one(): pass"})
    plain = [BIN / "pytest", "-q"]
    on, off = quickest([plain, [*plain, "-p", "no:plugineval"]], scratch, 30)
    return f"{(on - off) * 1000:.0f} ms on top of {off * 1000:.0f} ms"


def collection(scratch):
    files = {
        "demo/.claude-plugin/plugin.json": {"name": "demo"},
        "demo/evals/sums/prompt.md": "Double {{input.n}}.",
        "demo/evals/sums/evaluators.yaml": {"evaluators": [{"name": "same", "type": "exact-diff"}]},
    }
    for n in range(EXAMPLES):
        folder = f"demo/evals/sums/dataset/examples/{n}"
        files |= {f"{folder}/input/arguments.json": {"n": n}, f"{folder}/expected/output.json": [n]}
    write_tree(scratch, files)
    collect = [BIN / "pytest", "--collect-only", "-q"]
    found = []
    for each, options in ((1, ["--eval-runs=1", "--eval-ablation=none"]), (6, [])):
        test = f"@pytest.mark.parametrize('n', range({EXAMPLES * each}))\ndef test_n(n): pass"
        write_tree(scratch, {"test_plain.py": f"import pytest\n{test}"})
        commands = [[*collect, "--plugin-eval=demo", *options], [*collect, "test_plain.py"]]
        ours, plain = quickest(commands, scratch, 5)
        found.append(
            f"{EXAMPLES * each:,} items: {ours:.2f} s, {ours / plain:.1f} times plain ones"
        )
    return "; ".join(found)


def many_runs(scratch):
    results = []
    for cases in (200, 2000):
        plugin = scratch / str(cases) / "demo"
        write_tree(plugin, race.suite(cases))
        with FakeApi(race.MODEL) as api:
            results.append(evaluate(plugin, {}, api.url)[0])
    few, many = results
    return (
        f"{many.seconds:.0f} s, {many.seconds / few.seconds:.1f} times the {few.seconds:.1f} s of "
        f"1,200, in {many.megabytes:.0f} MB; the report opens in "
        f"{opening(plugin.parent / 'out/report.html')}"
    )


def opening(report):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    if not chromium:
        return "an unknown time, since chromium is not on PATH"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        started = time.monotonic()
        page.goto(report.as_uri())
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return f"{time.monotonic() - started:.1f} s"


def main():
    print("| Measure | Result | Target |\n|---|---|---|")
    for name, measure, target in [
        ("Added to an unrelated pytest run", installed, "under 20 ms"),
        ("Collecting a dataset of 1,000 examples", collection, "under 3 times"),
        ("12,000 runs, instant replies", many_runs, "at most 11 times, 1 GB and 3 s"),
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {name} | {measure(Path(scratch))} | {target} |", flush=True)
