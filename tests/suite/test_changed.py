"""`--eval-changed` leaves out only the cases that nothing has touched."""

import contextlib
import shutil

import pytest

from pytest_plugineval import UsageError
from pytest_plugineval.settings import parse_settings
from pytest_plugineval.suite.suite import Suite
from tests.harness import HELPS, SKILL, WORD, write_tree
from tests.store.test_frozen import hook
from tests.store.test_reuse import commit


def case(name, **more):
    execution = {"prompt": f"ASK-{name}."}
    return {"schema_version": "1.1", "name": name, "graders": [WORD], "execution": execution} | more


def plugin(name, files=None):
    own = {
        ".claude-plugin/plugin.json": {"name": name},
        "skills/helper/SKILL.md": SKILL,
        "README.md": "Hello.",
        f"evals/{name}1/case.yaml": case(f"{name}1"),
    }
    return {f"plugins/{name}/{path}": content for path, content in (own | (files or {})).items()}


def catalog(*entries):
    return {".claude-plugin/marketplace.json": {"name": "shop", "plugins": list(entries)}}


A = {"name": "a", "source": "./plugins/a"}
B = {"name": "b", "source": "./plugins/b"}
MARKET = {
    **catalog(A, B),
    **plugin(
        "a",
        hook('. "${CLAUDE_PLUGIN_ROOT}/../../shared/lib.sh"')
        | {
            "evals/a2/case.yaml": case("a2", context={"scaffold_script": "seed.sh"}),
            "evals/a2/seed.sh": 'cp "$(dirname "$0")/../../../../fixtures/one.txt" .',
            "evals/mocks/db/get.md": "x",
        },
    ),
    **plugin(
        "b",
        {
            "evals/b1/graders/code.py": "import checks\ndef grade(run): pass",
            "evals/set/case.yaml": case("set"),
            "evals/set/dataset/examples/x/input/arguments.json": {},
            "evals/set/dataset/examples/y/input/arguments.json": {},
        },
    ),
    "shared/lib.sh": "true",
    "shared/linked/SKILL.md": SKILL,
    "fixtures/one.txt": "1",
    "checks.py": "",
    ".gitignore": "node_modules",
    "plugins/a/node_modules/tool.js": "",
    "conftest.py": "import helpers",
    "helpers.py": "",
}
OF_A = ["a1", "a2"]
OF_B = ["b1", "set/x", "set/y"]


@pytest.fixture
def market(tmp_path):
    top = tmp_path.resolve() / "shop"
    write_tree(top, MARKET)
    (top / "plugins/b/skills/linked").symlink_to("../../../shared/linked")
    commit(top)
    shutil.copytree(top, tmp_path / "old", symlinks=True)
    return top


def to_run(target, ref="main"):
    settings = parse_settings({"changed": ref, "scaffold": True}, {})
    with contextlib.closing(Suite([str(target)], settings)) as suite:
        return [planned.case.name for planned in suite.loaded]


@pytest.mark.parametrize(
    ("files", "cases"),
    [
        ({}, []),
        ({"README.md": "x", "plugins/a/README.md": "x", "plugins/a/tests/t.py": "x"}, []),
        ({"plugins/a/evals/results/x/y": "x", "plugins/b/evals/b1/__pycache__/a.pyc": "x"}, []),
        ({"shared/unused.sh": "x", "pyproject.toml": "[tool.ruff]"}, []),
        ({"plugins/a/skills/helper/SKILL.md": SKILL + "More."}, OF_A),
        ({"plugins/a/skills/helper/untracked.md": "x"}, OF_A),
        ({"shared/lib.sh": "false"}, OF_A),
        ({"shared/linked/ref.md": "x"}, OF_B),
        ({"plugins/a/evals/mocks/db/get.md": "y"}, OF_A),
        ({"plugins/a/evals/a1/graders/more.py": "def grade(run): pass"}, ["a1"]),
        ({"plugins/a/evals/a3/case.yaml": case("a3")}, ["a3"]),
        ({"fixtures/one.txt": "2"}, ["a2"]),
        ({"checks.py": "x = 1"}, ["b1"]),
        ({"plugins/b/evals/set/dataset/examples/y/meta.json": {}}, ["set/y"]),
        (catalog(A, B | {"strict": False}), OF_B),
        (catalog(A, B, {"name": "c", "source": "./plugins/c"}) | plugin("c"), ["c1"]),
        ({"plugins/b/evals/conftest.py": ""}, OF_B),
        ({"conftest.py": "x = 1"}, OF_A + OF_B),
        ({"helpers.py": "x = 1"}, OF_A + OF_B),
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, OF_A + OF_B),
    ],
    ids=lambda value: ",".join(value),
)
def test_only_the_cases_that_an_edit_touches_are_run(market, files, cases):
    write_tree(market, files)
    assert to_run(market) == cases


def test_a_deleted_file_is_a_change(market):
    (market / "plugins/a/evals/mocks/db/get.md").unlink()
    assert to_run(market) == OF_A


def test_the_earlier_version_may_be_a_folder(market):
    write_tree(market, {"shared/lib.sh": "false"})
    assert to_run(market, str(market.parent / "old")) == OF_A
    assert to_run(market / "plugins/b", str(market.parent / "old/plugins/b")) == []


def test_what_the_ref_cannot_vouch_for_is_run(tmp_path):
    write_tree(
        tmp_path, plugin("a", hook("sh ${CLAUDE_PLUGIN_ROOT}/../x.sh")) | {"plugins/x.sh": ""}
    )
    commit(tmp_path / "plugins/a")
    assert to_run(tmp_path / "plugins/a") == ["a1"]


def test_entries_that_share_a_root_change_one_by_one(tmp_path):
    entries = [
        {"name": name, "source": "./", "strict": False, "skills": [f"./skills/{name}"]}
        for name in "ab"
    ]
    write_tree(tmp_path, catalog(*entries))
    for name in "ab":
        evals = {"skill_name": name, "evals": [{"id": 1, "prompt": "Hi", "assertions": ["Polite"]}]}
        skill = {"SKILL.md": SKILL.replace("helper", name), "evals/evals.json": evals}
        write_tree(tmp_path / "skills" / name, skill)
    commit(tmp_path)
    assert to_run(tmp_path) == []
    write_tree(tmp_path, {"skills/b/notes.md": "x"})
    assert len(to_run(tmp_path)) == 1


def test_a_ref_that_does_not_exist_is_an_error(market):
    with pytest.raises(UsageError, match="--eval-changed nowhere is neither"):
        to_run(market, "nowhere")


def test_the_gate_asks_nothing_about_the_plugins_that_are_untouched(project):
    shutil.rmtree(project.root)
    for number in range(12):
        write_tree(project.top, plugin(f"p{number}x"))
    commit(project.top)
    gate = ("--plugin-eval=.", "--eval-against=main", "--eval-no-regression")
    project.script(*HELPS)
    assert project.pytest(*gate).ret == 0
    assert project.api.requests == []
    write_tree(project.top, {"plugins/p7x/skills/helper/SKILL.md": SKILL.replace("LISTED", "LOST")})
    assert project.pytest(*gate).ret == 1
    assert all("ASK-p7x1" in str(request) for request in project.api.requests)
