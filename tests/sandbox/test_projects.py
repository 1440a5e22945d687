"""Checkouts inside folders that the sandbox shows. A temporary folder stands in for /opt."""

import os

import pytest

from pytest_plugineval.sandbox import projects, view
from pytest_plugineval.sandbox.sandbox import Sandbox
from pytest_plugineval.sandbox.view import Policy
from tests.harness import write_tree

PROGRAM = "#!/bin/sh\n"
SECRET = [
    *("app/.git/HEAD", "app/.env", "app/out/result.json", "app/plugins/other/evals/a/prompt.md"),
    *("main/history/.git/worktrees/app/HEAD", "main/history/evals/a/prompt.md"),
    *("backup/2026/.git/HEAD", "export/.claude-plugin/marketplace.json"),
    *("manager/sources/linked/.git", "manager/sources/linked/notes", "app/plugins/demo/evals/x"),
]
NEEDED = [
    *("app/plugins/demo/skills/a/SKILL.md", "app/plugins/demo/skills/a/package.json"),
    *("app/.venv/pyvenv.cfg", "app/.venv/bin/program", "browser/data", "manager/include/header"),
    *("cloned-tool/.git/HEAD", "cloned-tool/bin/program", "cloned-tool/share/data"),
    "manager/plugins/build/.git/HEAD",
]


@pytest.fixture
def seen(tmp_path, monkeypatch):
    opt = tmp_path.resolve() / "opt"
    write_tree(opt, dict.fromkeys([*SECRET, *NEEDED, "manager/bin/program"], PROGRAM))
    pointer = f"gitdir: {opt}/main/history/.git/worktrees/app\n"
    write_tree(opt, {"manager/sources/linked/.git": pointer})
    monkeypatch.setattr(view, "_SYSTEM", str(opt))
    monkeypatch.setattr(projects, "SEARCHED", {str(opt): 3})
    bins = [str(opt / name / "bin") for name in ("app/.venv", "cloned-tool", "manager")]
    sandbox = Sandbox("strict", {"PATH": os.pathsep.join(bins), "HOME": str(tmp_path / "home")})
    plugin = opt / "app/plugins/demo"
    sandbox.view(Policy([], [], []))  # it must not keep to what it knew at first
    sandbox.hide_projects([plugin, plugin / "skills/a/results", opt / "manager/sources/linked"])
    shown = sandbox.view(Policy([], [plugin], [plugin / "evals"]))
    return lambda name: shown.mode_of(opt / name)


@pytest.mark.parametrize("name", SECRET)
def test_checkouts_are_hidden(seen, name):
    assert seen(name) == "hide"


@pytest.mark.parametrize("name", NEEDED)
def test_the_plugin_and_toolchains_show_through(seen, name):
    assert seen(name) == "read"
