"""This project beside `claude plugin eval`, on one suite and one scripted model.

Each case runs 3 times in each of 2 arms. A with-arm run is three model turns (skill, file, answer),
a without-arm run is one, and every run has one judged grader. `claude plugin eval` runs at its
highest concurrency, 8; this project runs with its defaults. In the shell load every run also has a
scaffold and starts with three shell commands, each behind a hook.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.runners import evaluate
from tests.fake_api import FakeApi
from tests.harness import write_tree

# Each with its arguments and the least ratio that it should reach.
LOADS = {
    "120 runs, one-second replies": ({}, 10),
    "600 runs, instant replies": ({"cases": 100, "latency": 0}, 8),
    "6 runs": ({"cases": 1}, 1),
    "120 runs with shell and hooks": ({"shell": True}, 5),
    "120 runs, claude-code engine": ({"engine": "claude-code"}, 2.5),
}
SKILL = """---
name: commit-message
description: Drafts a git commit message in the house style (SKILL-LISTED).
---
Read ${CLAUDE_SKILL_DIR}/style.md, then write the message. Guide at=${CLAUDE_SKILL_DIR}/style.md
"""
GRADERS = {
    "fired": "---\ntype: tool_used\ntool: Skill\n---\n",
    "typed": "---\ntype: regex\n---\n^refactor: .* guide=yes$\n",
    "judged": "---\ntype: llm\n---\nRUBRIC-ONE: the subject line names the function.\n",
}
MODEL = [
    {"has": ["RUBRIC-ONE"], "cycle": ["PASS"]},
    {
        "has": ["SKILL-LISTED"],
        "turns": [
            {"tool": "Skill", "input": {"skill": "demo:commit-message"}},
            {"tool": "Read", "input": {"file_path": r"<<find:Guide at=(\S+)>>"}},
            r"refactor: rename <<find:(getUser\d+)>> guide=<<seen:GUIDE-READ>>",
        ],
    },
    {"turns": [r"Renamed <<find:(getUser\d+)>>"]},
]
SHELL_TURN = {"calls": [{"tool": "Bash", "input": {"command": c}} for c in ("ls", "pwd", "cat a")]}
HOOKS = '{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "cat >/dev/null"}]}]}}'
INPUT_PRICE = {
    "input_tokens": 1,
    "cache_creation_input_tokens": 1.25,
    "cache_read_input_tokens": 0.1,
}


def suite(cases, shell=False):
    files = {
        ".claude-plugin/plugin.json": '{"name": "demo"}',
        "skills/commit-message/SKILL.md": SKILL,
        "skills/commit-message/style.md": "GUIDE-READ\n" + "Keep the subject short.\n" * 80,
    }
    for n in range(cases):
        files[f"evals/case-{n:04}/prompt.md"] = (
            "---\nallowed_tools: [Read, Glob, Grep, Skill]\n---\n"
            f"Write a commit message for renaming getUser{n}.\n"
        )
        files |= {f"evals/case-{n:04}/graders/{name}.md": text for name, text in GRADERS.items()}
        if shell:
            files["hooks/hooks.json"] = HOOKS
            files[f"evals/case-{n:04}/seed.sh"] = "echo seeded > a\n"
            files[f"evals/case-{n:04}/case.yaml"] = (
                f'schema_version: "1.1"\nname: case-{n:04}\ncontext: {{scaffold_script: seed.sh}}\n'
            )
    return files


def measure(claude=None, cases=20, latency=1, shell=False, engine="api"):
    options = {"concurrency": 8} if claude else {"engine": engine}
    model = MODEL
    if shell:
        options |= {"scaffold": True, "allow-tools": "Bash"}
        model = [MODEL[0], *({**rule, "turns": [SHELL_TURN, *rule["turns"]]} for rule in MODEL[1:])]
    with tempfile.TemporaryDirectory() as scratch, FakeApi(model, latency) as api:
        write_tree(Path(scratch, "demo"), suite(cases, shell))
        result, document = evaluate(Path(scratch, "demo"), options, api.url, claude)
    totals = document["aggregates"]
    if (totals["casesPassed"], totals["meanDelta"]) != (cases, 0.5):
        sys.exit(f"{result.output[-2000:]}\nwrong result: {totals}")
    return result, sum(api.stats[kind] * rate for kind, rate in INPUT_PRICE.items())


def summary(measured):
    """The median seconds, the median billed tokens, and the times as text."""
    times = sorted(result.seconds for result, _ in measured)
    spread = f" ({times[0]:.1f} to {times[-1]:.1f})" if len(times) > 1 else ""
    return median(times), median(n for _, n in measured), f"{median(times):.1f} s{spread}"


def main(claude, rounds, only=""):
    print("| Load | `claude plugin eval` | This project | Ratio | Target | Billed input tokens |")
    print("|---|---|---|---|---|---|")
    for name, (load, target) in LOADS.items():
        if only not in name:
            continue
        # The runners take turns, so that a slow spell of the machine falls on both.
        pairs = [(claude and measure(claude, **load), measure(**load)) for _ in range(rounds)]
        ours, our_tokens, our_text = summary([pair[1] for pair in pairs])
        cells = ["not run", our_text, "", target, f"{our_tokens:,.0f}"]
        if claude:
            theirs, their_tokens, cells[0] = summary([pair[0] for pair in pairs])
            cells[2] = f"{theirs / ours:.2f}"
            cells[4] = f"{our_tokens / their_tokens:.0%} of theirs"
        print(f"| {name} | {' | '.join(map(str, cells))} |", flush=True)
