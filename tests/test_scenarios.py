"""Each scenario's verdicts equal those that `claude plugin eval` 2.1.358 gave for it.

NAME.yaml holds the plugin's `files`, the scripted `model` and the `options`; NAME.json holds the
verdicts. Where a scenario has `differs`, that says why this project answers otherwise on purpose,
and NAME.json holds this project's answer. `max_requests` bounds what may be sent. Under
`api: strict` only Claude's models are served, and a run may meet a refusal if it recovers.
"""

import json
import math
import shutil
from pathlib import Path
from statistics import fmean

import pytest
import yaml

from pytest_plugineval import UsageError
from tests.needs import needs

SCENARIOS = sorted((Path(__file__).parent / "scenarios").rglob("*.yaml"))
MANIFEST = {".claude-plugin/plugin.json": '{"name": "demo", "version": "0.1.0"}'}


def numbers(source, *keys):
    return {key: round(source[key], 4) for key in keys if source.get(key) is not None}


def verdicts(document):
    """What a CI gate can depend on; wording, times and costs are left out."""
    facts = {"exit": {"passed": 0, "failed": 1, "partial": 2}[document["outcome"]]}
    if document["partial"]:
        facts["partialReason"] = document["partialReason"]
    cases = [case for case in document["cases"] if case["arms"]["with"]]
    if cases:
        totals = document["aggregates"]
        if document["loadErrors"]:  # they count as 0 here, and are absent there
            totals = totals | {"overallScore": fmean(c["aggregates"]["score"] for c in cases)}
        facts["suite"] = numbers(totals, "overallScore", "casesPassed", "meanDelta")
    for case in cases:
        label = f"case {case['name']}"
        label += f" in {case['dir']}" if label in facts else ""
        facts[label] = numbers(case["aggregates"], "score", "passRate", "scoreWithout", "delta")
        for arm, runs in case["arms"].items():
            facts |= {f"{label} {arm}-{n}": run_verdicts(run) for n, run in enumerate(runs, 1)}
    return facts


def run_verdicts(run):
    facts = numbers(run, "score")
    facts |= {key: True for key in ("error", "aborted", "skippedPaidGraders") if run.get(key)}
    for grader in run["graders"]:
        verdict = "pass" if grader["passed"] else "fail"
        facts[f"grader {grader['name']}"] = verdict + ("" if grader["scored"] else ", unscored")
    return facts


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario(project, path):
    scenario = yaml.safe_load(path.read_text())
    given = scenario.get("options", {})
    options = {name.removeprefix("eval-").replace("-", "_"): given[name] for name in given}
    if "Bash" in str(options.get("allow_tools")):
        needs("bwrap")
    if "git " in str(scenario["files"]):
        needs("git")
    shutil.rmtree(project.root)
    project.write({k: v for k, v in (MANIFEST | scenario["files"]).items() if v is not None})
    project.script(*scenario.get("model", []))
    project.api.usage = scenario.get("usage")
    is_strict = scenario.get("api") == "strict"
    project.api.is_gateway = not is_strict
    project.env |= scenario.get("env", {})
    if path.stem == "regex-trace-json":  # it counts lines, and was recorded with no thinking
        project.env["ANTHROPIC_MODEL"] = "claude-sonnet-4-5"
    try:
        found = verdicts(project.run(**options).model_dump())
    except UsageError:
        found = {"exit": 1}
    assert found == json.loads(path.with_suffix(".json").read_text())
    assert is_strict or not project.api.faults
    assert len(project.api.requests) <= scenario.get("max_requests", math.inf)
