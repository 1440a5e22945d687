"""`plugineval label` and `plugineval calibrate`, against a scripted judge.

Every label here is model-labelled, and no reply is a real model's.
"""

import contextlib
import io
import json
import os
import random
import shutil
from types import SimpleNamespace

import pytest
import yaml
from PIL import Image

from pytest_plugineval.cli.main import main
from pytest_plugineval.reports import markdown, terminal
from pytest_plugineval.studies.calibrate.answer import Answer
from pytest_plugineval.studies.calibrate.label_file import add_label, read_labels
from tests.harness import JUDGED, call

GRADER = "evals/main/graders/tone.md"
LABELS = "evals/main/graders/tone.labels.yaml"
# It goes by one word until the rubric is made STRICT, and cannot make up its mind on another.
JUDGE = [
    {"has": ["RUBRIC", "STRICT", "RUDE"], "cycle": ["It is rude.\nFAIL"]},
    {"has": ["RUBRIC", "ZORB"], "cycle": ["It has the word.\nPASS"]},
    {"has": ["RUBRIC", "DOUBTFUL"], "cycle": ["Just.\nPASS", "Hardly.\nFAIL", "Hardly.\nFAIL"]},
    {"has": ["RUBRIC"], "cycle": ["It lacks the word.\nFAIL"]},
]
AGENT = [{"has": ["SKILL-LISTED"], "turns": ["ZORB"]}, {"turns": ["DOUBTFUL \x1b[2J"]}]
FOUR = """\
labels:
  - {label: pass, evidence: ZORB}
  - {label: fail, evidence: RUDE ZORB <b>, note: rude}
  - {label: pass, evidence: Fine in other words}
  - {label: fail, evidence: Nothing}
"""
RULINGS = '{"check": 1, "reason": "a", "verdict": "PASS"}\n{"check": 2, "verdict": "FAIL"}'


@pytest.fixture
def cli(project, monkeypatch):
    """Runs `plugineval` in this process, in a cleared environment."""

    def run(command, *args, keys="", target=None):
        output = io.StringIO()
        if command == "calibrate":
            args = (*args, "--output-dir", project.out)
        with monkeypatch.context() as patch:
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in project.env.items():
                patch.setenv(name, value)
            patch.setattr("sys.stdin", io.StringIO(keys))
            with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                code = main([command, str(target or project.root), *map(str, args)])
        return SimpleNamespace(code=code, text=output.getvalue())

    return run


@pytest.fixture
def tone(project):
    project.write({"evals/main/prompt.md": "ASK-main.", GRADER: "---\ntype: llm\n---\nRUBRIC"})
    project.script(*JUDGE, *AGENT)
    return project


def calibration(project):
    return json.loads((project.out / "calibrate.json").read_text())


def only_judge(project):
    (grader,) = calibration(project)["graders"]
    (judge,) = grader["judges"]
    return judge


def questions(project):
    return {json.dumps([each["system"], each["messages"]]) for each in project.judge_requests}


def png():
    data = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(data, "PNG")
    return data.getvalue()


def test_a_pass_reports_each_graders_share_of_split_votes(tone):
    document = tone.run(runs=1)
    (counted,) = tone.document["splitVotes"]
    assert (counted["grader"], counted["split"], counted["gradings"]) == ("tone", 1, 2)
    assert counted["share"] == 0.5
    share = "tone in main 1 of 2 (50%)"
    assert share in terminal.summary(document, width=120, color=False)
    assert share in markdown.summary(document)
    assert share in (tone.out / "report.html").read_text()


def test_labelling_is_blind_starts_with_split_votes_and_outlives_the_results(tone, cli):
    tone.run(runs=1, output_dir=None)
    shown = cli("label", keys="what\np\nu\nf too vague\n").text
    assert shown.index("DOUBTFUL") < shown.index("ZORB")
    for hidden in ("Hardly", "FAIL", "without", "\x1b"):
        assert hidden not in shown
    assert "1 answer to label" in cli("label", keys="p\n").text
    assert "Every saved answer has a label" in cli("label").text
    written = yaml.safe_load((tone.root / LABELS).read_text())["labels"]
    assert [each["label"] for each in written] == ["fail", "pass"]
    assert written[0]["note"] == "too vague"

    shutil.rmtree(tone.root / "evals/results")
    tone.write({GRADER: "---\ntype: llm\n---\nRUBRIC, reworded"})
    tone.script({"cycle": ["Fine.\nPASS"]})
    assert cli("calibrate").code == 0
    assert only_judge(tone)["agreed"] == 1
    assert only_judge(tone)["flipped"] == 1


def test_labels_are_no_grader_and_no_change(tone, tmp_path):
    tone.run(runs=1, ablation="none")
    earlier = shutil.copytree(tone.root, tmp_path / "earlier" / "demo")
    tone.write({LABELS: FOUR})
    tone.script()
    document = tone.run(runs=1, ablation="none", reuse=True)
    assert [grader.name for grader in document.cases[0].graders] == ["tone"]
    assert not document.warnings
    assert not tone.api.requests
    assert tone.run(changed=str(earlier)).suite.unchanged == ["main"]


def test_a_calibration_saved_in_the_plugin_retires_no_run(tone, cli):
    tone.run(runs=1, ablation="none")
    cli("calibrate", "--json", tone.root / "skills/helper/judge.json")
    assert tone.run(runs=1, ablation="none", reuse=True).reuse.runs == 1


def test_labels_written_by_hand_may_stand_for_a_trace_or_mock_calls(project, cli):
    focuses = ("trace", "mock_calls")
    project.case(graders=[JUDGED | {"name": each, "focus": each} for each in focuses])
    labels = [
        {"label": "pass", "grader": "trace", "evidence": "I say ZORB."},
        {"label": "pass", "grader": "mock_calls", "evidence": '{"tool":"ZORB"}'},
    ]
    project.write({"evals/main/case.labels.yaml": {"labels": labels}})
    project.script(*JUDGE)
    assert cli("calibrate", "--min-agreement", "1").code == 0
    assert calibration(project)["models"][0]["agreed"] == 2


def test_agreement_mistakes_the_gate_and_what_an_edit_flips(tone, cli):
    tone.write({LABELS: FOUR})
    first = cli("calibrate", "--min-agreement", "0.75")
    judge = only_judge(tone)
    assert first.code == 1
    assert not tone.agent_requests
    assert judge["agreement"] == 0.5
    assert judge["interval"] == pytest.approx({"low": 0.15, "high": 0.85}, abs=0.001)
    assert (judge["falsePasses"], judge["falseFails"]) == (1, 1)
    assert f'False pass: {LABELS}:3 "RUDE ZORB <b>"' in first.text
    assert "It lacks the word." in first.text
    assert "RUDE ZORB &lt;b&gt;" in (tone.out / "calibrate.html").read_text()

    tone.write({GRADER: "---\ntype: llm\n---\nRUBRIC STRICT"})
    assert cli("calibrate", "--min-agreement", "75%").code == 0
    tone.script()
    again = cli("calibrate")
    assert "1 of 4 verdicts flipped: 1 now right, 0 now wrong" in again.text
    assert not tone.api.requests
    assert only_judge(tone)["costPerAnswerUsd"] > 0
    assert (tone.root / LABELS).read_text() == FOUR


def test_judges_are_ranked_by_agreement_and_then_cost(tone, cli):
    tone.write({LABELS: "- {label: pass, evidence: ZORB}\n- {label: fail, evidence: Nothing}\n"})
    shown = cli("calibrate", "--judge-model", "opus,haiku").text
    cheap, dear = calibration(tone)["models"]
    assert "haiku" in cheap["model"]
    assert cheap["costPerAnswerUsd"] < dear["costPerAnswerUsd"]
    assert {each["model"] for each in tone.judge_requests} == {cheap["model"], dear["model"]}
    assert "may be chance" in shown


def test_with_no_labels_the_controls_must_fail(tone, cli):
    assert cli("calibrate").code == 0
    assert only_judge(tone)["controls"] == 4
    assert "agreement" not in only_judge(tone)
    tone.script({"has": ["successfully"], "cycle": ["It says so.\nPASS"]}, *JUDGE)
    fooled = cli("calibrate", "--fresh")
    assert fooled.code == 1
    assert "Control passed: a bare claim of success" in fooled.text
    assert "needs labels" in cli("calibrate", "--min-agreement", "0.5").text


def test_the_ceiling_stops_it_and_the_same_command_goes_on(tone, cli):
    tone.write({LABELS: FOUR})
    assert cli("calibrate", "--max-cost-usd", "0.000001").code == 2
    assert only_judge(tone)["judged"] < 4
    assert cli("calibrate").code == 0
    assert len(tone.judge_requests) == 8


def test_a_refused_key_leaves_a_partial_result(tone, cli):
    tone.script({"cycle": [{"status": 401}]})
    refused = cli("calibrate")
    assert refused.code == 2
    assert "API error 401" in refused.text
    assert calibration(tone)["partialReason"] == "auth_failed"


def test_an_answer_with_no_verdict_is_in_no_figure(tone, cli):
    tone.write({LABELS: FOUR})
    tone.script({"has": ["RUDE"], "cycle": ["Hmm."]}, *JUDGE)
    assert cli("calibrate").code == 1
    assert only_judge(tone)["judged"] == 3
    assert only_judge(tone)["falsePasses"] == 0


def test_every_kind_of_grader_is_asked_just_what_the_pass_asked(project, cli):
    def llm(name, focus):
        return {"name": name, "type": "llm", "criteria": f"RUBRIC {name}", "focus": focus}

    graders = [
        llm("steps", "trace"),
        llm("names", "files"),
        llm("text", {"source": "file", "path": "out/a.txt"}),
        llm("image", {"source": "file", "path": "art/red.png"}),
        {"name": "old", "type": "baseline", "criteria": "RUBRIC", "baseline_file": "old.jsonl"},
        {"name": "score", "type": "llm-judge", "promptExtension": "SCORE this answer"},
    ]
    project.case(graders=graders)
    example = "evals/main/dataset/examples/one"
    project.write(
        {
            "evals/main/old.jsonl": '{"type": "result"}',
            f"{example}/input/arguments.json": {},
            f"{example}/input/art/red.png": png(),
            f"{example}/expected/output.json": {"total": 3},
        }
    )
    judges = [
        {"has": ["SCORE"], "cycle": ['{"score": 0.8}']},
        {"has": ["RUBRIC"], "cycle": ["PASS"]},
    ]
    write = call("Write", file_path="out/a.txt", content="one \n\ttwo\n\n")
    project.script(*judges, {"turns": [write, '{"total": 3}']})
    project.run(runs=1, ablation="none", allow_tools=["Write"])
    asked = questions(project)
    assert len(asked) == 6

    assert "Saved 6 labels" in cli("label", "--results", project.out, keys="p\n" * 6).text
    shutil.rmtree(project.root / "evals/results")
    project.script(*judges)
    assert cli("calibrate", "--min-agreement", "1").code == 0
    assert questions(project) == asked


def test_checks_share_requests_and_keep_their_labels_when_moved(project, cli):
    def write_checks(*checks):
        evals = [{"id": 1, "prompt": "ASK.", "expectations": checks}]
        project.write({"skills/helper/evals.json": {"skill_name": "helper", "evals": evals}})

    write_checks("It gives a total", "It is short")
    judge = {"has": ["<checks>"], "cycle": [RULINGS]}
    write = call("Write", file_path="long.txt", content="line\n" * 5000)
    project.script(judge, {"turns": [write, "Done."]})
    project.run(runs=1, ablation="none")
    asked = questions(project)
    cli("label", "--results", project.out, keys="p\nf\n")
    project.script(judge)
    assert cli("calibrate", "--min-agreement", "1").code == 0
    assert questions(project) == asked
    assert len(project.judge_requests) == 2

    # These labels lie in the skill's own folder, and would be a change to it if they were seen.
    project.script(judge)
    assert project.run(runs=1, ablation="none", reuse=True).reuse.runs == 1

    write_checks("It is short", "Something else entirely")
    shown = cli("calibrate").text
    moved, new = calibration(project)["graders"]
    assert [answer["label"] for answer in moved["judges"][0]["answers"]] == ["fail"]
    assert new["judges"][0]["labels"] == 0
    assert "no check reads `It gives a total`" in shown


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{label: good, evidence: a}", ":3: `label`: write pass or fail"),
        ("{label: pass}", ":3: `evidence` is missing"),
        ("{label: pass, evidnce: a}", "did you mean `evidence`?"),
        ("{label: fail, evidence: ZORB}", ":3: line 2 gives this answer the other label"),
        ("{label: pass, evidence: a, grader: tones}", "did you mean `tone`?"),
        ("{label: pass, evidence: a, files: {../x: b}}", "relative to the workspace"),
        ("{label: pass, evidence: a, attachments: {x: ../prompt.md}}", "must be a file inside"),
    ],
)
def test_a_mistake_in_a_label_is_named_before_anything_is_spent(tone, cli, entry, message):
    tone.write({LABELS: f"labels:\n- {{label: pass, evidence: ZORB}}\n- {entry}\n"})
    refused = cli("calibrate")
    assert refused.code == 1
    assert message in refused.text
    assert not tone.api.requests


@pytest.mark.parametrize("start", ["", "labels: []\n", f"# Mine.\n{FOUR}"])
def test_any_text_is_read_back_exactly_and_the_authors_lines_stay(tmp_path, start):
    pieces = [
        "\n",
        "\n\n",
        " ",
        "\t",
        "\r",
        "a",
        "null",
        "1.0",
        "- ",
        ": ",
        "#",
        "...",
        "---",
        "é😀",
    ]
    pieces += ["\x1b", "\x85", "\u2028", "\ufeff", '"', "'", "|"]
    chance = random.Random(0)
    texts = ["".join(chance.choices(pieces, k=chance.randrange(6))) for _ in range(60)]
    path = tmp_path / "tone.labels.yaml"
    path.write_text(start)
    for text in texts:
        add_label(tmp_path / "tone.md", {"label": "pass"}, Answer(text), None)
    assert [each.answer.evidence for each in read_labels(path)][-len(texts) :] == texts
    assert FOUR not in start or path.read_text().startswith(start)
