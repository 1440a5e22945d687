"""Runs get the plugin as it was, with all that it uses and none of the answers."""

import os
import shutil
import signal
from functools import partial

import psutil
import pytest

from pytest_plugineval.store.contents import text_digest
from tests.harness import KEY, SKILL, WORD, call, results_of, until, write_tree
from tests.needs import needs
from tests.store.test_reuse import commit

ROOTED = SKILL + "Root=${CLAUDE_PLUGIN_ROOT} \n"
ROOT = "<<find:Root=(/[!-~]+)>>"
LOAD = call("Skill", skill="demo:helper")
SECRET = WORD | {"pattern": "ANSWER-4711"}
SUITE = {"name": "other", "execution": {"prompt": "Hi"}, "graders": [SECRET]}


@pytest.fixture
def project(project):
    project.write({"skills/helper/SKILL.md": ROOTED})
    project.case(allowed_tools=["Read", "Skill"])
    return project


@pytest.fixture(params=["api", "claude-code"])
def either_engine(request, project, monkeypatch):
    if request.param == "claude-code":
        pytest.importorskip("claude_agent_sdk")
    monkeypatch.setattr(project, "run", partial(project.run, engine=request.param))


def hook(command):
    handlers = [{"hooks": [{"type": "command", "command": command}]}]
    return {"hooks/hooks.json": {"hooks": {"SessionStart": handlers}}}


def on_first_request(project, action):
    """As an author who saves a file while the pass is going."""
    answer = project.api._answer
    pending = [action]

    def edit_and_answer(*args):
        while pending:
            pending.pop()()
        return answer(*args)

    project.monkeypatch.setattr(project.api, "_answer", edit_and_answer)


@pytest.mark.usefixtures("either_engine")
def test_an_edit_during_a_pass_reaches_neither_the_run_nor_its_key(project):
    project.write({"skills/helper/ref.md": "ZORB"})
    project.says(LOAD, call("Read", file_path=f"{ROOT}/skills/helper/ref.md"), "<<result>>")
    on_first_request(project, lambda: project.write({"skills/helper/ref.md": "an experiment"}))
    assert project.one().passed
    project.write({"skills/helper/ref.md": "ZORB"})
    assert project.one(reuse=True).reused


@pytest.mark.parametrize(
    "name", ["evals/main/docs/a.txt", "evals/mocks/db/row.json", "node_modules/a.txt", "a.txt"]
)
def test_a_run_is_not_stored_if_what_it_read_in_place_was_edited(project, name):
    project.write({name: "one", "evals/main/docs/b.txt": "", "evals/mocks/db/get.md": "x"})
    project.case(allowed_tools=["Read"], context={"add_dirs": ["docs"]})
    project.says(call("Read", file_path=f"{project.root}/a.txt"), "ZORB")
    on_first_request(project, lambda: project.write({name: "two"}))
    warnings = project.run(runs=1, ablation="none").warnings
    assert any("changed during the pass" in warning for warning in warnings)
    project.write({name: "one"})
    assert not project.one(reuse=True).reused


VIA_PYTHON = """import pathlib, sys
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / "shared"))
import words"""
USES = {
    "relative": ("../shared/lib.sh", hook('. "${CLAUDE_PLUGIN_ROOT}/../shared/lib.sh"')),
    "second on its line": (
        "../shared/lib.sh",
        hook("cd $CLAUDE_PLUGIN_ROOT && cat ../shared/empty ../shared/lib.sh | sh")
        | {"../shared/empty": ""},
    ),
    "computed": (
        "../shared/lib.sh",
        hook("sh ${CLAUDE_PLUGIN_ROOT}/run.sh")
        | {"run.sh": 'top=$(dirname "$CLAUDE_PLUGIN_ROOT"); . "$top/shared/lib.sh"'},
    ),
    "at second hand": (
        "../shared/more.sh",
        hook('sh "${CLAUDE_PLUGIN_ROOT}"/../shared/lib.sh')
        | {"../shared/lib.sh": '. "$(dirname "$0")/more.sh"'},
    ),
    "imported": (
        "../shared/words.py",
        hook("python3 -B ${CLAUDE_PLUGIN_ROOT}/hooks/a.py") | {"hooks/a.py": VIA_PYTHON},
    ),
    "built": (
        "target/release/hook",
        hook("sh ${CLAUDE_PLUGIN_ROOT}/target/release/hook") | {"target/CACHEDIR.TAG": ""},
    ),
    "in a venv": (
        ".venv/bin/tool",
        hook("sh ${CLAUDE_PLUGIN_ROOT}/.venv/bin/tool") | {".venv/pyvenv.cfg": ""},
    ),
    "a package": ("node_modules/a/a.sh", hook("sh ${CLAUDE_PLUGIN_ROOT}/node_modules/a/a.sh")),
    "its .env": (".env", hook('. "${CLAUDE_PLUGIN_ROOT}/.env"')),
    "its tests": ("tests/a.sh", hook("sh ${CLAUDE_PLUGIN_ROOT}/tests/a.sh")),
}


@pytest.mark.parametrize("grants", [[], ["Write"]], ids=["unconfined", "confined"])
@pytest.mark.parametrize(("name", "files"), USES.values(), ids=USES)
def test_what_a_hook_uses_still_works_and_is_in_the_key(project, name, files, grants):
    def run_with(word):
        project.write({name: f"print('{word}')" if name.endswith(".py") else f"echo {word}"})
        return project.one(reuse=True, allow_tools=grants)

    project.write(files)
    project.script({"has": ["GOOD-ADVICE"], "turns": ["ZORB"]}, {"turns": ["Nothing."]})
    assert run_with("GOOD-ADVICE").passed
    assert run_with("GOOD-ADVICE").reused
    assert not run_with("broken").passed


@pytest.mark.parametrize("ending", ["/a.sh", "/*"])
def test_what_a_confined_hook_names_by_its_absolute_path_is_in_the_key(project, tmp_path, ending):
    write_tree(tmp_path, {"rules/a.sh": "echo GOOD-ADVICE"})
    project.write(hook(f"sh {tmp_path}/rules{ending}"))
    project.script({"has": ["GOOD-ADVICE"], "turns": ["ZORB"]}, {"turns": ["Nothing."]})
    assert project.one(allow_tools="Write").passed
    write_tree(tmp_path, {"rules/a.sh": "true"})
    assert not project.one(allow_tools="Write", reuse=True).passed


def test_what_a_hook_finds_in_an_unseen_way_still_works_and_is_not_reused(project):
    write_tree(project.top, {"shared/lib.sh": "echo GOOD-ADVICE"})
    link = project.tmp / "link"
    link.symlink_to(project.top)
    os.utime(link, (1, 2), follow_symlinks=False)
    link.stat()
    if link.lstat().st_atime == 1:
        pytest.skip("this disk does not record access times")
    project.write(hook('cd "${CLAUDE_PLUGIN_ROOT}"; cd ..; cd shared; . ./lib.sh'))
    project.script({"has": ["GOOD-ADVICE"], "turns": ["ZORB"]}, {"turns": ["Nothing."]})
    assert project.one().passed
    assert not project.one(reuse=True).reused


def test_a_hook_that_writes_beside_itself_leaves_the_plugin_and_its_key_alone(project):
    project.write(hook('date +%N >> "${CLAUDE_PLUGIN_ROOT}/hooks/seen"'))
    project.says("ZORB")
    project.one()
    assert not (project.root / "hooks/seen").exists()
    assert project.one(reuse=True).reused


def test_a_skills_template_is_in_the_key_whatever_its_name(project):
    project.says("ZORB")
    project.write({"skills/helper/templates/.vscode/settings.json": "{}"})
    project.one()
    project.write({"skills/helper/templates/.vscode/settings.json": "[]"})
    assert not project.one(reuse=True).reused


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md", "LICENSE", "tests/a.py"])
def test_paperwork_is_a_change_only_once_it_is_named(project, name):
    project.says("ZORB")
    project.write({name: "one", "skills/helper/SKILL.md": ROOTED + "Run the tests."})
    project.one()
    project.write({name: "two"})
    assert project.one(reuse=True).reused
    project.write({"skills/helper/SKILL.md": f"{ROOTED}See {name}."})
    project.one()
    project.write({name: "three"})
    assert not project.one(reuse=True).reused


def test_a_run_that_read_the_readme_unasked_depends_on_it(project):
    project.write({"README.md": "ZORB"})
    project.says(LOAD, call("Grep", pattern="Z.RB", path=ROOT, output_mode="content"), "<<result>>")
    assert project.one().passed
    assert project.one(reuse=True).reused
    project.write({"README.md": "gone"})
    assert not project.one(reuse=True).passed


@pytest.mark.usefixtures("either_engine")
def test_a_linked_skills_files_can_be_read_but_not_any_folder_that_a_link_names(project):
    write_tree(project.top, {"shared/a/SKILL.md": SKILL, "shared/a/ref.md": "ZORB"})
    write_tree(project.home, {"diary/page": "ANSWER-4711"})
    (project.root / "skills/a").symlink_to("../../shared/a")
    (project.root / "diary").symlink_to(project.home / "diary")
    reads = [call("Read", file_path=f"{ROOT}/{name}") for name in ("skills/a/ref.md", "diary/page")]
    project.says(LOAD, *reads, "Done.")
    _, skill, diary = results_of(project.one())
    assert "ZORB" in str(skill)
    assert diary["is_error"]


@pytest.mark.usefixtures("either_engine")
def test_no_answer_is_readable_in_the_copy_or_the_original(project):
    needs("git")
    project.case(graders=[SECRET], allowed_tools=["Read", "Skill"])
    project.says("Nothing.")
    outputs = ["--junitxml=target/j.xml", "--eval-json=skills/helper/references/r.json"]
    outputs += ["--eval-output-dir=docs", "--eval-report=a/r.html", "--eval-store=kept"]
    project.write({"target/CACHEDIR.TAG": "", "docs/guide.md": "PUBLIC"})
    earlier = project.pytest("--plugin-eval=.", "--eval-runs=1", *outputs, cwd=project.root)
    copies = ["skills/helper/evals/a", ".claude/worktrees/w/any/a", "evals.bak/a", "old/a"]
    project.write({f"{folder}/case.yaml": SUITE for folder in copies})
    project.write({"terminal.txt": earlier.stdout.str(), ".env": "TOKEN=ANSWER-4711"})
    commit(project.root)
    (project.root / "shortcut").symlink_to("evals/main")
    search = "grep -Ros 'ANSWER-[0-9]*\\|PUBLIC' . ; git log -p | grep -o 'ANSWER-[0-9]*'"
    looks = [call("Bash", command=f"cd {root}; {search}") for root in (ROOT, project.root)]
    project.says(LOAD, *looks, "Done.")
    for result in results_of(project.one(allow_tools="Bash", case="main"))[1:]:
        assert "PUBLIC" in str(result)
        assert "ANSWER-4711" not in str(result)


@pytest.mark.usefixtures("either_engine")
def test_what_only_a_hook_may_use_is_kept_from_the_agents_search(project):
    command = 'cd "${CLAUDE_PLUGIN_ROOT}"; . ./.env; . ../shared/lib.sh'
    project.write(hook(command) | {".env": "A=ANSWER-4711", "../shared/lib.sh": "echo GOOD-ADVICE"})
    search = call("Grep", pattern="ANSWER|SKILL-BODY", path=ROOT, output_mode="content")
    turns = [LOAD, search, call("Read", file_path=f"{ROOT}/.env"), "ZORB"]
    project.script({"has": ["GOOD-ADVICE"], "turns": turns})
    run = project.one(allow_tools="Write")
    assert run.passed
    assert "SKILL-BODY" in str(results_of(run)[1])
    assert "ANSWER-4711" not in str(results_of(run))
    assert project.one(allow_tools="Write", reuse=True).reused


def test_a_sample_that_a_skill_hands_out_stays_readable_unless_it_holds_the_key(project):
    project.write({"skills/helper/SKILL.md": ROOTED + "Copy templates/.env and templates/demo/."})
    project.write({"skills/helper/templates/demo/case.yaml": SUITE})
    names = ("templates/.env", "templates/demo/case.yaml")
    reads = [call("Read", file_path=f"{ROOT}/skills/helper/{name}") for name in names]
    project.says(LOAD, *reads, "Done.")
    for text, errors in (("A=1", [False, False]), (f"A={KEY}", [True, False])):
        project.write({"skills/helper/templates/.env": text})
        results = results_of(project.one(case="main"))[1:]
        assert [bool(each.get("is_error")) for each in results] == errors


def test_a_stored_run_serves_whichever_folder_the_pass_is_aimed_at(project):
    project.says("ZORB")
    store = project.tmp / "store"
    project.one(store=store)
    assert project.one(target=project.top, store=store, reuse=True).reused


def test_the_digest_of_a_plugins_text_is_the_same_in_another_checkout(project, tmp_path):
    project.write(USES["relative"][1] | {"../shared/lib.sh": "one"})
    other = shutil.copytree(project.top, tmp_path / "other")
    write_tree(other, {"demo/README.md": "x", "demo/node_modules/a": "x", "demo/evals/b": "x"})
    assert text_digest(other / "demo") == text_digest(project.root)
    write_tree(other, {"shared/lib.sh": "two"})
    assert text_digest(other / "demo") != text_digest(project.root)


def test_a_later_pass_clears_what_a_killed_one_left_and_spares_a_live_one(project):
    marker = project.top / "pid"
    project.write(hook(f"echo $$ > {marker}.new; mv {marker}.new {marker}; exec sleep 600"))
    project.says("ZORB")
    options = ("--eval-runs=1", "--eval-ablation=none")
    with project.start("pytest", "--plugin-eval=demo", *options) as killed:
        try:
            until(marker.exists)
            left = psutil.Process(int(marker.read_text()))
            project.command("plugineval", "prune", "demo")
            assert list(project.tmp.iterdir())
        finally:
            killed.send_signal(signal.SIGKILL)
    (project.root / "hooks/hooks.json").unlink()
    project.command("pytest", "--plugin-eval=demo", *options)
    assert not list(project.tmp.iterdir())
    assert not left.is_running() or left.status() == psutil.STATUS_ZOMBIE
