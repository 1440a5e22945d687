"""pytest-xdist, shards and `plugineval merge`."""

import json
import os
import shutil
import signal

import pytest

from tests.harness import HELPS, JUDGED, WORD, call, until, write_tree


@pytest.fixture
def suite(project):
    for number in range(5):
        project.case(f"case-{number}", [WORD, JUDGED])
    project.write({"evals/broken/prompt.md": "No grader."})
    project.script({"prompt": "ASK-case-3", "turns": ["no"]}, *HELPS)
    return project


def verdicts(document):
    scores = {
        case["name"]: [case["passed"], *(r["score"] for arm in case["arms"].values() for r in arm)]
        for case in document["cases"]
    }
    statistics = {key: document["statistics"][key] for key in ("verdict", "pValue", "interval")}
    return scores, document["aggregates"], document["outcome"], statistics


def distributed(project, *args):
    options = ("--plugin-eval=demo", f"--eval-output-dir={project.out}", "-n2")
    return project.command("pytest", *options, *args)


def test_workers_make_each_run_once_and_give_one_processs_verdicts(suite):
    alone = verdicts(suite.run().model_dump())
    shutil.rmtree(suite.out)
    suite.script(*suite.api.rules)
    suite.api.latency = 0.5
    write_tree(suite.top, {"test_plain.py": "def test_plain(): pass"})
    done = distributed(suite, "test_plain.py")
    assert "3 failed, 13 passed, 15 xfailed, 1 error" in done.stdout
    assert (verdicts(suite.document), len(suite.agent_requests)) == (alone, 30)
    assert suite.api.stats["peak"] >= 12
    assert len(list(suite.out.glob("runs/*/*.jsonl"))) == 30


def test_workers_on_other_machines_need_no_shared_disk(suite, tmp_path):
    specs = []
    for name in ("one", "two"):
        shutil.copytree(suite.root, tmp_path / name / "demo")
        specs += ["--tx", f"popen//chdir={tmp_path / name}"]
    options = ("--plugin-eval=demo", f"--eval-output-dir={suite.out}", "--dist=load", *specs)
    suite.command("pytest", *options)
    assert len(list(suite.out.glob("runs/*/*.jsonl"))) == len(suite.agent_requests) == 30


def test_the_workers_share_one_ceiling(project):
    for name in "abcd":
        project.case(name)
    project.says("ZORB")
    project.api.usage = {"input_tokens": 0, "output_tokens": 100_000}  # $1.50
    done = distributed(project, "--eval-model=claude-sonnet-4-5", "--eval-max-cost-usd=8")
    assert done.returncode == 2
    assert 8 <= project.document["costUsd"] <= 8 + 2 * 1.5


def test_a_suite_that_fits_the_ceiling_finishes_however_unevenly_it_is_dealt(project):
    project.case("dear")
    project.case("cheap")
    dear = [call("Glob", pattern="*")] * 8
    project.script({"prompt": "ASK-dear", "turns": [*dear, "ZORB"]}, {"turns": ["ZORB"]})
    project.api.usage = {"input_tokens": 0, "output_tokens": 1000}  # 60 replies make 90 cents
    done = distributed(project, "--eval-model=claude-sonnet-4-5", "--eval-max-cost-usd=0.95")
    assert done.returncode == 0


def test_a_signal_to_workers_that_have_not_begun_leaves_nobody_waiting(suite):
    linger = """
import os, time
from pytest_plugineval.pytest_layer import xdist
xdist.STOP_SECONDS = 3600
xdist.Worker = lambda *_: (os.mkdir(f"lingers-{os.getpid()}"), time.sleep(3600))
"""
    write_tree(suite.top, {"conftest.py": linger})
    options = ("--plugin-eval=demo", f"--eval-output-dir={suite.out}", "-n2")
    with suite.start("pytest", *options, start_new_session=True) as process:
        try:
            until(lambda: len(list(suite.top.glob("lingers-*"))) == 2)
            until((suite.out / "runs/.gitignore").exists)
            os.killpg(process.pid, signal.SIGTERM)
            process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, suite.api.requests) == (2, [])


def test_a_workers_crash_loses_no_finished_run(suite):
    crash = """
import os, pathlib, time
def pytest_runtest_call(item):
    marker = pathlib.Path("crashed")
    if item.name == "case-2[with-2]" and not marker.exists():
        marker.touch()
        evaluation = item.config.pluginmanager.get_plugin("plugineval-session").evaluation
        while evaluation.progress.done < evaluation.progress.total:
            time.sleep(0.01)
        os._exit(1)
"""
    suite.write({"evals/conftest.py": crash})
    done = distributed(suite, "-k", "not case-3 and not broken")
    document = suite.document
    assert (suite.top / "crashed").exists()
    assert (done.returncode, document["outcome"], len(suite.api.requests)) == (0, "passed", 24 * 3)
    assert not any(case.get("incomplete") for case in document["cases"])


def test_exitfirst_stops_every_worker(project):
    project.case("a-fails")
    project.case("b-hangs")
    project.script({"prompt": "ASK-a", "turns": ["no"]}, {"turns": [{"text": "x", "delay": 900}]})
    done = distributed(project, "-x")
    document = project.document
    assert (done.returncode != 0, document["partial"]) == (True, True)
    assert [len(case["arms"]["with"]) for case in document["cases"]] == [3, 0]


def test_no_credentials_or_dist_each_stops_before_any_run(suite):
    done = distributed(suite, "--dist=each")
    assert (done.returncode, "every worker" in done.stderr) == (4, True)
    del suite.env["ANTHROPIC_API_KEY"]
    done = distributed(suite)
    assert (done.returncode, "set ANTHROPIC_API_KEY" in done.stderr) == (4, True)
    assert not suite.api.requests


def test_merged_shards_give_one_processs_verdicts(suite):
    alone = verdicts(suite.run(min_delta=0.9).model_dump())
    suite.script(*suite.api.rules)
    for index in (1, 2):
        suite.run(shard=f"{index}/2", output_dir=f"made-{index}", min_delta=0.9)
        shutil.move(f"made-{index}", f"shard-{index}")  # as a CI artifact is
    done = suite.command("plugineval", "merge", "shard-2", "shard-1", "-o", "all")
    merged = json.loads((suite.top / "all/aggregate-result.json").read_text())
    assert (done.returncode, verdicts(merged), len(suite.agent_requests)) == (1, alone, 30)
    assert [gate["passed"] for gate in merged["gates"]] == [False]
    assert len(list(suite.top.glob("all/runs/*/*.jsonl"))) == 30


def test_merge_notices_a_missing_doubled_or_foreign_shard(suite):
    suite.run(shard="1/3", output_dir="one")
    suite.run(shard="2/3", output_dir="other", model="opus")
    done = suite.command("plugineval", "merge", "one")
    assert (done.returncode, "2/3, 3/3" in done.stdout) == (2, True)
    for second, message in (("one", "are both shard 1"), ("other", "differ in modelOverride")):
        done = suite.command("plugineval", "merge", "one", second)
        assert (done.returncode, message in done.stderr) == (1, True)


def test_an_empty_shard_passes_and_can_be_merged(project):
    project.case()
    assert (project.evaluate("--eval-shard=2/2").ret, project.document["cases"]) == (0, [])


def test_shards_of_nothing_do_not_pass(project):
    project.case()
    assert project.evaluate("--eval-shard=1/2", "--eval-tag=typo").ret == 5
    project.evaluate("--eval-shard=1/1", "-k", "typo")
    assert project.command("plugineval", "merge", project.out).returncode == 1
