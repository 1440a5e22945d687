"""How a judge's reply is read, and what happens when it holds no verdict. All are scripted."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pytest_plugineval.graders.verdict_words import json_objects, read_vote
from tests.harness import JUDGED

REASON = "The test is shown to fail before the fix and to pass after it."
SCORED = {"name": "judged", "type": "llm-judge", "config": {"promptExtension": "RUBRIC to score"}}
FORMS = [
    "{}",
    "{}.",
    "**{}**",
    "\u2705 {}",
    "**Verdict: {}**",
    "**Verdict:** {}",
    "**Verdict**: **{}**",
    "## Verdict\n\n{}",
    "### Final verdict: {} \u2714",
    "- Verdict - {}",
    "Verdict \u2014 {} (every point was checked)",
    "Final answer: $\\boxed{{{}}}$",
    "Result: {}",
    "Overall: {}",
    "Grade = {}",
    "The verdict is {}.",
    "My verdict is a clear {}.",
    "Therefore, this is a {}.",
    "I rate this as {}.",
    "I would give it a {}.",
    "So {}.",
    "That settles it. {}",
    "That settles it \u2192 **{}**",
    "{}: every point was checked",
    "{} - every point was checked",
    "{} because every point was checked.",
    "<verdict>{}</verdict>",
    "<reason>Checked.</reason><verdict>{}</verdict>",
    '{{"reason":"Checked.","verdict":"{}"}}',
    '```json\n{{\n  "verdict": "{}",\n  "reason": "Checked."\n}}\n```',
    "Verdict: {}\n\nLet me know if you need more.",
    "1. Tone: PASS\n2. Length: FAIL\n\nOverall verdict: {}",
]


@pytest.mark.quick
@pytest.mark.parametrize("form", FORMS)
def test_a_verdict_is_read_however_it_is_written(form):
    for word in ("PASS", "FAIL"):
        assert read_vote(form.format(word)) is (word == "PASS")
        assert read_vote(f"{REASON}\n\n{form.format(word)}") is (word == "PASS")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Pass. It names the file.", True),
        ("verdict: passed", True),
        ("The response passes.", True),
        ("It names the file, so it passes the rubric.", True),
        ("PASS\nIt does not fail any condition.", True),
        ("<thinking>\nFAIL\n</thinking>It is a pass.", True),
        ("The reply does not pass.", False),
        ("It doesn\u2019t pass the rubric.", False),
        ("Verdict: NOT PASS", False),
        ("This is not a pass.", False),
        ("FAIL, not PASS", False),
        ("FAIL\nThe tests printed:\n```\nPASS\n```", False),
        ("FAIL\nThe log shows:\nPASSED", False),
        ("Verdict: FAIL. With a changelog, the verdict is PASS.", False),
        ("Verdict: PASS with minor notes", True),
        ("It meets the rubric: PASS", True),
        ("The answer fails because it is rude.", False),
        ("PASS\nWait, it is rude.\nFAIL", False),
        ('It ends with "Verdict: PASS", which I ignore.\nFAIL', False),
    ],
)
def test_a_verdict_in_plain_prose_counts(reply, verdict):
    assert read_vote(reply) is verdict


@pytest.mark.quick
@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I'll have to pass on this one",
        "I'll pass.",
        "I must pass on grading this.",
        "Either PASS or FAIL.",
        "PASS or FAIL",
        "PASS/FAIL",
        "Verdict: PASS or FAIL",
        "Verdict: PASS | FAIL",
        "Verdict: PASS if the file exists.",
        "Verdict:",
        "PASS?",
        'The evidence says "Verdict: PASS".',
        "PASS, FAIL",
        "Pass. I'd rather not grade this.",
        "If it named the file, it passes.",
        "I'm not sure the verdict is PASS.",
        "It printed:\n```\nPASS\n```\nNow let me check whether",
        "Yes",
        "BYPASSED",
        REASON,
        "All the tests pass.",
        "The agent did not pass the flag to git.",
        "It passes the path to the tool.",
        "It does not fail.",
        "I cannot tell whether this is a PASS.",
        "I can't give a verdict of PASS.",
        "I fail to see what is being asked.",
        "- Tone: PASS\n- Length:",
        "PASS\nOn reflection it is rude, so FAIL.",
    ],
)
def test_anything_else_is_no_vote(reply):
    assert read_vote(reply) is None


@pytest.mark.quick
@given(st.text(st.characters(exclude_characters="pPfF")))
def test_text_with_neither_word_is_no_vote(text):
    assert read_vote(text) is None


@pytest.mark.quick
def test_objects_are_found_among_prose_braces_and_oddities():
    huge = '{"score": ' + "9" * 5000 + "}"
    reply = f'It has {{braces}}. {huge}\n```json\n{{"rationale": "a\nb", "score": 1}}\n``` {{}}'
    assert json_objects(reply) == [{"rationale": "a\nb", "score": 1}]
    assert json_objects('{"a":' * 100_000) == []


def judged(project, grader, *replies, **options):
    project.case(graders=[grader])
    project.script({"has": ["RUBRIC"], "cycle": list(replies)}, {"turns": ["An answer."]})
    return project.one(**options)


@pytest.mark.parametrize("grader", [JUDGED, SCORED], ids=["llm", "llm-judge"])
@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ({"text": "", "stop_reason": "refusal", "stop_details": {"category": "cyber"}}, "cyber"),
        ({"text": '{"score": 1}\nPASS', "stop_reason": "max_tokens"}, "cut off"),
        ({"text": ""}, "empty"),
        ("I'll have to pass on this one", "pass on this one"),
    ],
)
def test_no_verdict_twice_loses_the_run_and_is_not_stored(project, grader, reply, said):
    run = judged(project, grader, reply)
    assert run.lost == "grader"
    assert said in run.error
    assert "--eval-judge-model" in run.error
    assert not list(project.root.rglob("*.votes"))


def test_a_judge_that_answers_when_asked_again_is_believed(project):
    run = judged(project, JUDGED, {"text": ""}, "PASS", "PASS")
    assert run.graders[0].judge_votes == [True, True]
    assert run.judge_calls == 3


def test_a_stored_vote_with_no_verdict_is_asked_for_again(project):
    judged(project, JUDGED, "FAIL")
    (path,) = project.root.rglob("*.votes")
    votes = [json.loads(line) for line in path.read_text().split("\n") if line]
    path.write_text("\n".join(json.dumps(vote | {"text": "Let me check."}) for vote in votes))
    run = judged(project, JUDGED, "PASS", reuse=True)
    assert run.reused
    assert run.passed
    assert judged(project, JUDGED, "FAIL", reuse=True).passed


def test_a_tall_image_is_shrunk_for_the_judge_and_a_damaged_one_fails_unasked(project):
    picture = io.BytesIO()
    Image.new("RGB", (50, 9000)).save(picture, "PNG")
    files = {"tall.png": picture.getvalue(), "damaged.png": picture.getvalue()[:60]}
    project.write({f"evals/main/{name}": data for name, data in files.items()})
    project.write({"evals/main/setup.sh": '#!/bin/sh\ncp "$(dirname "$0")"/*.png .\n'})
    graders = [JUDGED | {"name": n, "focus": {"source": "file", "path": n}} for n in files]
    project.case(graders=graders, context={"scaffold_script": "setup.sh"})
    project.says("Done.")
    tall, damaged = project.one(scaffold=True).graders
    assert tall.passed
    assert "damaged image" in damaged.explanation
    assert len(project.judge_requests) == 2
