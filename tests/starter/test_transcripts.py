"""Histories and `init --from-transcript`.

conversation.jsonl is what Claude Code saved against the scripted API, less its own prompts and the
lines and keys that are not read. It has five turns: a call of Skill with parallel reads and edits,
a slash skill, a slash command, reads, and one after a compaction.
"""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from pytest_plugineval.starter.redaction import Redactor
from tests.harness import PASSING_JUDGE, call
from tests.starter.commands import documented, plugineval

SAVED = Path(__file__).with_name("conversation.jsonl").read_text()
BEFORE_COMPACTION = SAVED[: SAVED.rindex("\n", 0, SAVED.index("compact_boundary")) + 1]
TODAY = {
    "skills/helper/SKILL.md": "---\ndescription: Helps (SKILL-LISTED).\n---\nNEW-BODY $ARGUMENTS",
    "skills/helper/notes.md": "NEW-NOTES",
    "commands/ship.md": "NEW-COMMAND for $ARGUMENTS",
}
ENGINES = pytest.mark.parametrize("engine", ["api", "claude-code"])


def sent_by_arm(project, **options):
    project.says("ZORB")
    (case,) = project.run(runs=1, ablation="with-without", **options).cases
    assert [run.error for runs in case.arms.values() for run in runs] == [None, None]
    sent = [json.dumps(request) for request in project.agent_requests]
    (with_plugin,) = [each for each in sent if "SKILL-LISTED" in each]
    (without,) = [each for each in sent if "SKILL-LISTED" not in each]
    return with_plugin, without


def with_history(project, text):
    project.write(TODAY | {"evals/main/past.jsonl": text})
    project.case(context={"history_file": "past.jsonl"})


def line(role, content, **more):
    entry = {"type": role, "message": {"role": role, "content": content}, "cwd": "/home/ada/shop"}
    return json.dumps(entry | more) + "\n"


def used(tool, result, **given):
    use = {"type": "tool_use", "id": "t", "name": tool, "input": given}
    answer = {"type": "tool_result", "tool_use_id": "t", "content": result}
    return line("assistant", [use]) + line("user", [answer])


def converted(project, text, *args):
    project.write(TODAY | {"session.jsonl": text})
    code, output = plugineval(project, "init", "c", "--from-transcript=session.jsonl", *args)
    assert code == 0, output
    folder = project.root / "evals/c"
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_text() for path in files}, output


@ENGINES
def test_each_arm_gets_its_own_skills_and_never_the_old(project, engine):
    with_history(project, BEFORE_COMPACTION)
    with_plugin, without = sent_by_arm(project, engine=engine)
    assert "OLD-" not in with_plugin + without
    for text in ("NEW-BODY a b", "NEW-BODY SECOND", "NEW-COMMAND for THIRD", "NEW-NOTES"):
        assert text in with_plugin
    assert "NEW-" not in without
    assert "Launching skill" not in without
    assert "port = 80" in without  # the result of a parallel call, which lies off the chain


def test_skills_that_outlive_a_compaction_are_todays(project):
    with_history(project, SAVED)
    with_plugin, without = sent_by_arm(project)
    assert "NEW-BODY" in with_plugin
    assert "OLD-" not in with_plugin + without
    assert "A bad answer." in without
    assert "FIRST" not in without


@pytest.mark.parametrize(
    "loading",
    [
        used("Skill", "OLD-BODY", skill="helper"),
        used("Skill", "Launching skill: helper", skill="helper")
        + line("user", "OLD-BODY", isMeta=True),
        line("user", "Base directory for this skill: C:\\p\\skills\\helper\n\nOLD-BODY"),
        used("Read", "1\tOLD-BODY", file_path="/home/ada/shop/.claude/skills/helper/SKILL.md"),
    ],
    ids=["in-the-result", "unlinked", "bare", "read"],
)
def test_other_shapes_of_an_old_skill(project, loading):
    printed = used("Bash", "OLD-BODY", command="cat skills/helper/SKILL.md").replace('"t"', '"u"')
    with_history(project, line("user", "Hello") + loading + printed + line("assistant", "Done."))
    with_plugin, without = sent_by_arm(project)
    assert "OLD-" not in with_plugin + without
    assert "NEW-BODY" in with_plugin
    assert "NEW-BODY" not in without


def test_a_damaged_line_is_named_and_loses_no_other(project):
    lines = BEFORE_COMPACTION.split("\n")
    at = next(at for at, text in enumerate(lines) if "Again." in text)
    lines[at] = lines[at][:50]
    with_history(project, "\n".join(lines))
    assert f"past.jsonl:{at + 1}: this line is not a JSON" in plugineval(project, "check")[1]
    assert "FIRST" in sent_by_arm(project)[0]


def test_check_flags_a_history_with_no_message(project):
    with_history(project, '{"type": "summary"}\n')
    code, output = plugineval(project, "check")
    assert code == 1
    assert "holds no message" in output


@ENGINES
def test_the_recipe(project, engine):
    project.write(TODAY | {"session.jsonl": SAVED})
    code, output = plugineval(project, *shlex.split(documented("--from-transcript")))
    assert code == 0
    assert "read the rest before committing" in output
    judge = PASSING_JUDGE | {"has": ["It names port 81"]}
    read = call("Read", file_path="<<cwd>>/src/app.py")
    project.script(judge, {"prompt": "FOURTH", "turns": [read, "<<result>>"]})
    assert project.one(case="wrong-port", engine=engine).score == 1
    assert "port = 81" in json.dumps(project.judge_requests)
    sent = json.dumps(project.agent_requests[0])
    assert "NEW-BODY a b" in sent
    for text in ("OLD-", "/home/ada", "<<workspace", "A bad answer", "SIXTH"):
        assert text not in sent


def test_files_are_as_they_were_when_the_turn_began(project):
    files, _ = converted(project, SAVED, "--turn=1")
    assert sorted(files) == ["case.yaml", "files/src/app.py"]
    assert files["files/src/app.py"] == "port = 80\n\tx = 1\n"


def test_a_later_turn_has_earlier_edits_and_mentioned_files(project):
    files, output = converted(project, SAVED, "--turn=4")
    prompt = yaml.safe_load(files["case.yaml"])["execution"]["prompt"]
    assert prompt == "FOURTH read ./late.txt and @at.txt"
    assert files["files/new.txt"] == "made\n"
    assert files["files/at.txt"] == "mentioned\n"
    assert "only part of notes.txt" in output
    assert "OLD-" not in str(files)
    assert "rubric is still init's unedited text" in plugineval(project, "check")[1]


@pytest.mark.parametrize(("args", "prompt"), [([], "SIXTH"), (["--turn=2"], "/demo:helper SECOND")])
def test_the_prompt_is_lifted(project, args, prompt):
    files, _ = converted(project, SAVED, *args)
    assert yaml.safe_load(files["case.yaml"])["execution"]["prompt"] == prompt


def test_credentials_private_files_and_graders_stay_out(project):
    reads = {
        "/home/ada/shop/.env": "1\tDB_PASSWORD=hunter2hunter2\n2\tPORT=80",
        "/home/ada/shop/../.ssh/config": "1\tHost a",
        "/home/ada/shop/tone.md": "1\t---\n2\ttype: llm\n3\t---\n4\tPolite",
        "/home/ada/Downloads/a.csv": "     1→x,y",
    }
    text = line("user", "Log in with hunter2hunter2")
    text += "".join(used("Read", shown, file_path=path) for path, shown in reads.items())
    text += line("user", "Sum /home/ada/Downloads/a.csv, hunter2hunter2") + line("assistant", "No")
    files, output = converted(project, text)
    assert "hunter2" not in str(files) + output
    assert sorted(files) == ["case.yaml", "files/.env", "files/elsewhere/a.csv", "history.jsonl"]
    assert "Sum ./elsewhere/a.csv" in files["case.yaml"]
    assert plugineval(project, "check")[0] == 0


def test_a_skill_that_is_the_work_at_hand_is_seeded_and_the_plugins_is_not(project):
    text = line("user", "Review my skills")
    for name in ("other/SKILL.md", "helper/SKILL.md", "helper/notes.md"):
        text += used("Read", "1\tText", file_path=f"/home/ada/shop/skills/{name}")
    assert sorted(converted(project, text)[0]) == ["case.yaml", "files/skills/other/SKILL.md"]


def test_mistakes_are_named_and_nothing_is_overwritten(project):
    files, _ = converted(project, SAVED)
    assert converted(project, SAVED, "--turn=1")[0] == files
    listed = plugineval(project, "init", "--from-transcript=session.jsonl", "--turn=0")[1]
    assert "3: /demo:ship THIRD" in listed
    project.write({"export.txt": "> Hello"})
    assert "holds no request" in plugineval(project, "init", "--from-transcript=export.txt")[1]
    assert plugineval(project, "init", "--turn=1")[0] == 1


@pytest.mark.parametrize(
    "text",
    [
        "ghp_" + "a1B2" * 9,
        "sk-ant-api03-" + "a1B2" * 9,
        "postgres://ada:a1B2a1B2@db/shop",
        "Authorization: Bearer a1B2a1B2a1B2",
        '{"apiKey": "a1B2 and more"}',
        "aws_secret_access_key = a1B2/a1B2+x",
        "my password is a1B2a1B2.",
        "deploy --token a1B2a1B2",
        "-----BEGIN RSA PRIVATE KEY-----\na1B2\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_credential_is_removed(text):
    assert "a1B2" not in Redactor().clean(text)


@pytest.mark.parametrize(
    "text",
    [
        'token = os.environ["TOKEN"]',
        "API_KEY=$OTHER_KEY",
        "password: string",
        "the token expires; max_tokens: 100000",
        "task-management-for-everyone",
        "http://localhost:8080/a@b",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor().clean(text) == text
