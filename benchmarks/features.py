"""Each grader, tool and command on a small and a large input.

Graders and tools are timed through `run_suite`, as one run from start to result; the commands as
processes, start-up included.
"""

import json
import shutil
import tempfile
from pathlib import Path

from benchmarks import race
from benchmarks.runners import BIN, clean_env, evaluate, timed
from pytest_plugineval import run_suite
from tests.fake_api import FakeApi
from tests.harness import call, write_tree

FILE = {"source": "file", "path": "big.json"}
SCRIPT = "function scoreScript(expected, actual) { return +(actual.rows.length > 0) }"
ANY = {"type": "regex", "pattern": "Done"}
JUDGES = [
    {"has": ["SCORE-IT"], "cycle": ['{"rationale": "", "score": 1}']},
    {"has": ["RUBRIC"], "cycle": ["PASS"]},
]
# name: (what grows, the grader, the tool that is called)
FEATURES = {
    "regex": (
        "file",
        {"type": "regex", "pattern": r"\d{9}", "match": "count:0", "target": FILE},
        None,
    ),
    "llm": ("file", {"type": "llm", "criteria": "RUBRIC", "focus": FILE}, None),
    "exact-diff": ("file", {"type": "exact-diff", "target": FILE}, None),
    "llm-judge": (
        "file",
        {"type": "llm-judge", "promptExtension": "SCORE-IT now", "target": FILE},
        None,
    ),
    "custom-script": ("file", {"type": "custom-script", "function": SCRIPT, "target": FILE}, None),
    "Read": ("file", ANY, call("Read", file_path="big.json", offset=50, limit=10)),
    "Grep in a file": ("file", ANY, call("Grep", pattern="row 7+\\b", output_mode="content")),
    "Edit": ("file", ANY, call("Edit", file_path="big.json", old_string="rows", new_string="r")),
    "Bash": ("file", ANY, call("Bash", command="cat big.json")),
    "the loop": ("turns", ANY, None),
    "regex on the trace": ("turns", ANY | {"target": "trace"}, None),
    "tool_used": ("turns", {"type": "tool_used", "tool": "Write", "input_match": "a"}, None),
    "tool_order": ("turns", {"type": "tool_order", "before": "Write", "after": "Read"}, None),
    "baseline": (
        "turns",
        {"type": "baseline", "baseline_file": "b.jsonl", "criteria": "RUBRIC"},
        None,
    ),
    "the workspace": ("files", ANY, None),
    "file_exists": ("files", {"type": "file_exists", "path": "**/*.{a,b}", "exists": False}, None),
    "command": ("files", {"type": "command", "run": "test -d d0"}, None),
    "Python": ("files", None, None),
    "Glob": ("files", ANY, call("Glob", pattern="**/*7.txt")),
    "Grep in a tree": ("files", ANY, call("Grep", pattern="^7$")),
}
COMMANDS = (
    "check demo",
    "merge shard-1 shard-2",
    "compare merged out",
    "report out",
    "trend out merged",
    "mutate demo --no-ceiling",
)
SIZES = {"file": (10_000, 9_900_000), "turns": (3, 200), "files": (200, 20_000)}
LABELS = {"file": "10 kB, 10 MB", "turns": "3, 200 turns", "files": "200, 20,000 files"}


def one_run(scratch, grows, size, grader, tool):
    files = {"b.jsonl": "{}"}
    seed = "true"
    turns = [tool] if tool else []
    if grows == "file":
        rows = json.dumps({"rows": [f"row {n:<30}" for n in range(size // 40)]}, indent=1)
        files |= {"big.json": rows, "expected/output.json": rows}
        seed = 'cp "$(dirname "$0")/big.json" .'
    elif grows == "files":
        seed = f"for d in $(seq 0 {size // 100 - 1}); do mkdir d$d; "
        seed += "for f in $(seq 100); do echo $f > d$d/$f.txt; done; done"
    else:
        turns = [call("Write", file_path="a", content="line\n" * 200)]
        turns += [call("Read", file_path="a")] * (size - 2)
    if not grader:
        files["graders/g.py"] = "def grade(run): assert any(run.workspace.rglob('1.txt'))"
    case = {"schema_version": "1.1", "name": "it", "context": {"scaffold_script": "seed.sh"}}
    case["execution"] = {"prompt": "Go.", "max_turns": 200, "allowed_tools": ["Read"]}
    case["graders"] = [grader | {"name": "it"}] if grader else []
    write_tree(scratch / "demo/evals/it", files | {"case.yaml": case, "seed.sh": seed})
    with FakeApi([*JUDGES, {"turns": [*turns, "Done."]}]) as api:
        options = {"runs": 1, "scaffold": True, "allow_tools": ["Write", "Bash"]}
        # For a later model, the scripted API would spend most of the time checking signatures.
        options["model"] = "claude-sonnet-4-6"
        document = run_suite(scratch / "demo", environ=clean_env(scratch, api.url), **options)
    (run,) = document.cases[0].arms["with"]
    assert run.passed, run
    return run.seconds


def commands(scratch, cases):
    plugin = scratch / "demo"
    write_tree(plugin, race.suite(cases))
    with FakeApi(race.MODEL) as api:
        for shard in (1, 2):
            evaluate(plugin, {"shard": f"{shard}/2"}, api.url)
            (scratch / "out").rename(scratch / f"shard-{shard}")
        api.requests.clear()
        found = {"a fully reused pass": evaluate(plugin, {"reuse": True}, api.url)[0]}
        assert not api.requests
        for words in COMMANDS:
            command = [BIN / "plugineval", *words.split()]
            found[f"plugineval {command[1]}"] = timed(command, scratch, api.url)
        shutil.copytree(plugin, scratch / "before", ignore=shutil.ignore_patterns("results"))
        with (plugin / "skills/commit-message/SKILL.md").open("a") as skill:
            skill.write("A harmless edit.\n")
        gate = {"against": scratch / "before", "no-regression": True}
        found["the gate, after a harmless edit"] = evaluate(plugin, gate, api.url)[0]
    assert not any(result.code for result in found.values()), found
    return {name: result.seconds for name, result in found.items()}


def in_scratch(function, *args):
    with tempfile.TemporaryDirectory() as scratch:
        return function(Path(scratch), *args)


def main():
    print("| Feature | Inputs | Small | Large |\n|---|---|---|---|")
    in_scratch(one_run, "turns", 3, ANY, None)  # so that no row pays for the imports
    for name, (grows, grader, tool) in FEATURES.items():
        small, large = (in_scratch(one_run, grows, size, grader, tool) for size in SIZES[grows])
        print(f"| {name} | {LABELS[grows]} | {small:.2f} s | {large:.2f} s |", flush=True)
    small, large = (in_scratch(commands, cases) for cases in (20, 500))
    for name in small:
        print(f"| {name} | 20, 500 cases | {small[name]:.2f} s | {large[name]:.2f} s |")
