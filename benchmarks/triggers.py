"""20 trigger queries with one-second replies: time, billed input tokens and recall.

The scripted model loads the skill for the ten queries that want it, at once or after a look around.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.race import INPUT_PRICE
from benchmarks.runners import evaluate
from pytest_plugineval.results.document import Document
from pytest_plugineval.results.triggers import Wanted, trigger_figures
from tests.fake_api import FakeApi
from tests.harness import call, write_tree

ROUNDS = 3
DESCRIPTION = "Cleans, joins and summarises CSV files. Use when the user has tabular data to fix."
QUERIES = [
    {
        "query": f"{topic}, as I asked in message {number} of yesterday's thread.",
        "should_trigger": wanted,
    }
    for topic, wanted in (("Merge the two exports", True), ("Explain the outage", False))
    for number in range(10)
]
LOAD = call("Skill", skill="csv-tools") | {"delay": 1}
LOOK = call("Glob", pattern="*") | {"delay": 1}
MODELS = {"loads the skill at once": [LOAD], "looks around first": [LOOK, LOAD]}


def measure(turns):
    """Seconds, requests, billed input tokens and the recall."""
    rules = [{"prompt": "Merge", "turns": turns}, {"turns": [{"text": "Like so.", "delay": 1}]}]
    files = {
        "SKILL.md": f"---\nname: csv-tools\ndescription: {DESCRIPTION}\n---\nUse pandas.\n",
        "evals/trigger_eval.json": QUERIES,
    }
    with tempfile.TemporaryDirectory() as scratch, FakeApi(rules) as api:
        skill = Path(scratch, "csv-tools")
        write_tree(skill, files)
        timed, written = evaluate(skill, {}, api.url)
    document = Document.model_validate(written)
    billed = sum(api.stats[kind] * rate for kind, rate in INPUT_PRICE.items())
    recall = trigger_figures(document).as_wanted(Wanted("csv-tools:csv-tools", True))
    return timed.seconds, len(api.requests), billed, recall


def main():
    print("| The scripted model | Seconds | Requests | Billed input tokens | Recall |")
    print("|---|--:|--:|--:|--:|")
    for name, turns in MODELS.items():
        rounds = [measure(turns) for _ in range(ROUNDS)]
        seconds, requests, billed, recalls = zip(*rounds, strict=True)
        worst = min(recalls)
        print(
            f"| {name} | {statistics.median(seconds):.1f} | {max(requests)} | {max(billed):,.0f} "
            f"| {worst.part}/{worst.total} |"
        )


if __name__ == "__main__":
    main()
