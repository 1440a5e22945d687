"""`--eval-against REF` gives the plugin as it was, with all that it used then."""

import shutil
import subprocess

import pytest

from pytest_plugineval import UsageError
from tests.harness import SKILL, write_tree
from tests.store.test_frozen import hook
from tests.store.test_reuse import commit

GOOD = "echo GOOD-ADVICE"


@pytest.fixture
def project(project):
    project.case()
    project.script({"has": ["GOOD-ADVICE"], "turns": ["ZORB"]}, {"turns": ["Nothing."]})
    return project


def scores(project, against="main"):
    """Today's, and then the earlier version's."""
    (case,) = project.run(against=against, runs=1).cases
    assert all(run.is_sample for run in case.all_runs), case
    return [runs[0].score for runs in case.arms.values()]


def git(folder, *args):
    options = ["user.name=t", "user.email=t@example.invalid", "protocol.file.allow=always"]
    flags = [word for option in options for word in ("-c", option)]
    subprocess.run(["git", *flags, *args], cwd=folder, check=True, capture_output=True)


@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_linked_skill_is_that_of_the_ref(project, is_absolute):
    write_tree(project.top, {"shared/a/SKILL.md": SKILL.replace("Helps", "GOOD-ADVICE")})
    link = project.root / "skills/a"
    link.symlink_to(project.top / "shared/a" if is_absolute else "../../shared/a")
    commit(project.top)
    assert scores(project) == [1, 1]
    write_tree(project.top, {"shared/a/SKILL.md": SKILL})
    assert scores(project) == [0, 1]


def test_a_shared_script_is_that_of_the_ref(project):
    project.write(hook('. "${CLAUDE_PLUGIN_ROOT}/../shared/lib.sh"') | {"../shared/lib.sh": GOOD})
    commit(project.top)
    project.write({"../shared/lib.sh": "true"})
    assert scores(project) == [0, 1]


def test_what_lies_outside_the_repository_is_todays(project):
    project.write(hook('. "${CLAUDE_PLUGIN_ROOT}/../shared/lib.sh"') | {"../shared/lib.sh": GOOD})
    commit(project.root)
    assert scores(project) == [1, 1]


def test_a_submodule_is_at_the_commit_of_the_ref(project, tmp_path):
    write_tree(tmp_path, {"lib/a.sh": GOOD})
    commit(tmp_path / "lib")
    project.write(hook('. "${CLAUDE_PLUGIN_ROOT}/../lib/a.sh"'))
    commit(project.top)
    git(project.top, "submodule", "add", str(tmp_path / "lib"), "lib")
    git(project.top, "commit", "-m", "y")
    write_tree(project.top, {"lib/a.sh": "true"})
    git(project.top / "lib", "commit", "-am", "worse")
    assert scores(project) == [0, 1]
    shutil.rmtree(project.top / "lib")
    write_tree(project.top, {"lib/a.sh": "true"})
    commit(project.top / "lib")
    with pytest.raises(UsageError, match=r"needs the submodule .*lib"):
        scores(project)


@pytest.mark.parametrize(
    ("untracked", "source"), [("dist", "src/a.ts"), ("node_modules", "package.json")]
)
def test_what_git_does_not_hold_is_lent_only_while_its_sources_are_the_same(
    project, untracked, source
):
    project.write(hook(f'. "${{CLAUDE_PLUGIN_ROOT}}/{untracked}/a.sh"'))
    project.write({f"{untracked}/a.sh": GOOD, source: "{}", ".gitignore": untracked})
    commit(project.top)
    project.write({"skills/helper/SKILL.md": SKILL + "More."})
    assert scores(project) == [1, 1]
    project.write({source: '{"dependencies": {}}'})
    with pytest.raises(UsageError, match=f"needs .*{untracked}.*{source} has changed"):
        scores(project)


def test_a_build_or_packages_that_the_plugin_does_not_use_are_no_obstacle(project):
    project.write({"dist/a": "", "node_modules/a": "", ".gitignore": "dist\nnode_modules"})
    project.write(hook(GOOD) | {"skills/helper/SKILL.md": SKILL + "Leave dist/ alone."})
    commit(project.top)
    project.write({"package.json": "{}"})
    assert scores(project) == [1, 1]


def test_a_plugin_that_is_new_is_compared_with_none(project, tmp_path):
    aside = shutil.move(project.root, tmp_path / "aside")
    write_tree(project.top, {"other/.claude-plugin/plugin.json": {"name": "other"}})
    commit(project.top)
    shutil.copytree(project.top, tmp_path / "old")
    shutil.move(aside, project.root)
    project.write(hook(GOOD))
    assert scores(project) == [1, 0]
    assert scores(project, str(tmp_path / "old")) == [1, 0]


def test_a_plugin_that_git_ignores_is_not_taken_for_new(project):
    write_tree(project.top, {".gitignore": "demo"})
    commit(project.top)
    with pytest.raises(UsageError, match="git ignores"):
        scores(project)
