"""The manual's examples work, and it names every option."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_plugineval.settings import flag, options
from pytest_plugineval.suite.formats.casefile import SECTIONS
from tests.harness import HELPS, PASSING_JUDGE, SKILL, call, write_tree
from tests.needs import needs

TOP = Path(__file__).parent.parent
PAGES = [TOP / "README.md", TOP / "example_plugin/README.md", *sorted(TOP.glob("docs/*.md"))]
GRANTS = ("--eval-allow-tools=Write,Bash", "--eval-scaffold")


def page(name):
    return (TOP / "docs" / f"{name}.md").read_text()


def files_in(name):
    """Each fenced block that comes under its path."""
    return dict(re.findall(r"(?ms)^`(evals/[^`\n]+)`\n```\w+\n(.*?)^```", page(name)))


def write(path, content):
    return call("Write", file_path=path, content=content)


SLUG = "def slug(title): return '-'.join(title{}.split())"
COMMIT = "git add . && git commit -m '{}: add notes'"
INVOICE = '{{"total": {}, "lines": [{{"amount": 5}}, {{"amount": 4}}]}}'
EDIT = call("Edit", file_path="README.md", old_string="cieve", new_string="ceive")
# The page, the case, replies that pass and replies that fail.
EXAMPLES = [
    ("cases", "writes-a-message", ["refactor: rename"], ["Rename"]),
    ("cases", "fixes-the-typo", [EDIT, "Done."], ["Done."]),
    ("cases", "capitals", ['{"capital": "Oslo"}'], ['{"capital": "Bergen"}']),
    ("graders", "short-subject", ["Short"], ["Long " * 20]),
    ("graders", "reads-an-invoice", [INVOICE.format(9)], [INVOICE.format(8)]),
    ("graders", "is-brief", ["Few words."], ["word " * 61]),
    ("mocks", "looks-it-up", [call("mcp__tracker__get_ticket", id="AUTH-212"), "x"], ["x"]),
    (
        "recipes",
        "hidden-tests",
        *([write("slug.py", SLUG.format(s)), "x"] for s in (".lower()", "")),
    ),
    (
        "recipes",
        "git-state",
        *([call("Bash", command=COMMIT.format(s)), "x"] for s in ("docs", "x")),
    ),
    ("recipes", "json-schema", *([write("config.json", s), "x"] for s in ('{"port": 80}', "{}"))),
    ("recipes", "token-budget", ["It replays commits."], ["word " * 20_000]),
    ("recipes", "two-turns", ["fetchUser", "fetchUser, API-7"], ["fetchUser, API-7", "API-7"]),
]


@pytest.mark.parametrize(("name", "case", "good", "bad"), EXAMPLES, ids=[e[1] for e in EXAMPLES])
def test_an_example_case_passes_and_fails(project, name, case, good, bad):
    needs("bwrap", "git")
    project.write(files_in(name))
    args = (*GRANTS, f"--eval-case={case}", "--eval-runs=1", "--eval-ablation=none")
    judge = {"has": ["plainly the fields"], "cycle": ['{"rationale": "", "score": 1}']}
    for turns, outcome in ((good, "passed"), (bad, "failed")):
        project.script(judge, PASSING_JUDGE, {"turns": turns})
        project.evaluate(*args).assert_outcomes(**{outcome: 1})


def test_the_written_replies_play(project):
    project.write(files_in("replay"))
    project.evaluate("--eval-replay", "--eval-allow-tools=Write").assert_outcomes(
        passed=3, xfailed=3
    )


@pytest.fixture
def my_plugin(project):
    project.case("writes-commit-message", top={"runs": 1})
    project.script(*HELPS)
    project.root = project.root.rename(project.top / "my-plugin")
    return project


def commands(text):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", text) + re.findall(r"(?m)^    (pytest .*)", text)
    lines = [line for block in blocks for line in block.splitlines()]
    for block in re.findall(r"(?ms)^```yaml\n(- run.*?)^```", text):
        lines += [step.get("run", "") for step in yaml.safe_load(block)]
    return [
        shlex.split(line, comments=True) for line in lines if re.match("pytest |plugineval ", line)
    ]


@pytest.mark.parametrize(
    "path", [p for p in PAGES if commands(p.read_text())], ids=lambda p: p.stem
)
def test_the_commands_run(my_plugin, path):
    needs("git", "bwrap")
    top = my_plugin.top
    text = path.read_text()
    shutil.copytree(my_plugin.root, top / "example_plugin")
    (top / "example_plugin/evals/writes-commit-message/replies.yaml").write_text(
        "{with: [ZORB], without: [x]}"
    )
    shutil.copytree(my_plugin.root / "evals", top / "suites/commits/evals")
    identity = "-c user.name=t -c user.email=t@example.invalid"
    history = f"git init -qb main && git add my-plugin && git {identity} commit -qm x"
    subprocess.run(f"{history} && git branch origin/main", shell=True, check=True)
    for name in ("before", "after") if "compare" in text else ():
        my_plugin.run(output_dir=name)
    for words in commands(text):
        inside = "-k" in words or "." in words
        done = my_plugin.command(*words, cwd=my_plugin.root if inside else top)
        assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"


# Keeps comments in a file, and answers the job's query for the id of its own.
FAKE_GH = """#!/bin/sh
case "$*" in
  *--paginate*) if [ -e ~/posted ]; then echo 7; fi ;;
  *"PATCH repos/o/r/issues/comments/7"*) cp ~/comment.md ~/posted ;;
  *repos/o/r/issues/3/comments*) cat ~/comment.md >> ~/posted ;;
  *) exit 1 ;;
esac
"""


def run_job(project, name, **variables):
    """The steps of a workflow in docs/ci.md that need no network."""
    workflows = map(yaml.safe_load, re.findall(r"(?ms)^```yaml\n(.*?)^```", page("ci")))
    (steps,) = [each["jobs"]["evals"]["steps"] for each in workflows if each["name"] == name]
    write_tree(project.home, {"bin/gh": FAKE_GH})
    env = project.env | {"GITHUB_REPOSITORY": "o/r", "NUMBER": "3"} | variables
    env["PATH"] = f"{project.home}/bin:{env['PATH']}"
    for step in steps:
        if step.get("name") in ("Evaluate", "Comment", "Draw the trend"):
            subprocess.run(["bash", "-ec", step["run"]], cwd=project.root, env=env, check=True)


def test_the_pull_request_job_keeps_one_comment(my_plugin):
    needs("git")
    identity = "-c user.name=t -c user.email=t@example.invalid"
    history = f"git init -qb main && git add . && git {identity} commit -qm x"
    subprocess.run(
        f"{history} && git branch origin/main", shell=True, check=True, cwd=my_plugin.root
    )
    run_job(my_plugin, "evals", GITHUB_BASE_REF="main")
    my_plugin.write({"skills/helper/SKILL.md": SKILL + "More."})
    run_job(my_plugin, "evals", GITHUB_BASE_REF="main")
    comment = (my_plugin.home / "posted").read_text()
    assert comment.count("<!-- plugineval -->") == 1
    assert "No regression found" in comment


def test_the_nightly_job_adds_to_the_trend(my_plugin):
    for night in ("1", "2"):
        run_job(my_plugin, "nightly evals", GITHUB_RUN_ID=night, GITHUB_RUN_ATTEMPT="1")
    assert "2 passes" in (my_plugin.home / "eval-results/trend.html").read_text()


def test_the_python_example(my_plugin):
    (source,) = re.findall(r"(?ms)^```python\n(.*?)^```", page("options"))
    output = subprocess.check_output([sys.executable, "-c", source], env=my_plugin.env, text=True)
    assert output.endswith("2/2\npassed 1.0\n")


def test_every_option_and_key_is_in_the_manual():
    assert [name for name, _ in options() if f"`{flag(name)}" not in page("options")] == []
    keys = {key for section in SECTIONS.values() for key in section}
    assert [key for key in keys if f"`{key}`" not in page("cases")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
