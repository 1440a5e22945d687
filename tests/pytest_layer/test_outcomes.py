"""How runs become pytest outcomes, and that the exit code, JUnit and the document agree."""

import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from tests.harness import HELPS, JUDGED, KEY, PASSING_JUDGE, WORD, call, write_tree
from tests.needs import needs

DEAR = {"input_tokens": 1000, "output_tokens": 30000}


def junit(project, *args):
    result = project.evaluate("--junitxml=junit.xml", *args)
    return result, {c.get("name"): c for c in ElementTree.parse("junit.xml").iter("testcase")}


def test_one_item_for_each_arm_and_run(project):
    project.case()
    project.script(*HELPS)
    result, cases = junit(project, "-v")
    result.assert_outcomes(passed=3, xfailed=3)
    assert list(cases) == [f"main[{arm}-{n}]" for arm in ("with", "without") for n in (1, 2, 3)]
    found = {p.get("name"): p.get("value") for p in cases["main[without-2]"].iter("property")}
    assert float(found.pop("cost")) > 0
    assert found == {"case": "main", "arm": "without", "run": "2", "score": "0.0"}
    result.stdout.re_match_lines(
        [r".*case +with +without +delta +cost", r".*main +1.00 +0.00 +\+1"]
    )
    assert (result.ret, project.document["outcome"]) == (0, "passed")


def test_a_failure_names_each_grader_its_file_what_it_wanted_and_what_it_saw(project):
    project.case(graders=[WORD, JUDGED], allowed_tools=["Bash"])
    project.write({"evals/main/graders/wrote.md": "---\ntype: file_exists\npath: a.txt\n---\n"})
    project.script({"has": ["RUBRIC"], "cycle": ["It is rude.\nFAIL"]}, {"turns": ["QUUX"]})
    result = project.evaluate("--eval-runs=1")
    result.assert_outcomes(failed=1, xfailed=1)
    result.stdout.fnmatch_lines(
        [
            "word (demo/evals/main/case.yaml:*)",
            "*wanted /ZORB/ in last_message; saw 'QUUX'",
            "judged (*",
            "*wanted: RUBRIC",
            "*FAIL FAIL. It is rude.",
            "wrote (demo/evals/main/graders/wrote.md:1)",
            "*pass --eval-allow-tools Bash",
            "transcript: *with-1.jsonl",
        ]
    )
    assert (result.ret, project.document["outcome"]) == (1, "failed")


@pytest.mark.parametrize(
    ("files", "args", "advice"),
    [
        ({}, [], "add one, or pass --eval-allow-real-servers --eval-allow-tools TOOL"),
        ({}, ["--eval-mocks=off"], "add one, or pass --eval-allow-tools TOOL"),
        ({}, ["--eval-mocks=off", "--eval-allow-tools=mcp__plugin_demo_db"], None),
        ({"evals/mocks/db/other.md": "x"}, [], "though its server is mocked; add one"),
        ({"evals/mocks/db/get.md": "x"}, [], None),
    ],
)
def test_a_failure_says_how_to_get_an_mcp_tool_that_the_case_wanted(project, files, args, advice):
    tool = "mcp__plugin_demo_db__get"
    project.write({".mcp.json": {"db": {"command": "false"}}} | files)
    project.case(graders=[{"name": "asked", "type": "tool_used", "tool": tool}])
    project.says("Nothing.")
    result = project.evaluate("--eval-runs=1", "--eval-ablation=none", *args)
    result.assert_outcomes(failed=1)
    said = [line for line in result.outlines if line.startswith(f"this case wants {tool}")]
    assert [line.endswith(advice.replace("TOOL", tool)) for line in said] == [True] * bool(advice)


def test_a_short_run_of_a_case_that_meets_its_threshold_is_xfailed(project):
    project.case()
    project.script({"cycle": ["no", "ZORB", "ZORB"]})
    args = ("--eval-threshold=0.6", "--eval-ablation=none", "--eval-concurrency=1", "-rx")
    result = project.evaluate(*args)
    result.assert_outcomes(passed=2, xfailed=1)
    result.stdout.fnmatch_lines(["XFAIL*meets its threshold of 0.6"])
    assert result.ret == 0


def test_a_mock_abort_is_a_failure_that_keeps_its_transcript(project):
    project.case()
    project.write({"evals/mocks/db/get.md": "---\nexpect: {id: number}\n---\nok"})
    project.says(call("mcp__db__get", id="seven"), "ZORB")
    result = project.evaluate("--eval-runs=1", "--eval-ablation=none")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ['*db/get aborted the run: input.id must be number, and was "seven"*']
    )
    with open(project.document["cases"][0]["arms"]["with"][0]["tracePath"]) as trace:
        assert "seven" in trace.read()


def test_errors_are_errors_and_stop_no_other_case(project):
    project.case("fine")
    project.case("api")
    project.case("setup", context={"add_dirs": ["none"]})
    project.case("grader")
    project.write({"evals/grader/graders/odd.py": "def grade(run):\n    return 1 / 0\n"})
    project.write({"evals/load/prompt.md": "---\nmax_turn: 3\n---\nHi"})
    project.script({"prompt": "ASK-api", "turns": [{"status": 400}]}, *HELPS)
    result = project.evaluate("--eval-runs=1", "--eval-ablation=none")
    result.assert_outcomes(passed=1, errors=4)
    result.stdout.fnmatch_lines(
        ["*load/prompt.md:2: unknown key `max_turn`; did you mean `max_turns`?"]
    )
    result.stdout.re_match_lines([r"error +api +lost"])
    document = project.document
    assert (result.ret, document["apiErrors"], document["loadErrors"]) == (1, 1, 1)
    assert document["aggregates"]["casesTotal"] == 5


def test_a_cost_ceiling_skips_the_rest_and_adds_one_failing_entry(project):
    project.case(graders=[WORD, JUDGED])
    project.script(*HELPS)
    project.api.usage = DEAR
    result, cases = junit(project, "--eval-max-cost-usd=0.01", "-rs")
    result.assert_outcomes(skipped=6, failed=1)
    result.stdout.fnmatch_lines(["SKIPPED*judges were skipped*", "SKIPPED*ceiling of $0.01*"])
    assert "ceiling" in cases["suite"].find("failure").text
    assert (result.ret, project.document["outcome"], len(project.api.requests)) == (2, "partial", 1)


def test_a_rejected_key_is_one_error_and_the_rest_are_skipped(project):
    project.case()
    project.script({"turns": [{"status": 401}]})
    result = project.evaluate()
    result.assert_outcomes(errors=1, skipped=5, failed=1)
    assert (result.ret, project.document["partialReason"]) == (2, "auth_failed")


@pytest.mark.parametrize(("gate", "code"), [("--eval-min-delta=1", 0), ("--eval-no-regression", 0)])
def test_a_gate_that_holds_adds_nothing(project, gate, code):
    project.case()
    project.script(*HELPS)
    result, cases = junit(project, gate)
    assert (result.ret, "suite" in cases, project.document["gates"][0]["passed"]) == (
        0,
        False,
        True,
    )


def test_a_failed_gate_shows_in_the_exit_code_junit_and_the_document(project):
    project.case()
    project.says("ZORB")
    result, cases = junit(project, "--eval-min-delta=0.1")
    result.assert_outcomes(passed=6, failed=1)
    assert "below the required +0.1" in cases["suite"].find("failure").text
    assert (result.ret, project.document["outcome"]) == (1, "failed")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--eval-runs=0"], "--eval-runs cannot be '0': give a whole number from 1 to 50"),
        (["--eval-threshold=80"], "from 0 to 1"),
        (["--eval-max-cost-usd=nan"], "at least 0"),
        (["--eval-concurrency=many"], "from 1 to 128"),
        (["--eval-sandbox=none"], "one of strict, network, off"),
        (["--eval-shard=3/2"], "such as 2/4"),
        (["--eval-record", "--eval-replay"], "conflict"),
        (["--eval-dir=../x"], "below the plugin"),
        (["--eval-model=mystery", "--eval-max-cost-usd=1"], "mystery has no known price"),
        (["--plugin-eval=./nowhere"], "does not exist"),
    ],
)
def test_a_bad_option_exits_4_and_costs_nothing(project, args, message):
    project.case()
    result = project.evaluate(*args)
    assert (result.ret, project.api.requests) == (4, [])
    assert message in str(result.stderr)


def test_no_case_exits_5_and_says_where_it_looked(project):
    project.write({"evals/a/Prompt.md": "Hi"})
    result = project.evaluate()
    assert result.ret == 5
    result.stdout.fnmatch_lines(
        ["*Prompt.md: not a case until*", "*no prompt.md or case.yaml under*"]
    )


def test_no_credentials_stops_before_any_run_and_says_what_to_set(project):
    project.case()
    del project.env["ANTHROPIC_API_KEY"]
    result = project.evaluate()
    assert (result.ret, project.out.exists()) == (4, False)
    assert "set ANTHROPIC_API_KEY" in str(result.stderr)


def test_options_come_from_the_ini_file_unless_they_widen_access(project):
    project.case(context={"scaffold_script": "seed.sh"})
    project.write({"evals/main/seed.sh": "touch a"})
    ini = "[pytest]\neval_runs = 2\neval_json = doc.json\neval_scaffold = true\n"
    write_tree(project.top, {"pytest.ini": ini})
    result = project.evaluate()
    result.assert_outcomes(errors=4, warnings=1)
    assert json.loads((project.top / "doc.json").read_text()) == project.document
    project.evaluate("--eval-runs=1").assert_outcomes(errors=2)


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="native TOML came with pytest 9")
def test_a_toml_number_is_an_option_too(project):
    project.case()
    project.script(*HELPS)
    write_tree(project.top, {"pyproject.toml": "[tool.pytest]\neval_runs = 1\n"})
    project.evaluate().assert_outcomes(passed=1, xfailed=1)


def test_a_partly_deselected_case_is_marked_incomplete(project):
    project.case()
    project.script(*HELPS)
    result = project.evaluate(
        "--deselect", "demo/evals/main/case.yaml::main[with-2]", "-k", "not out"
    )
    result.assert_outcomes(passed=2, deselected=4)
    document = project.document
    assert (len(project.api.requests), document["cases"][0]["incomplete"]) == (2, True)
    assert document["suite"]["selection"]["-k"] == "not out"
    assert (result.ret, document["outcome"]) == (0, "passed")


def test_last_failed_reruns_whole_cases(project):
    project.case("steady")
    project.case("shaky")
    project.script({"prompt": "ASK-shaky", "cycle": ["no", *["ZORB"] * 20]}, *HELPS)
    project.evaluate("--eval-concurrency=1").assert_outcomes(passed=8, failed=1, xfailed=3)
    project.evaluate("--lf").assert_outcomes(passed=6)
    assert [case["name"] for case in project.document["cases"]] == ["shaky"]


def test_exitfirst_stops_at_once_and_writes_what_finished(project):
    project.case("a-fails")
    project.case("b-hangs")
    project.script({"prompt": "ASK-a", "turns": ["no"]}, {"turns": [{"text": "x", "delay": 900}]})
    result = project.evaluate("-x", "--eval-ablation=none")
    result.assert_outcomes(failed=1)
    document = project.document
    assert [len(case["arms"]["with"]) for case in document["cases"]] == [3, 0]
    assert (result.ret, document["outcome"], document["partial"]) == (1, "failed", True)
    for report in (str(result.stdout), (project.out / "summary.md").read_text()):
        assert "Failed:" in report
        assert "stopped at a failure" in report
        assert "nterrupted" not in report.replace("!", "").partition("plugin eval")[2]


def test_runs_overlap_and_are_reported_in_order_with_their_own_durations(project):
    project.case("a-slow")
    project.case("b-quick")
    project.script({"prompt": "ASK-a", "turns": [{"text": "ZORB", "delay": 0.6}]}, *HELPS)
    _, cases = junit(project, "--eval-ablation=none")
    assert project.api.stats["peak"] >= 3
    runs = [run for case in project.document["cases"] for run in case["arms"]["with"]]
    times = [float(case.get("time")) for case in cases.values()]
    assert min(times[:3]) >= 0.6
    assert times == pytest.approx([run["seconds"] for run in runs], abs=0.1)


@pytest.mark.parametrize(("concurrency", "arms"), [(1, "++--"), (2, "+-+-")])
def test_one_at_a_time_goes_with_arm_first_and_otherwise_arms_take_turns(
    project, concurrency, arms
):
    project.case()
    project.script(*HELPS)
    (case,) = project.run(runs=2, concurrency=concurrency, max_cost_usd=100).cases
    seen = "".join("+" if "SKILL-LISTED" in str(r) else "-" for r in project.api.requests)
    assert seen[:2] == arms[:2]
    assert (sorted(seen), case.aggregates.delta) == (sorted(arms), 1)


def test_the_document_has_the_references_fields_and_ours(project):
    project.case(graders=[WORD, JUDGED])
    project.script(*HELPS)
    project.evaluate("--eval-runs=1", "--eval-case=ma*", "--eval-judge-model=haiku")
    document = project.document
    (case,) = document["cases"]
    suite = document["suite"]
    run = case["arms"]["with"][0]
    for part, keys in [
        (document, "schemaVersion claudeVersion startedAt durationSeconds costUsd partial"),
        (document, "pluginevalVersion engine outcome apiErrors loadErrors"),
        (suite, "root ablation threshold concurrency plugins judgeModel caseFilter"),
        (document["aggregates"], "casesTotal casesPassed overallScore overallPassRate meanDelta"),
        (document["aggregates"], "baselineScore perfectRuns"),
        (case, "name dir source promptMarkdown runsPerCase timeoutSeconds maxTurns"),
        (case["aggregates"], "score passRate passRateWithout scoreWithout delta"),
        (run, "score passed turns costUsd judgeCostUsd durationSeconds startedAt error"),
        (run, "tracePath skippedPaidGraders model tokens finalMessage"),
        (run["graders"][1], "name passed weight explanation withOnly scored judgeVotes evidence"),
    ]:
        assert set(keys.split()) <= part.keys()
    assert "partialReason" not in document
    assert (case["runsPerCase"], case["dir"], case["source"]) == (3, "evals/main", "case_yaml")
    config = {"target": "last_message", "pattern": "ZORB", "flags": "", "match": "contains"}
    assert case["graders"][0]["config"] == config
    assert run["graders"][1]["judgeReasons"] == ["It fits.\nPASS"] * 2
    assert re.match("claude-sonnet-", run["model"])
    assert suite["judgeModels"] == [project.judge_requests[0]["model"]]


def test_an_unknown_price_is_unknown_and_never_zero(project):
    project.case()
    project.says("ZORB")
    result = project.evaluate("--eval-model=mystery", "--eval-runs=1")
    assert project.document["costUsd"] is None
    assert ("unknown" in str(result.stdout), "$0.00" in str(result.stdout)) == (True, False)


def test_git_ignores_the_results_by_itself(project):
    needs("git")
    project.case()
    project.script(*HELPS)
    project.pytest("--plugin-eval=demo", "-p", "no:cacheprovider")
    assert list(project.root.glob("evals/results/*/report.html"))
    subprocess.run(["git", "init", "-q"], check=True)
    status = subprocess.check_output(["git", "status", "--porcelain", "-uall"], text=True)
    assert ("case.yaml" in status, "results" in status) == (True, False)


def test_the_summary_is_added_to_githubs_step_summary(project):
    project.case()
    project.script(*HELPS)
    summary = project.top / "step.md"
    summary.write_text("earlier\n")
    project.env["GITHUB_STEP_SUMMARY"] = str(summary)
    project.evaluate()
    assert summary.read_text() == f"earlier\n{(project.out / 'summary.md').read_text()}\n"


def test_a_models_text_stays_text_and_the_key_is_in_no_file(project):
    nasty = f"<script>x</script>]]>\x1b[31m\x00\ud800\n::error::boo {KEY}"
    project.case(graders=[WORD, JUDGED])
    write = call("Write", file_path="a.txt", content=nasty)
    project.script({"has": ["RUBRIC"], "cycle": [f"{nasty}\nFAIL"]}, {"turns": [write, nasty]})
    result, cases = junit(project, "--eval-allow-tools=Write", "--eval-runs=1", "--eval-record")
    result.assert_outcomes(failed=1, xfailed=1)
    assert "<script>" in cases["main[with-1]"].find("failure").text
    assert not re.search("[\x1b\x00]|^ *::", str(result.stdout), re.MULTILINE)
    assert "<script>x" not in (project.out / "report.html").read_text()
    written = [p for top in (project.top, project.out) for p in top.rglob("*") if p.is_file()]
    assert [path for path in written if KEY.encode() in path.read_bytes()] == []


def test_what_the_engine_does_not_run_is_named_everywhere(project):
    project.case()
    hooks = {"Notification": [{"hooks": [{"type": "command", "command": "true"}]}]}
    hooks["Stop"] = [{"hooks": [{"type": "agent", "prompt": "x"}]}]
    project.write({"hooks/hooks.json": {"hooks": hooks}, ".lsp.json": {}})
    project.script(PASSING_JUDGE, {"turns": ["ZORB"]})
    result = project.evaluate()
    unsupported = ["Notification hooks", "hooks of type agent", "LSP servers"]
    assert project.document["suite"]["plugins"][0]["unsupported"] == unsupported
    for text in (" ".join(str(result.stdout).split()), (project.out / "report.html").read_text()):
        assert all(name in text for name in [*unsupported, "claude-code"])


def test_last_failed_runs_a_case_that_has_been_mended_and_no_other(project):
    project.case("steady")
    project.case("broken", max_turns=0)
    project.script(*HELPS)
    project.evaluate().assert_outcomes(passed=3, xfailed=3, errors=1)
    project.case("broken")
    project.evaluate("--lf").assert_outcomes(passed=3, xfailed=3)
    assert [case["name"] for case in project.document["cases"]] == ["broken"]


def test_a_partial_pass_leaves_nothing_behind_for_last_failed(project):
    project.case()
    project.script(*HELPS)
    project.evaluate("--eval-max-cost-usd=0")
    project.evaluate("--lf", "--lfnf=none")
    assert not project.api.requests


def test_runxfail_and_another_tests_failure_leave_the_exit_code_true(project):
    project.case()
    project.script(*HELPS)
    assert project.evaluate("--runxfail").ret == 0
    write_tree(project.top, {"test_plain.py": "def test_plain(): assert 0"})
    project.script()
    assert (project.evaluate("test_plain.py", "-x").ret, project.api.requests) == (1, [])
