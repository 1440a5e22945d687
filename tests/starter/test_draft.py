"""`init --draft` with a scripted writer, and what `check` says of plain `init`."""

import json
import shlex

import pytest

from tests.harness import PASSING_JUDGE, call
from tests.starter.commands import documented, plugineval

BODY = "Always end each summary with the word ZORB on its own line."
GRADERS = [
    {"name": "word", "type": "regex", "pattern": "ZORB"},
    {"name": "port", "type": "llm", "criteria": "RUBRIC"},
]
GOOD = {
    "name": "Sums up",
    "prompt": "Sum up conf/app.ini: no: more",
    "files": {"conf/app.ini": "port = 81\n"},
    "graders": GRADERS,
}
QUERIES = {"triggers": ["Sum this up: it's #1"], "near_misses": ["Sum 2 and 3"]}


def writes(project, *drafts):
    project.write({"skills/helper/SKILL.md": f"---\ndescription: Sums things up\n---\n{BODY}"})
    replies = [
        each if isinstance(each, str) else f"```json\n{json.dumps(each)}\n```" for each in drafts
    ]
    project.script({"cycle": replies})


def written(project):
    evals = project.root / "evals"
    files = [path for path in evals.rglob("*") if path.is_file()]
    return {str(path.relative_to(evals)): path.read_text() for path in files}


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_the_recipe(project, engine):
    writes(project, {"cases": [GOOD]} | QUERIES)
    code, output = plugineval(project, *shlex.split(documented("--draft")))
    assert code == 0, output
    assert "for at most $1.00" in output
    assert BODY in json.dumps(project.api.requests)
    texts = [text for name, text in written(project).items() if name.endswith(".yaml")]
    assert [text[:15] for text in texts] == ["# Model-written"] * 2
    code, output = plugineval(project, "check")
    assert "3 of 3 cases load; 0 errors" in output
    assert "Warnings" not in output
    read = call("Read", file_path="<<cwd>>/conf/app.ini")
    turns = [call("Skill", skill="demo:helper"), read, "<<result>> ZORB"]
    project.script(PASSING_JUDGE, {"turns": turns})
    assert project.one(tag=["model-written"], engine=engine).score == 1
    assert "port = 81" in json.dumps(project.judge_requests)


def test_unsound_cases_are_rejected_and_the_model_is_told_why(project):
    flawed = {
        "names the skill": {"prompt": "Use the helper skill on this"},
        "looks for 'ZORB'": {"prompt": "Sum up, and say ZORB"},
        "quoting the skill": {"prompt": "Always end each summary with the word I like"},
        "plain relative": {"files": {"../../x": ""}},
        "cannot be written": {"files": {"a": "", "a/b": ""}},
        "fewer than two": {"graders": GRADERS[:1]},
        "is not one of": {"graders": [*GRADERS, {"name": "c", "type": "command", "run": "ls"}]},
        "not a JavaScript regex": {"graders": [GRADERS[0] | {"pattern": "("}, GRADERS[1]]},
        "cannot fail": {"graders": [GRADERS[0] | {"pattern": ".*"}, GRADERS[1]]},
    }
    first = {"cases": [GOOD | each for each in flawed.values()], "triggers": ["Run /helper"]}
    writes(project, first, {"cases": [GOOD]} | QUERIES)
    assert plugineval(project, "init", "--draft")[0] == 0
    feedback = project.api.requests[1]["messages"][0]["content"]
    assert [reason for reason in flawed if reason not in str(feedback)] == []
    assert sum(name.endswith("case.yaml") for name in written(project)) == 1
    assert "/helper" not in written(project)["drafts/helper/triggers.yaml"]


def test_a_draft_is_neither_overwritten_nor_paid_for_again(project):
    writes(project, {"cases": [GOOD]} | QUERIES)
    project.write({"evals/drafts/helper/mine.txt": "Mine."})
    assert plugineval(project, "init", "--draft")[0] == 0
    assert written(project) == {"drafts/helper/mine.txt": "Mine."}
    assert project.api.requests == []


@pytest.mark.parametrize("ceiling", ["0", "0.01"])
def test_no_request_could_pass_the_ceiling(project, ceiling):
    writes(project, {"cases": [GOOD]})
    assert plugineval(project, "init", "--draft", "--max-cost-usd", ceiling)[0] == 2
    assert project.api.requests == []


def test_the_ceiling_holds_over_many_skills(project):
    project.write({f"skills/s{n}/SKILL.md": "---\ndescription: d\n---\nb" for n in range(6)})
    usage = {"input_tokens": 1000, "output_tokens": 12_000}
    project.script({"cycle": [{"text": "No.", "usage": usage}]})
    code, output = plugineval(project, "init", "--draft", "--max-cost-usd=0.5")
    assert code == 2
    assert 0.25 < float(output.partition("Spent $")[2][:4]) <= 0.5


def test_a_command_and_a_projects_skill_are_drafted_too(project):
    writes(project, {"cases": [GOOD]} | QUERIES)
    project.write({"commands/ship.md": "Ship it."})
    assert plugineval(project, "init", "ship", "--draft", "--eval-dir=qa")[0] == 0
    assert "/demo:ship Sum" in (project.root / "qa/drafts/ship/ship-sums-up/case.yaml").read_text()
    project.root = project.top / "app"
    project.write({".claude/skills/sum/SKILL.md": "---\ndescription: Sums\n---\nBody"})
    assert plugineval(project, "init", "--draft")[0] == 0
    assert "; 0 errors" in plugineval(project, "check")[1]


def test_replies_that_are_no_draft_write_nothing(project):
    writes(project, "I would rather not.", '{"cases": 3}')
    assert plugineval(project, "init", "--draft")[0] == 1
    assert written(project) == {}


def test_check_says_what_is_still_inits_text(project):
    plugineval(project, "init")
    output = plugineval(project, "check")[1]
    assert "helper/prompt.md:1: the prompt is still init's unedited text" in output
    assert "quality.md:1: the rubric is still init's unedited text" in output
    assert "triggers.yaml:3: the prompt is still" in output
    rubric = "---\ntype: llm\n---\nIt is short."
    project.write({"evals/helper/prompt.md": "Mine.", "evals/helper/graders/quality.md": rubric})
    assert plugineval(project, "check")[1].count("unedited") == 1
