"""skill-creator's evals.json, as its authors write it and where they keep it."""

import json
import random
import subprocess

import pytest

from pytest_plugineval.parsing.located_json import read_located_json
from pytest_plugineval.settings import Settings
from pytest_plugineval.suite.case import BrokenCase
from pytest_plugineval.suite.suite import Suite, as_written
from tests.harness import call, write_tree
from tests.needs import needs

BODY = "SKILL-BODY Read references/rules.md first, and then follow every one of its rules."
ENTRY = {"id": 1, "prompt": "ASK", "expectations": ["CHECK-A", "CHECK-B"]}
FILE = "skills/helper/evals/evals.json"


def skill(name):
    return f"---\nname: {name}\ndescription: Helps with {name}.\n---\n{BODY}\n"


def rulings(*verdicts):
    lines = [
        {"check": number, "reason": f"REASON-{number}", "verdict": verdict}
        for number, verdict in enumerate(verdicts, 1)
    ]
    return "\n".join(map(json.dumps, lines))


def judge(*replies):
    return {"has": ["<checks>"], "cycle": list(replies)}


def load(folder, files, target=".", **options):
    write_tree(folder, files)
    return Suite([str(folder / target)], Settings(**options))


def load_entries(folder, *entries, files=None):
    text = json.dumps({"evals": entries}, indent=1)
    own = {"tidy/SKILL.md": skill("tidy"), "tidy/evals/evals.json": text}
    return load(folder, own | (files or {}), "tidy")


def test_each_check_has_its_own_verdict_from_one_request_a_vote(project):
    project.write({FILE: {"skill_name": "helper", "evals": [ENTRY]}})
    project.script(judge(rulings("PASS", "FAIL")), {"turns": ["Done."]})
    run = project.one()
    assert [grader.passed for grader in run.graders] == [True, False]
    assert "REASON-2" in run.graders[1].explanation
    assert run.score == 0.5
    assert len(project.judge_requests) == 2


def test_a_split_on_one_check_brings_a_third_vote(project):
    project.write({FILE: [ENTRY]})
    votes = rulings("PASS", "FAIL"), rulings("PASS", "PASS"), "1. FAIL: no\n2. PASS - yes"
    project.script(judge(*votes), {"turns": ["Done."]})
    assert project.one().score == 1
    assert len(project.judge_requests) == 3


def test_a_judge_that_leaves_out_a_check_loses_the_run(project):
    project.write({FILE: [ENTRY]})
    project.script(judge(rulings("PASS")), {"turns": ["Done."]})
    assert project.one().lost


def test_the_judge_sees_the_prompt_the_steps_the_answer_and_the_files(project):
    entry = {"prompt": "ASK", "expected_output": "REFERENCE", "files": ["evals/files/in.txt"]}
    project.write({FILE: [entry], "skills/helper/evals/files/in.txt": "INPUT-TEXT"})
    read = call("Read", file_path="<<cwd>>/evals/files/in.txt")
    write = call("Write", file_path="<<cwd>>/out.md", content="MADE-TEXT")
    project.script(judge("Good.\nPASS"), {"turns": [read, write, "ANSWER"]})
    assert project.one().passed
    shown = json.dumps(project.judge_requests[0])
    for part in ("ASK", "REFERENCE", "INPUT-TEXT", "ANSWER", r"out.md\">\nMADE-TEXT"):
        assert part in shown


def test_only_the_with_arm_is_handed_the_skill(project):
    entry = ENTRY | {"files": ["SKILL.md"]}
    project.write({FILE: [entry]})
    turns = [call("Read", file_path="<<cwd>>/SKILL.md"), "<<seen:SKILL-BODY>>"]
    project.script(judge(rulings("PASS", "PASS")), {"turns": turns})
    (case,) = project.run(runs=1).cases
    assert case.arms["with"][0].final_message == "yes"
    assert case.arms["without"][0].final_message == "no"
    assert case.threshold == 0.7


def test_typed_checks_need_no_judge(project):
    checks = [
        {"type": "content_contains", "value": "a+b (c)"},
        {"type": "contains_phrase", "phrase": "IN-FILE", "text": "It is written down"},
        {"type": "content_regex", "value": "(?i)^TOTAL: \\d"},
        {"type": "not_contains", "phrase": "IN-FILE"},
        {"type": "not_contains_pattern", "pattern": "z{3}"},
        {"type": "file_exists", "path": "out", "pattern": "*.md"},
        {"type": "file_exists", "path": "out/a.md", "pattern": "IN-F[A-Z]+"},
        {"type": "file_exists", "path": "out/a.md", "pattern": "ABSENT"},
    ]
    project.write({FILE: [{"prompt": "ASK", "assertions": checks}]})
    project.says(
        call("Write", file_path="<<cwd>>/out/a.md", content="IN-FILE"), "a+b (c)\ntotal: 4"
    )
    passed = [grader.passed for grader in project.one().graders]
    assert passed == [True, True, True, False, True, True, True, False]
    assert not project.judge_requests


def test_a_failure_names_the_line_the_check_and_the_shell_flag(project):
    project.write({FILE: json.dumps([ENTRY], indent=1)})
    project.script(judge(rulings("PASS", "FAIL")), {"turns": ["Done."]})
    output = project.evaluate("--eval-runs=1", "-k", "eval-1").stdout.str()
    assert "evals.json:7" in output
    assert "wanted: CHECK-B" in output
    assert "--eval-allow-tools Bash" in output


def test_an_entry_about_triggering_is_not_handed_the_skill(project):
    entries = [ENTRY | {"expected_skill": "helper"}, ENTRY | {"id": 2, "expected_skill": None}]
    project.write({FILE: entries})
    turns = [{"text": "<<seen:SKILL-BODY>>"} | call("Skill", skill="helper"), "Done."]
    project.script(judge(rulings("PASS", "PASS")), {"turns": turns})
    wanted, unwanted = project.run(runs=1, ablation="none").cases
    assert "SKILL-BODY" not in json.dumps(project.agent_requests[0])
    assert wanted.arms["with"][0].graders[-1].passed
    assert not unwanted.arms["with"][0].graders[-1].passed


def test_runs_are_reused_until_an_input_changes(project):
    project.write({FILE: [ENTRY | {"files": ["evals/in.txt"]}], "skills/helper/evals/in.txt": "1"})
    project.script(judge(rulings("PASS", "PASS")), {"turns": ["Done."]})
    project.one()
    assert project.one(reuse=True).reused
    project.write({FILE: [ENTRY | {"files": ["evals/in.txt"], "expectations": ["A", "B"]}]})
    assert project.one(reuse=True).reused
    project.write({"skills/helper/evals/in.txt": "2"})
    assert not project.one(reuse=True).reused


def test_a_recording_replays(project):
    project.write({FILE: [ENTRY, ENTRY | {"name": "../odd name"}]})
    write = call("Write", file_path="<<cwd>>/out.md", content="In <<cwd>>")
    project.script(judge(rulings("PASS", "FAIL")), {"turns": [write, "Done."]})
    project.run(runs=1, record=True)
    project.script()
    replayed = project.run(runs=1, replay=True)
    assert [case.aggregates.score for case in replayed.cases] == [0.5, 0.5]
    assert len(list(project.root.glob("skills/helper/evals/replies/**/*.yaml"))) == 2


def test_the_agent_cannot_read_the_checks(project):
    project.write({FILE: [ENTRY]})
    folder = '<<find:(/[^ "]+/skills/helper)>>'
    turns = [
        call("Read", file_path=f"{folder}/SKILL.md"),
        call("Grep", pattern="CHECK-", path=folder),
    ]
    project.script(judge(rulings("PASS", "PASS")), {"turns": [*turns, "<<seen:evals.json>>"]})
    assert project.one().final_message == "no"
    assert not project.agent_requests[1]["messages"][-1]["content"][0].get("is_error")


def test_tags_and_node_ids_select_single_entries(project):
    project.write({FILE: [ENTRY | {"tags": ["slow"]}, ENTRY | {"id": "named", "category": "fast"}]})
    by_mark = project.evaluate("--collect-only", "-q", "-m", "fast").stdout.str()
    assert "named[with-1]" in by_mark
    assert "eval-1" not in by_mark
    node_id = f"{project.root / FILE}::helper/eval-1[with-2]"
    assert "1 test collected" in project.pytest("--collect-only", "-q", node_id).stdout.str()


@pytest.mark.quick
class TestLoading:
    @pytest.mark.parametrize("key", ["evals", "test_cases", "cases"])
    def test_names(self, tmp_path, key):
        named = [{"name": "a"}, {"eval_name": "b"}, {"id": "c.v1"}, {"id": 0}, {}, {"name": "a"}]
        entries = [each | {"question": "ASK", "ground_truth": "Yes"} for each in named]
        suite = load(tmp_path, {"SKILL.md": skill("tidy"), "evals/evals.json": {key: entries}})
        names = [planned.case.name for planned in suite.loaded]
        assert names == ["a", "b", "c.v1", "tidy/eval-0", "tidy/eval-5", "a-2"]

    def test_every_form_of_a_sentence_is_judged(self, tmp_path):
        checks = ["A", {"text": "B"}, {"id": "x", "text": "C"}, {"name": "x", "description": "D"}]
        entry = {"prompt": "ASK", "assertions": checks, "expected_behavior": "E"}
        (planned,) = load_entries(tmp_path, entry).loaded
        assert [grader.criteria for grader in planned.case.graders] == list("ABCDE")
        assert len({grader.name for grader in planned.case.graders}) == 5

    @pytest.mark.parametrize(
        ("mistake", "line", "said"),
        [
            ({"assertions": [{"type": "exit_code", "value": 0}]}, 7, "`exit_code`"),
            ({"assertions": ["Fine", 7]}, 7, "7 is not a check"),
            ({"assertions": [{"type": "content_regex", "value": "("}]}, 8, "not a JavaScript"),
            ({"files": ["evals/missing.csv"]}, 6, "evals/missing.csv does not exist"),
            ({"files": ["../outside.txt"]}, 6, "leads out of the project"),
            ({"should_trigger": "maybe"}, 5, "true or false"),
            ({"prompt": " "}, 4, "what the user says"),
        ],
    )
    def test_a_mistake_breaks_its_own_case_alone(self, tmp_path, mistake, line, said):
        entries = {"prompt": "ASK"} | mistake, ENTRY
        broken, sound = load_entries(tmp_path, *entries, files={"outside.txt": ""}).cases
        assert f"evals.json:{line}:" in broken.error
        assert said in broken.error
        assert not isinstance(sound, BrokenCase)

    def test_inputs_keep_their_paths_and_leave_out_the_skill(self, tmp_path):
        listed = [
            "data/a.csv",
            "b.txt",
            {"path": "src/c.py", "content": "C"},
            "evals",
            "references",
        ]
        files = {
            "tidy/data/a.csv": "A",
            "tidy/evals/b.txt": "B",
            "tidy/evals/copy.md": skill("copy"),
            "tidy/references/rules.md": "RULES",
        }
        suite = load_entries(tmp_path, ENTRY | {"files": [*listed, "./SKILL.md"]}, files=files)
        inputs = suite.loaded[0].case.task.files
        assert sorted(inputs) == ["b.txt", "data/a.csv", "evals/b.txt", "src/c.py"]
        assert any("kept out" in warning for warning in suite.warnings)

    @pytest.mark.parametrize(
        ("skill_folder", "file", "target", "handed"),
        [
            ("tidy", "tidy/evals", "tidy", "tidy:tidy"),
            ("tidy", "tidy/tests/evals", "tidy", "tidy:tidy"),
            ("tidy", "tidy/evals", "tidy/evals/evals.json", "tidy:tidy"),
            ("tidy", "evals/tidy", ".", "tidy:tidy"),
            ("src/tidy", "evals", ".", "tidy:tidy"),
            ("skills/tidy", "evals/tidy", "evals/tidy", "tidy"),
            ("skills/tidy", "testing/tidy/evals", ".", "tidy"),
            ("skills/tidy", "testing/tidy/evals", "testing/tidy", "tidy"),
            ("skills/tidy", "skills/tidy/evals", "skills", "tidy"),
            (".claude/skills/tidy", ".claude/skills/tidy/evals", ".", "tidy"),
            (".claude/skills/tidy", "evals", ".", "tidy"),
        ],
    )
    def test_the_skill_is_found_wherever_it_is(self, tmp_path, skill_folder, file, target, handed):
        files = {
            f"{skill_folder}/SKILL.md": skill("tidy"),
            f"{skill_folder}/../other/SKILL.md": skill("other"),
            f"{file}/evals.json": {"skill_name": "tidy", "evals": [ENTRY]},
        }
        (planned,) = load(tmp_path, files, target).cases
        assert planned.case.task.handed_skill == handed

    @pytest.mark.parametrize("target", [".", "skills/tidy"])
    def test_a_marketplace_gives_the_skill_its_name(self, tmp_path, target):
        plugins = [
            {"name": name, "source": "./", "strict": False, "skills": [f"./skills/{each}"]}
            for name, each in (("first", "other"), ("second", "tidy"))
        ]
        files = {
            ".claude-plugin/marketplace.json": {"name": "shop", "plugins": plugins},
            "skills/tidy/SKILL.md": skill("tidy"),
            "skills/other/SKILL.md": skill("other"),
            "skills/tidy/evals/evals.json": [ENTRY],
        }
        (planned,) = load(tmp_path, files, target).cases
        assert planned.case.task.handed_skill == "second:tidy"

    def test_a_skill_that_is_not_there_is_an_error(self, tmp_path):
        files = {f"skills/{name}/SKILL.md": skill(name) for name in "ab"}
        files["evals/evals.json"] = {"skill_name": "gone", "evals": [ENTRY]}
        (broken,) = load(tmp_path, files).cases
        assert "no skill named gone" in broken.error

    def test_a_skill_that_cannot_be_read_is_not_scored_as_absent(self, tmp_path):
        files = {"SKILL.md": b"x" * 11_000_000, "evals/evals.json": [ENTRY]}
        (broken,) = load(tmp_path, files).cases
        assert "SKILL.md" in broken.error

    def test_a_named_file_may_have_any_name(self, tmp_path):
        files = {"SKILL.md": skill("tidy"), "evals/smoke.json": [ENTRY]}
        assert len(load(tmp_path, files, "evals/smoke.json").loaded) == 1

    def test_copies_in_fixtures_and_workspaces_are_not_collected(self, tmp_path):
        files = {}
        for folder in ("tidy", "tidy/evals/mock-skill", "tidy-workspace/skill-snapshot"):
            files |= {f"{folder}/SKILL.md": skill("tidy"), f"{folder}/evals/evals.json": [ENTRY]}
        assert len(load(tmp_path, files).cases) == 1

    @pytest.mark.parametrize(
        ("target", "options", "formats"),
        [
            (".", {}, ["prose", "triggers"]),
            (".", {"all_formats": True}, ["prose", "evals_json", "triggers", "triggers"]),
            ("evals/evals.json", {}, ["evals_json"]),
            ("evals/set.json", {}, ["triggers"]),
            ("evals/native", {}, ["prose"]),
        ],
    )
    def test_beside_native_cases_nobody_pays_unasked(self, tmp_path, target, options, formats):
        files = {
            "SKILL.md": skill("tidy"),
            "evals/native/prompt.md": "ASK",
            "evals/native/graders/word.md": "---\ntype: regex\n---\nZORB",
            "evals/evals.json": [ENTRY],
            "evals/set.json": [{"query": "ASK", "should_trigger": True}],
            "evals/triggers.yaml": {"none": ["ASK"]},
        }
        suite = load(tmp_path, files, target, **options)
        assert [as_written(case).origin.format for case in suite.cases] == formats
        is_passed_over = target == "." and not options
        assert sum("--eval-all-formats" in each for each in suite.warnings) == is_passed_over

    def test_triggers_alone_do_not_keep_evals_json_out(self, tmp_path):
        suite = load_entries(tmp_path, ENTRY, files={"tidy/evals/triggers.yaml": {"none": ["A"]}})
        assert len(suite.loaded) == 2

    def test_located_json_reads_what_json_does(self, tmp_path):
        rng = random.Random(14)

        def value(depth):
            kind = rng.randrange(4 if depth else 2)
            if kind == 0:
                return "".join(rng.choices('a "\\\n{}[],:\u2028é', k=rng.randrange(6)))
            if kind == 1:
                return rng.choice([None, True, -1.5e-7, 0])
            if kind == 2:
                return [value(depth - 1) for _ in range(rng.randrange(4))]
            return {str(value(0)): value(depth - 1) for _ in range(rng.randrange(4))}

        path = tmp_path / "data.json"
        for _ in range(300):
            data = value(4)
            indent = rng.choice([None, 2])
            path.write_text(json.dumps(data, indent=indent, ensure_ascii=False), "utf-8")
            assert read_located_json(path) == data


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_a_projects_skill_is_compared_with_its_last_commit(project, engine):
    needs("git")
    repo = project.top / "repo"
    folder = ".claude/skills/tidy"
    write_tree(repo, {f"{folder}/SKILL.md": skill("tidy"), f"{folder}/evals/evals.json": [ENTRY]})
    identity = "-c user.name=t -c user.email=t@example.invalid"
    commit = f"git init -q && git add -f . && git {identity} commit -qm x"
    subprocess.run(commit, shell=True, check=True, cwd=repo)
    write_tree(repo, {f"{folder}/SKILL.md": skill("tidy").replace("SKILL-BODY", "NEW-BODY")})
    project.script(
        judge(rulings("PASS", "PASS")), {"turns": ["<<seen:NEW-BODY>> <<seen:SKILL-BODY>>"]}
    )
    (case,) = project.run(repo, runs=1, against="HEAD", engine=engine).cases
    assert case.arms["with"][0].final_message == "yes no"
    assert case.arms["without"][0].final_message == "no yes"
