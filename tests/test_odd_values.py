"""One case's or one reply's oddity costs that case or run at most, and never the suite."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_plugineval.errors import FileError
from pytest_plugineval.files import read_json
from pytest_plugineval.jsontext import parse_received, parse_written
from tests.harness import WORD, call

HUGE = "9" * 5000
ODDITIES = {
    "long": (HUGE, "put it in quotes"),
    "nan": ("NaN", "JSON has no NaN"),
    "infinite": ("-Infinity", "JSON has no -Infinity"),
    "overflow": ("1e999", "too large"),
    "deep": ("[" * 300 + "]" * 300, "flatten it"),
    "deeper": ("[" * 50_000 + "]" * 50_000, "flatten it"),
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@pytest.mark.quick
@given(VALUES)
def test_ordinary_json_reads_as_it_was(value):
    assert parse_written(json.dumps(value)) == value
    assert parse_received(json.dumps(value)) == value


@pytest.mark.quick
@pytest.mark.parametrize("name", ODDITIES)
def test_a_file_names_the_line_and_the_cure(tmp_path, name):
    oddity, cure = ODDITIES[name]
    path = tmp_path / "output.json"
    path.write_text(f'{{\n"decoy": "\\" NaN [[ 1e999",\n"odd": {oddity}\n}}')
    with pytest.raises(FileError, match=f"output.json:3: .*{cure}"):
        read_json(path)


def strictly_read(project):
    text = (project.out / "aggregate-result.json").read_text()
    return {case["name"]: case for case in parse_written(text)["cases"]}


def test_odd_files_cost_only_their_own_cases(project):
    project.case("sound")
    for name, (oddity, _) in ODDITIES.items():
        project.case(f"expected-{name}")
        project.case(f"history-{name}", context={"history_file": "h.jsonl"})
        baseline = {"name": "b", "type": "baseline", "baseline_file": "b.jsonl", "criteria": "x"}
        project.case(f"baseline-{name}", [baseline])
        line = f'{{"type": "user", "message": {{"role": "user", "content": "x"}}, "n": {oddity}}}'
        files = {
            f"evals/expected-{name}/expected/output.json": oddity,
            f"evals/history-{name}/h.jsonl": line,
            f"evals/baseline-{name}/b.jsonl": line,
        }
        project.write(files)
    for index, oddity in enumerate((HUGE, "9" * 100, ".nan", "1e999", "[" * 300 + "]" * 300)):
        for key in ("runs", "max_turns", "timeout_seconds"):
            project.write({f"evals/{key}-{index}/prompt.md": f"---\n{key}: {oddity}\n---\nHi"})
            project.write({f"evals/{key}-{index}/graders/g.md": "---\ntype: regex\n---\nx"})
        for key in ("weight", "min", "max"):
            grader = f"---\ntype: tool_used\ntool: Read\n{key}: {oddity}\n---\n"
            project.write({f"evals/{key}-{index}/prompt.md": "Hi"})
            project.write({f"evals/{key}-{index}/graders/g.md": grader})
    project.says("ZORB")
    project.run(runs=1, ablation="none")
    cases = strictly_read(project)
    assert cases["sound"]["passed"]
    assert all("output.json:1" in cases[f"expected-{name}"]["error"] for name in ODDITIES)


def test_odd_replies_cost_only_their_own_runs(project):
    project.case("sound")
    rules = []
    diff = {"name": "diff", "type": "exact-diff"}
    scored = {"name": "scored", "type": "llm-judge", "promptExtension": "Score this well."}
    for name, (oddity, _) in ODDITIES.items():
        project.case(f"says-{name}", [diff])
        project.write({f"evals/says-{name}/expected/output.json": {"n": HUGE}})
        rules.append({"has": [f"ASK-says-{name}."], "turns": [f'{{"n": {oddity}}}']})
        project.case(f"judge-{name}", [WORD, scored | {"docLabel": f"ODD-{name}"}])
        rules.append({"has": [f"ODD-{name}."], "cycle": [f'{{"score": {oddity}}}']})
    project.script(*rules, {"turns": ["ZORB"]})
    project.run(runs=1, ablation="none")
    cases = strictly_read(project)
    assert [name for name in cases if cases[name]["passed"]] == ["says-long", "sound"]
    lost = [name for name in cases if cases[name]["arms"]["with"][0].get("lost")]
    assert lost == sorted(f"judge-{name}" for name in ODDITIES)


def test_an_odd_tool_input_costs_only_its_own_run(project):
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "0"
    project.case("sound")
    inputs = {"long": 10**4200, "nan": float("nan"), "deep": json.loads("[" * 300 + "]" * 300)}
    rules = []
    for name, value in inputs.items():
        project.case(name, allowed_tools=["Glob"])
        turns = [call("Glob", pattern="*", odd=value), "ZORB"]
        rules.append({"has": [f"ASK-{name}."], "turns": turns})
    project.script(*rules, {"turns": ["ZORB"]})
    project.run(runs=1, ablation="none", record=True)
    cases = strictly_read(project)
    assert [name for name in cases if cases[name]["passed"]] == ["long", "sound"]
