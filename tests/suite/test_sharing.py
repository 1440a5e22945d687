"""`context.files`, shared graders, a dataset's values in graders, and choosing cases."""

import random
import subprocess

import pytest

from pytest_plugineval.parsing.yamlfile import Map, SourceLine
from pytest_plugineval.suite.filters import CaseFilter
from pytest_plugineval.suite.formats.arguments import Arguments
from pytest_plugineval.text import expand_braces
from tests.harness import WORD, call, write_tree
from tests.needs import needs
from tests.starter.commands import plugineval
from tests.test_docs import files_in

TONE = "---\ntype: regex\n---\nZORB\n"


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_the_recipes(project, engine):
    project.write(files_in("recipes"))
    project.script(
        {"prompt": "tea", "turns": [call("Read", file_path="<<cwd>>/prices.csv"), "<<result>>"]},
        {"prompt": "failed?", "turns": [call("Read", file_path="<<cwd>>/build.log"), "<<result>>"]},
        {"turns": ["C++"]},
    )
    chosen = [f"--eval-case={name}" for name in ("shared-parts", "unpacks", "languages")]
    args = (*chosen, "--eval-scaffold", "--eval-runs=1", "--eval-ablation=none")
    project.evaluate(*args, f"--eval-engine={engine}").assert_outcomes(passed=3)
    if engine == "api":
        project.says("Sorry, 3.50 in C")
        project.evaluate(*args).assert_outcomes(failed=3)


def test_a_folder_is_copied_under_its_last_name(project):
    project.write({"evals/shared/shop/results/a.md": "A", "evals/shared/b.txt": "B"})
    (project.root / "evals/shared/shop/link").symlink_to("../b.txt")
    check = "def grade(run):\n    return (run.workspace / 'shop/link').read_text() == 'B' and (run.workspace / 'shop/results/a.md').exists()"  # noqa: E501
    project.write({"evals/shared/there.py": check})
    project.case(graders=[{"use": "../shared/there.py"}], context={"files": ["..\\shared/shop/"]})
    project.says("x")
    assert project.one().score == 1


@pytest.mark.parametrize(
    "path",
    [
        ".",
        "..",
        "case.yaml",
        "../other",
        "../other/graders/tone.md",
        "../other/expected",
        "../other/dataset",
        "../other/dataset/examples/a/expected/output.json",
        "../results/old.txt",
        "../shared",
        "../triggers.yaml",
        "../../skills/helper/SKILL.md",
        "linked",
        "looped",
        "missing",
    ],
)
def test_files_may_not_lead_to_answers(project, path):
    names = ["other/prompt.md", "other/expected/output.json", "results/old.txt", "triggers.yaml"]
    names += ["other/dataset/examples/a/expected/output.json", "main/linked/a", "main/looped/a"]
    project.write({f"evals/{name}": "1" for name in names})
    project.write({"evals/other/graders/tone.md": TONE, "evals/shared/deep/tone.md": TONE})
    (project.root / "evals/main/linked/data.json").symlink_to("../../other/expected/output.json")
    (project.root / "evals/main/looped/again").symlink_to(".")
    project.case(context={"files": [path]})
    code, output = plugineval(project, "check", "evals/main")
    assert code == 1
    assert "case.yaml:2: `files`:" in output


def test_two_files_of_one_name_are_refused(project):
    project.write({"evals/main/a/x": "", "evals/main/b/x": ""})
    project.case(context={"files": ["a/x", "b/x"]})
    assert "would both be copied" in plugineval(project, "check")[1]


@pytest.mark.parametrize("path", ["../nowhere.md", "../../skills/helper/SKILL.md", "../a.txt"])
def test_use_must_name_a_grader(project, path):
    project.write({"evals/a.txt": "x"})
    project.case(graders=[WORD, {"use": path}])
    assert "`use`:" in plugineval(project, "check")[1]


def test_a_loose_graders_folder_is_warned_of_until_it_is_used(project):
    project.write({"evals/graders/tone.md": TONE})
    project.case()
    assert "belongs to no case" in plugineval(project, "check")[1]
    project.case(graders=[{"use": "../graders", "weight": 2, "name": "mine"}])
    assert "belongs to no case" not in plugineval(project, "check")[1]
    project.says("ZORB")
    assert [(each.name, each.weight) for each in project.one().graders] == [("mine", 2)]


@pytest.mark.parametrize("edited", ["graders/tone.md", "data/a", "data/gone", "seed.txt"])
def test_what_a_case_borrows_counts_as_its_change(project, edited):
    needs("git")
    project.write({"evals/lender/graders/tone.md": TONE, "evals/lender/seed.txt": "x"})
    project.write({"evals/lender/data/a": "x", "evals/lender/data/gone": "x"})
    project.write({"evals/main/seed.sh": 'cp "$EVAL_CASE_DIR/../lender/seed.txt" .'})
    project.case("lender")
    project.case("apart")
    context = {"files": ["../lender/data"], "scaffold_script": "seed.sh"}
    project.case(graders=[{"use": "../lender/graders/tone.md"}], context=context)
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@t.invalid commit -qm x"
    subprocess.run(commit, shell=True, check=True, cwd=project.root)
    with (project.root / "evals/lender" / edited).open("a") as file:
        file.write("x")
    if edited == "data/gone":
        (project.root / "evals/lender" / edited).unlink()
    project.says("ZORB")
    cases = project.run(changed="HEAD", scaffold=True, runs=1, ablation="none").cases
    assert [case.name for case in cases] == ["lender", "main"]


def test_each_example_has_its_own_graders_and_a_bad_one_stops_no_other(project):
    examples = {"a": {}, "b": {"v": 'a.("b")'}, "c": {"v": ".*"}, "d": {"v": ""}}
    for name, arguments in examples.items():
        project.write({f"evals/main/dataset/examples/{name}/input/arguments.json": arguments})
    said = {"name": "said", "type": "regex", "flags": "u", "pattern": "{{input.v}}"}
    ran = {"name": "ran", "type": "tool_used", "tool": "Glob", "input_match": "{{ input.v }}"}
    project.case(graders=[said, ran])
    project.says(call("Glob", pattern='a.("b")'), 'a.("b")')
    cases = {case.name: case for case in project.run(runs=1, ablation="none").cases}
    assert "add the field `v`" in cases["main/a"].error
    assert cases["main/b"].arms["with"][0].score == 1
    assert cases["main/c"].arms["with"][0].score == 0
    assert "blank" in cases["main/d"].error


@pytest.mark.parametrize("template", ["{{input.v}}", '"{{input.v}}"', "'{{input.v}}'"])
def test_a_value_is_one_word_in_a_command(tmp_path, template):
    rng = random.Random(1)
    for _ in range(15):
        value = "".join(rng.choices("a '\"$`\\;\n*#(", k=6))
        write_tree(tmp_path, {"input/arguments.json": {"v": value}})
        grader = Map(SourceLine(tmp_path, 1))
        grader.put("type", "command", grader.place)
        grader.put("run", f"# it's\nprintf '%s|' {template} {template}", grader.place)
        command = Arguments(tmp_path).fill_grader(grader)["run"]
        printed = subprocess.check_output(["bash", "-c", command], text=True, cwd=tmp_path)
        assert printed == f"{value}|{value}|"


@pytest.mark.parametrize(
    ("glob", "names"),
    [
        ("{a,b}*", "a b bc"),
        ("{a,b{,c}}", "a b bc"),
        ("{a, bc}", "a bc"),
        ("{x,y}", "{x,y}"),
        ("{a", ""),
    ],
)
def test_braces(glob, names):
    wanted = CaseFilter(expand_braces([glob]), [])
    assert [n for n in ("a", "b", "bc", "{x,y}") if wanted.selects([], n)] == names.split()


def test_the_command_takes_braces_in_case(project):
    for name in "abc":
        project.case(name)
    project.says("ZORB")
    args = ("--case", "{a,c}", "--runs=1", f"--output-dir={project.out}")
    assert project.command("plugineval", "run", project.root, *args).returncode == 0
    assert [case["name"] for case in project.document["cases"]] == ["a", "c"]


def test_exclude_leaves_out_cases_examples_and_what_does_not_load(project):
    for name in ("a", "b", "set"):
        project.case(name)
    project.write({f"evals/set/dataset/examples/{n}/input/arguments.json": {} for n in "xy"})
    project.write({"evals/bad/case.yaml": "["})
    project.says("ZORB")
    args = ("--exclude", "{b,bad}", "--exclude", "set/x", "--runs=1", f"--output-dir={project.out}")
    assert project.command("plugineval", "run", project.root, *args).returncode == 0
    assert [case["name"] for case in project.document["cases"]] == ["a", "set/y"]
