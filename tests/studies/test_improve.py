"""`plugineval improve` end to end, against a scripted model that reads the plugin's text."""

import json
import os
import re
import signal
import subprocess

import pytest

from pytest_plugineval.cli.main import main
from tests.harness import call, until

ORIGINAL = "---\nname: helper\ndescription: Helps with paperwork.\n---\nBe brief.\n"
SIBLING = "---\nname: travel\ndescription: Books a flight.\n---\nBook it.\n"
QUERIES = {
    "helper": [f"Total up invoice number {n} from last month for me" for n in range(11, 15)],
    "travel": ["Find me a flight to Oslo"],
    "none": ["What is 17 times 23?", "Name a colour."],
}
BETTER = "<description>Helps with any invoice.</description>"
SIGN_OFF = "<old>Be brief.</old>\n<new>Be brief. Always sign off.</new>"
ONE_PROPOSAL = ("--rounds=1", "--proposals=1")


class Model:
    """Picks every skill whose line in the list shares a topic with the request."""

    def __init__(self, project):
        self.project = project
        self.proposals = [BETTER]
        self.questions = []
        project.api.refuse = self.answer

    def answer(self, request):
        if "You grade one piece" in request.text:
            verdict = "PASS" if "Regards" in request.text else "FAIL"
            return {"text": f"It ends abruptly, and lacks the code word QUOKKA.\n{verdict}"}
        if request.body.get("tools"):
            return self.act(request)
        self.questions.append(request.text)
        return {"text": self.proposals[(len(self.questions) - 1) % len(self.proposals)]}

    def act(self, request):
        asked = request.sent_blocks[-1].get("text", "")
        if "Letter" in request.text:
            if len(request.messages) == 1 and "unaided" not in request.text:
                return call("Skill", skill="demo:helper")
            return {"text": "Done. Regards" if "sign off" in request.text else "Done."}
        listed = re.findall(r"- (demo:\w+): (.*)", request.text)
        topics = [topic for topic in ("invoice", "flight") if topic in asked.split("\n")[-1]]
        chosen = [name for name, line in listed if any(topic in line for topic in topics)]
        return (
            {"calls": [call("Skill", skill=name) for name in chosen]} if chosen else {"text": "No."}
        )


@pytest.fixture
def model(project):
    project.write({"skills/helper/SKILL.md": ORIGINAL, "skills/travel/SKILL.md": SIBLING})
    project.write({"evals/triggers.yaml": QUERIES})
    return Model(project)


@pytest.fixture
def improve(project, monkeypatch, capsys):
    def run(*args):
        with monkeypatch.context() as patch:
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in project.env.items():
                patch.setenv(name, value)
            code = main(["improve", str(project.root), f"--output-dir={project.out}", *args])
        return subprocess.CompletedProcess(args, code, *capsys.readouterr())

    return run


def result_of(project):
    return json.loads((project.out / "improve.json").read_text())


def write_letters(project, count=4):
    graders = [
        {"name": "closing", "type": "regex", "pattern": "Rega[r]ds"},
        {"name": "tone", "type": "llm", "criteria": "PASS if it is polite or says QUOKKA."},
    ]
    for number in range(count):
        project.case(
            f"letter-{number}",
            graders,
            top={"runs": 1},
            prompt=f"Letter {number}.",
            allowed_tools=["Skill"],
        )


def test_a_better_description_becomes_a_patch_that_applies(project, model, improve):
    skill = project.root / "skills/helper/SKILL.md"
    subprocess.run(["git", "init", "-q", project.top], check=True, env=project.env)
    done = improve(*ONE_PROPOSAL, f"--json={project.top / 'copy.json'}")
    result = result_of(project)
    assert done.returncode == 0
    assert done.stdout.startswith("About ")
    assert "It stops at $5.00" in done.stdout
    assert result["result"] == "patch"
    assert result == json.loads((project.top / "copy.json").read_text())
    assert result["confirmation"]["before"] == pytest.approx(1 / 3)
    assert result["confirmation"]["after"] == 1
    assert result["confirmation"]["interval"]["low"] < 2 / 3
    assert result["regression"]["checked"] == 7
    assert "+description: Helps with any invoice." in (project.out / "improve.html").read_text()
    assert skill.read_text() == ORIGINAL
    assert not list(project.tmp.iterdir())

    (question,) = model.questions
    held_out = [case["prompt"] for case in result["confirmation"]["cases"]]
    shown = [query for query in QUERIES["helper"] + QUERIES["none"] if query in question]
    assert sorted(shown + held_out) == sorted(QUERIES["helper"] + QUERIES["none"])

    subprocess.run(result["applyWith"], shell=True, check=True, env=project.env)
    assert skill.read_text() == ORIGINAL.replace("paperwork", "any invoice")
    improve()
    assert result_of(project)["ending"] == "nothing fails"
    assert not (project.out / "improve.patch").exists()


def test_a_wording_that_changes_nothing_finds_no_gain(project, model, improve):
    model.proposals = ["<description>Helps with <b>forms</b>.</description>"]
    done = improve(*ONE_PROPOSAL)
    assert done.returncode == 0
    assert "no gain found" in done.stdout
    assert "patch" not in result_of(project)
    assert "<b>forms" not in (project.out / "improve.html").read_text()


def test_taking_a_siblings_query_is_refused_though_the_sibling_fires_too(project, model, improve):
    model.proposals = ["<description>Helps with any invoice or flight.</description>"]
    improve(*ONE_PROPOSAL)
    result = result_of(project)
    assert result["confirmation"]["confirmed"]
    assert result["result"] == "no gain found"
    assert result["regression"]["cases"] == ["travel/find-me-a-flight-to-oslo"]


def test_proposals_that_break_a_rule_are_never_run(project, model, improve):
    wordings = [f"Use for: {QUERIES['helper'][0].upper()}", "An invoice. " * 100, "invoice --- x"]
    model.proposals = [*(f"<description>{each}</description>" for each in wordings), "Sorry."]
    improve("--rounds=1", "--proposals=4")
    result = result_of(project)
    refusals = " ".join(each["refusal"] for each in result["proposals"])
    assert result["ending"] == "no usable proposal"
    assert "pastes in a test prompt" in refusals
    assert "outgrows its room" in refusals
    assert "break the frontmatter" in refusals
    assert "holds no description" in refusals
    assert result["runs"] == 6 * 2 + 4


def test_a_description_may_not_push_another_out_of_the_list(project, model, improve):
    project.write({"skills/travel/SKILL.md": SIBLING.replace("flight.", "flight." + " x" * 700)})
    model.proposals = [f"<description>{'An invoice. ' * 50}</description>"]
    improve(*ONE_PROPOSAL, "--model=claude-haiku-4-5")
    (proposal,) = result_of(project)["proposals"]
    assert "outgrows its room" in proposal["refusal"]


@pytest.mark.parametrize("flags", [[], ["--body"]])
def test_too_few_cases_cost_nothing(project, model, improve, flags):
    project.write({"evals/triggers.yaml": {"helper": QUERIES["helper"][:3]}})
    write_letters(project, count=3)
    done = improve(*flags)
    assert done.returncode == 1
    assert "init --draft" in done.stderr
    assert not project.api.requests


def test_a_body_is_edited_without_sight_of_the_graders(project, model, improve):
    write_letters(project)
    project.case("alone", top={"runs": 1}, prompt="Letter, unaided.")
    model.proposals = [SIGN_OFF]
    improve("--body", *ONE_PROPOSAL)
    result = result_of(project)
    (question,) = model.questions
    assert result["result"] == "patch"
    assert "+Be brief. Always sign off." in result["patch"]
    assert "alone" not in result["training"] + result["heldOut"]
    assert "It ends abruptly" in question
    assert "QUOKKA" not in question
    assert "Rega" not in question
    assert len(re.findall(r"Letter \d", question)) == 2


def test_an_expected_output_is_kept_from_the_proposer(project, model, improve):
    entry = {"expected_output": "Ends on a haiku.", "expectations": ["It closes well."]}
    entries = [{"id": number, "prompt": f"Note {number}."} | entry for number in range(4)]
    project.write({"skills/helper/evals/evals.json": {"skill_name": "helper", "evals": entries}})

    def answer(request):
        if "numbered list of checks" in request.text:
            return {"text": '{"check": 1, "reason": "Curt, with no haiku.", "verdict": "FAIL"}'}
        if request.body.get("tools") and len(request.messages) == 1:
            return call("Skill", skill="demo:helper")
        return model.answer(request)

    project.api.refuse = answer
    improve("--body", *ONE_PROPOSAL)
    (question,) = model.questions
    assert "Curt, with no [withheld]." in question
    assert "haiku" not in question
    assert "closes" not in question


def test_edits_to_a_body_are_bounded(project, model, improve):
    write_letters(project)
    edits = ["sign off " * 300, "Run !`date` and sign off."]
    model.proposals = [f"<old></old><new>{each}</new>" for each in edits]
    model.proposals += ["<old>Absent.</old><new>x</new>", SIGN_OFF * 5]
    improve("--body", "--rounds=1", "--proposals=4")
    refusals = " ".join(each["refusal"] for each in result_of(project)["proposals"])
    assert "more than 1500 characters" in refusals
    assert "shell command" in refusals
    assert "exactly once" in refusals
    assert "1 to 4 edits" in refusals


def test_it_stops_at_the_ceiling_and_goes_on_from_the_store(project, model, improve):
    project.api.usage = {"input_tokens": 10_000, "output_tokens": 10}
    stopped = improve(*ONE_PROPOSAL, "--max-cost-usd=0.5")
    first = result_of(project)
    assert stopped.returncode == 2
    assert first["partialReason"] == "cost_ceiling"
    assert first["result"] == "undecided"

    improve(*ONE_PROPOSAL)
    second = result_of(project)
    assert second["result"] == "patch"
    assert second["reusedRuns"] == first["runs"]
    assert len(model.questions) == 1


def test_lost_runs_decide_nothing(project, model, improve):
    project.api.refuse = lambda request: {"status": 400, "message": "scripted refusal"}
    done = improve()
    assert done.returncode == 1
    assert result_of(project)["result"] == "undecided"


def test_sigterm_leaves_a_partial_result_and_no_folder(project, model):
    project.api.latency = 60
    flags = ["improve", project.root, f"--output-dir={project.out}"]
    with project.start("plugineval", *flags) as process:
        until(lambda: project.api.requests)
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    assert process.returncode == 143
    assert result_of(project)["partialReason"] == "interrupted"
    assert not list(project.tmp.iterdir())
