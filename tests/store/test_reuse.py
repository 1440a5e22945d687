"""Each run is paid for once, and a stale one is never used."""

import os
import shutil
import subprocess
import sys
import time
import zipfile

import pytest

from pytest_plugineval import UsageError
from pytest_plugineval.store.store import Store
from tests.fake_api import FakeApi
from tests.harness import HELPS, JUDGED, KEY, SKILL, WORD, call, write_tree
from tests.needs import needs

CONTEXT = {"add_dirs": ["docs"], "scaffold_script": "seed.sh", "history_file": "past.jsonl"}
OPTION = {"type": "string", "title": "Team", "description": "Whose work it is"}
FILES = {
    "evals/main/docs/a.txt": "a",
    "evals/main/seed.sh": 'cp "$(dirname "$0")/../shared.txt" .; git add .; git commit -qm seed',
    "evals/shared.txt": "shared",
    "evals/main/past.jsonl": '{"type": "user", "message": {"role": "user", "content": "Hi"}}',
    "evals/main/rules.md": "Be kind.",
    "evals/mocks/db/get.md": "{{file:row.json}}",
    "evals/mocks/db/row.json": "{}",
    "evals/mocks/db/ask.md": "---\ntype: agent\n---\nPlay a database.",
    "agents/lead.md": "Lead.",
    ".claude-plugin/plugin.json": {"name": "demo", "userConfig": {"team": OPTION}},
    ".mcp.json": {"remote": {"command": "false"}},
}


def made(project, **options):
    """The arms in which a pass with --eval-reuse had to make a run."""
    project.script(*HELPS)
    options = {"runs": 1, "reuse": True, "scaffold": True, "ablation": "with-without"} | options
    (case,) = project.run(**options).cases
    assert all(run.is_sample for arm in case.arms.values() for run in arm), case
    new = [arm for arm, runs in case.arms.items() for run in runs if not run.reused]
    assert bool(project.agent_requests) == bool(new)
    return new


def rich_case(project, **execution):
    project.case(context=CONTEXT, **{"instructions": "rules.md"} | execution)


BOTH = ["with", "without"]


@pytest.mark.parametrize(
    ("change", "arms"),
    [
        ({"case": {"prompt": "Other."}}, BOTH),
        ({"case": {"max_turns": 5}}, BOTH),
        ({"case": {"timeout_seconds": 99}}, BOTH),
        ({"case": {"allowed_tools": ["Read"]}}, BOTH),
        ({"case": {"disallowed_tools": ["Grep"]}}, BOTH),
        ({"case": {"append_system_prompt": "Be brief."}}, BOTH),
        ({"case": {"env": {"EVAL_A": "1"}}}, BOTH),
        ({"case": {"follow_ups": ["And?"]}}, BOTH),
        ({"case": {"effort": "low"}}, BOTH),
        ({"case": {"agent": "lead"}}, BOTH),
        ({"case": {"user_config": {"team": "a"}}}, BOTH),
        ({"case": {"model": "opus"}}, BOTH),
        ({"case": {"model": "sonnet"}}, []),
        ({"files": {"evals/main/docs/a.txt": "b"}}, BOTH),
        ({"files": {"evals/main/docs/new.txt": ""}}, BOTH),
        ({"files": {"evals/main/seed.sh": "true"}}, BOTH),
        ({"files": {"evals/shared.txt": "changed"}}, BOTH),
        (
            {
                "files": {
                    "evals/main/past.jsonl": FILES["evals/main/past.jsonl"].replace("Hi", "Ho")
                }
            },
            BOTH,
        ),
        ({"files": {"evals/main/rules.md": "Be curt."}}, BOTH),
        ({"files": {"evals/mocks/db/get.md": "other"}}, BOTH),
        ({"files": {"evals/mocks/db/row.json": "[]"}}, BOTH),
        ({"files": {"evals/mocks/db/_tools.json": {"tools": []}}}, BOTH),
        ({"files": {"evals/mocks/.replay/db/ask-1.json": "{}"}}, BOTH),
        ({"files": {"evals/main/mocks/db/more.md": "x"}}, BOTH),
        ({"files": {"evals/mocks/remote/get.md": "x"}}, ["with"]),
        ({"files": {"skills/helper/SKILL.md": SKILL + "More."}}, ["with"]),
        ({"files": {"skills/helper/notes.md": "New."}}, ["with"]),
        ({"files": {"evals/main/hidden_test.py": "assert 1"}}, []),
        ({"files": {"evals/other-notes.md": "x", ".git/x": "x", "a/__pycache__/a.pyc": "x"}}, []),
        ({"files": {".pytest_cache/x": "x", ".venv/pyvenv.cfg": "x"}}, []),
        ({"options": {"model": "haiku"}}, BOTH),
        ({"options": {"judge_model": "opus"}}, BOTH),
        ({"options": {"allow_tools": ["Write"]}}, BOTH),
        ({"options": {"disallow_tools": ["Grep"]}}, BOTH),
        ({"options": {"only_listed_tools": True}}, BOTH),
        ({"options": {"sandbox": "network"}}, BOTH),
        ({"options": {"scaffold": False, "no_scaffold": True}}, BOTH),
        ({"options": {"mocks": "off"}}, BOTH),
        ({"options": {"allow_real_servers": True}}, ["with"]),
        ({"options": {"threshold": 0.5, "concurrency": 2, "max_cost_usd": 0}}, []),
        ({"env": {"EVAL_MODE": "x"}}, BOTH),
        ({"env": {"ANTHROPIC_MODEL": "claude-opus-5"}}, BOTH),
        ({"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "claude-opus-5"}}, BOTH),
        ({"env": {"ANTHROPIC_API_KEY": "another-dummy-key", "OTHER": "x"}}, []),
    ],
    ids=str,
)
def test_every_input_of_the_key(project, change, arms):
    needs("git")
    project.write(FILES)
    rich_case(project)
    assert made(project) == BOTH
    rich_case(project, **change.get("case", {}))
    project.write(change.get("files", {}))
    project.env |= change.get("env", {})
    assert made(project, **change.get("options", {})) == arms


def test_the_endpoint_the_engines_version_and_a_files_mode_are_in_the_key(project, monkeypatch):
    project.case()
    made(project)
    (project.root / "skills/helper/SKILL.md").chmod(0o755)
    assert made(project) == ["with"]
    with FakeApi([]) as project.api:
        project.env["ANTHROPIC_BASE_URL"] = project.api.url
        assert made(project) == BOTH
        monkeypatch.setattr("pytest_plugineval.engines.api.engine.REVISION", -1)
        assert made(project) == BOTH


def test_a_release_retires_only_the_runs_that_would_see_something_else(project):
    def made_after(change):
        """In a process of its own, as after an upgrade."""
        project.script(*HELPS)
        program = f"""{change}
from pytest_plugineval import run_suite
run_suite({str(project.root)!r}, runs=1, reuse=True)"""
        subprocess.run([sys.executable, "-c", program], env=project.env, check=True)
        return len(project.agent_requests)

    project.case()
    tools = "from pytest_plugineval.engines.api.tools import bash, read\n"
    assert made_after("") == 2
    assert made_after("import pytest_plugineval as p; p.__version__ = '9.0'") == 0
    assert made_after(tools + "bash.Bash.__doc__ = 'Not offered in this case.'") == 0
    assert made_after(tools + "read.Read.__doc__ = 'Reads.'") == 2


def test_a_scaffolds_commits_match_by_content_whenever_they_were_made(project):
    needs("git")
    project.case(context={"scaffold_script": "seed.sh"})
    seed = 'git commit -q --allow-empty --date="@$((RANDOM + 10**9))" -F "$(dirname "$0")/message"'
    project.write({"evals/main/seed.sh": f"{seed}; pwd > here", "evals/main/message": "one"})
    assert (made(project), made(project)) == (BOTH, [])
    project.write({"evals/main/message": "two"})
    assert made(project) == BOTH


def test_a_second_pass_asks_nothing_and_shows_what_it_saved(project):
    project.case(graders=[WORD, JUDGED])
    project.script(*HELPS)
    first = project.run()
    project.script(*HELPS)
    result = project.evaluate("--eval-reuse")
    document = project.document
    assert (project.api.requests, document["costUsd"], document["reuse"]["runs"]) == ([], 0, 6)
    assert document["reuse"]["savedUsd"] == pytest.approx(first.cost_usd)
    assert document["aggregates"] == first.aggregates.model_dump()
    result.stdout.re_match_lines([r".*6 .*runs.*sav"])


def test_without_the_option_nothing_is_reused(project):
    project.case()
    assert (made(project, reuse=False), made(project, reuse=False)) == (BOTH, BOTH)


def test_an_edited_grader_asks_only_the_judges_that_changed(project):
    other = {"name": "other", "type": "llm", "criteria": "RUBRIC two"}
    project.case(graders=[WORD, JUDGED, other])
    made(project)
    project.case(graders=[WORD | {"pattern": "Z"}, JUDGED | {"weight": 2}, other])
    assert (made(project), project.api.requests) == ([], [])
    project.case(graders=[WORD, JUDGED, other | {"criteria": "RUBRIC three"}])
    assert made(project) == []
    assert ["RUBRIC three" in str(request) for request in project.api.requests] == [True] * 4
    assert (made(project, judge_model="opus"), len(project.judge_requests)) == ([], 8)


def test_a_new_grader_sees_the_stored_workspace(project):
    project.case(context={"scaffold_script": "seed.sh"})
    project.write({"evals/main/seed.sh": "touch run; chmod +x run; ln -s /etc link; mkdir empty"})
    project.says(call("Write", file_path="é/a.txt", content="hello"), "ZORB")
    options = {"scaffold": True, "allow_tools": ["Write"], "reuse": True}
    project.one(**options)
    grader = """
import os
def grade(run):
    assert run.files == ["é/a.txt"] and (run.workspace / "é/a.txt").read_text() == "hello"
    assert os.access("run", os.X_OK) and os.readlink("link") == "/etc" and os.path.isdir("empty")
    assert run.cost_usd > 0 and run.tool_calls[0].name == "Write"
"""
    project.write({"evals/main/graders/files.py": grader})
    run = project.one(**options)
    assert (run.score, bool(run.reused), len(project.api.requests)) == (1, True, 2)


def test_more_runs_adds_only_those(project):
    project.case()
    made(project, runs=2)
    assert made(project, runs=3) == BOTH


def test_a_lost_run_is_made_again_and_a_lost_judge_only_judged_again(project):
    project.case(graders=[WORD, JUDGED])
    down = {"turns": [{"status": 400}]}
    project.script({"has": ["SKILL-LISTED"], "turns": ["ZORB"]}, down)
    assert project.run(runs=1).api_errors == 2
    assert (made(project, scaffold=False), len(project.judge_requests)) == (["without"], 4)


def test_a_replay_is_never_stored(project):
    project.case()
    project.write({"evals/main/replies.yaml": {"with": ["ZORB"], "without": ["no"]}})
    project.run(replay=True)
    assert made(project) == BOTH


def test_the_store_serves_another_checkout_and_ignores_our_own_outputs(project, tmp_path):
    project.case()
    project.script(*HELPS)
    args = ("--plugin-eval=.", "--eval-reuse", f"--eval-store={tmp_path}/cache", "--junitxml=j.xml")
    project.pytest(*args, "--eval-json=r.json", "--eval-output-dir=out", cwd=project.root)
    moved = shutil.move(project.root, project.top / "elsewhere")
    project.script()
    result = project.pytest(*args, "--eval-json=r.json", "--eval-output-dir=out2", cwd=moved)
    assert (result.ret, project.api.requests) == (0, [])


def test_earlier_outputs_and_an_editors_litter_are_no_change_to_the_plugin(project):
    project.case()
    project.script(*HELPS)
    outputs = ("--junitxml=j.xml", "--eval-json=r.json", "--eval-report=r.html")
    project.pytest("--plugin-eval=.", "--eval-runs=1", *outputs, cwd=project.root)
    litter = ("skills/helper/.SKILL.md.swp", "notes~", ".idea/a", ".claude/settings.local.json")
    project.write(dict.fromkeys((*litter, "pass.log"), "x") | {"redirected.json": ""})
    assert made(project) == []
    shutil.copy(project.root / "j.xml", project.root / "skills/helper")
    assert made(project) == []
    project.write({"skills/helper/sample.xml": '<testsuite name="pytest"></testsuite>'})
    assert made(project) == ["with"]
    project.write({"data.json": "{}"})
    assert made(project) == ["with"]
    project.write({"change.log/a": "x"})
    assert made(project) == ["with"]


def test_an_unreadable_file_hides_no_edit_of_those_after_it(project):
    project.case()
    project.write({"a.json": "{}"})
    (project.root / "a.json").chmod(0)
    made(project)
    project.write({"skills/helper/notes.md": "New."})
    assert made(project) == ["with"]


def test_a_damaged_entry_is_made_again(project):
    project.case(graders=[WORD, JUDGED])
    made(project)
    first, second = sorted(project.root.glob("evals/results/store/v1/*.zip"))
    first.write_bytes(first.read_bytes()[:100])
    with second.with_suffix(".votes").open("a") as votes:
        votes.write('\n{"run": "torn')
    assert (len(made(project)), len(project.judge_requests)) == (1, 2)
    assert (made(project), project.api.requests) == ([], [])


def test_an_entry_cannot_write_outside_its_folder(project, tmp_path):
    project.case()
    made(project)
    path = next(project.root.glob("evals/results/store/v1/*.zip"))
    outside = tmp_path / "outside"
    outside.mkdir()
    with zipfile.ZipFile(path) as archive:
        run = archive.read("run.json")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("run.json", run)
        archive.writestr("links.json", f'{{"a": "{outside}", "a/b": "x"}}')
    assert (len(made(project)), list(outside.iterdir())) == (1, [])


def test_two_processes_share_one_store(project):
    project.case(graders=[WORD, JUDGED], top={"runs": 10})
    project.script(*HELPS)
    both = [project.start("pytest", "--plugin-eval=demo", "--eval-reuse") for _ in range(2)]
    assert [(each.communicate(timeout=120), each.returncode)[1] for each in both] == [0, 0]
    assert made(project, runs=10) == []


def test_the_store_is_bounded_and_can_be_pruned(project):
    project.case()
    made(project, runs=5)
    store = project.root / "evals/results/store"
    stranger = store / "v1/notes.txt"
    stranger.write_text("not ours")
    old, *recent = sorted(store.glob("v1/*.zip"))
    os.utime(old, (time.time() - 10 * 86_400,) * 2)
    done = project.command("plugineval", "prune", "demo", "--older-than", "7")
    assert ("Removed 1 run" in done.stdout, sorted(store.glob("v1/*.zip"))) == (True, recent)
    made(project, store_max_mb=0.005)
    assert 0 < Store(store).prune(1e9).size <= 5000
    project.command("plugineval", "prune", "demo", "--all")
    assert list(store.glob("v1/*")) == [stranger]


def commit(folder):
    needs("git")
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for args in (["init", "-qb", "main"], ["add", "."], [*identity, "commit", "-qm", "x"]):
        subprocess.run(["git", *args], cwd=folder, check=True)


@pytest.mark.parametrize("against", ["main", "./old"])
def test_an_earlier_version_is_the_other_arm_and_its_runs_are_reused(project, against):
    project.case()
    made(project)
    commit(project.top)
    shutil.copytree(project.root, project.top / "old")
    project.write({"skills/helper/SKILL.md": SKILL.replace("SKILL-LISTED", "worse")})
    project.script(*HELPS)
    args = (f"--eval-against={against}", "--eval-reuse", "--eval-runs=1", "--eval-threshold=0")
    project.evaluate(*args)
    (case,) = project.document["cases"]
    assert case["aggregates"]["delta"] == -1
    assert len(project.api.requests) == 1
    assert not list(project.tmp.iterdir())


def test_against_an_identical_version_no_run_stands_in_both_arms(project):
    project.case()
    commit(project.root)
    made(project)
    assert made(project, against="HEAD") == ["without"]


def test_against_something_that_is_no_version(project):
    project.case()
    write_tree(project.top, {"empty/x": ""})
    for against, message in (("nowhere", "neither a folder nor a git ref"), ("empty", "no plugin")):
        with pytest.raises(UsageError, match=message):
            project.run(against=against)


def test_a_reused_run_with_absolute_paths_scores_the_same_and_asks_no_judge(project):
    linked = WORD | {"pattern": "work", "target": {"source": "file", "path": "link"}}
    judges = [JUDGED, JUDGED | {"name": "trace", "focus": "trace"}]
    judges += [JUDGED | {"name": "file", "focus": linked["target"]}]
    command = {"name": "c", "type": "command", "run": 'test -d "$(cat link)"'}
    project.case(graders=[linked, command, *judges])
    grader = "def grade(run): assert str(run.workspace) in run.tool_calls[0].input['command']"
    project.write({"evals/main/graders/paths.py": grader})
    project.says(call("Bash", command="pwd > a; ln -s <<cwd>>/a link"), "I wrote <<cwd>>/a")
    options = {"allow_tools": "Bash", "sandbox": "off", "reuse": True}
    assert project.one(**options).passed
    project.script()
    run = project.one(**options)
    assert (run.passed, bool(run.reused), project.api.requests) == (True, True, [])


def test_a_scaffolds_remote_matches_and_its_git_hooks_are_in_the_key(project):
    needs("git")
    project.case(context={"scaffold_script": "seed.sh"})
    seed = """
git init -q; git init -q --bare ../remote.git; git remote add origin "$HOME/remote.git"
git commit -q --allow-empty --date="@$((RANDOM + 10**9))" -m one; git push -q origin main
cp "$(dirname "$0")/hook" .git/hooks/pre-commit
"""
    project.write({"evals/main/seed.sh": seed, "evals/main/hook": "one"})
    assert (made(project), made(project)) == (BOTH, [])
    project.write({"evals/main/hook": "two"})
    assert made(project) == BOTH


def test_a_run_whose_server_did_not_start_is_not_kept(project):
    project.case()
    project.write({".mcp.json": {"remote": {"command": "false"}}})
    made(project, allow_real_servers=True)
    assert made(project, allow_real_servers=True) == ["with"]


def test_a_key_that_a_scaffold_copies_is_not_stored(project):
    project.case(context={"scaffold_script": "seed.sh"})
    project.write({"evals/main/seed.sh": f"echo KEY={KEY} > .env"})
    made(project)
    with zipfile.ZipFile(next(project.root.glob("evals/results/store/v1/*.zip"))) as archive:
        assert archive.read("home/work/.env") == b"KEY=[redacted]\n"
