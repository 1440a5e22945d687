"""The store and the results stay small, and a pass never loses its own runs to the limit."""

import os
from pathlib import Path

import pytest

from pytest_plugineval.graders.file_exists import FileExists
from pytest_plugineval.runner.runner import Runner
from pytest_plugineval.runner.stored import StoredRuns
from pytest_plugineval.settings import parse_settings
from pytest_plugineval.suite.suite import Suite
from tests.harness import HELPS, call
from tests.store.test_reuse import BOTH, made

SIZE = 200_000
STORE = "evals/results/store"


@pytest.fixture
def scaffolded(project):
    seed = 'cp "$(dirname "$0")/big" .; echo one > edited; touch gone run; chmod +x run'
    project.write({"evals/main/big": os.urandom(SIZE), "evals/main/seed.sh": seed})
    project.case(context={"scaffold_script": "seed.sh"})
    return project


def test_a_scaffolds_files_are_stored_once(scaffolded):
    made(scaffolded, runs=3)
    assert sum(path.stat().st_size for path in scaffolded.root.glob(f"{STORE}/v1/*")) < 1.2 * SIZE


def test_each_run_gets_back_its_own_final_workspace(scaffolded):
    grader = f"""
import os
def grade(run):
    assert os.path.getsize("big") == {SIZE} and os.access("run", os.X_OK)
    assert open("edited").read() == "two\\n" and not os.path.exists("gone")
"""
    options = {"scaffold": True, "allow_tools": "Bash", "sandbox": "off", "reuse": True}
    scaffolded.says("ZORB")
    scaffolded.run(**options, runs=1, ablation="none")
    scaffolded.says(call("Bash", command="echo two > edited; rm gone"), "ZORB")
    scaffolded.run(**options, runs=2, ablation="none")
    scaffolded.write({"evals/main/graders/files.py": grader})
    (case,) = scaffolded.run(**options, runs=2, ablation="none").cases
    assert all(run.reused for run in case.arms["with"])
    assert [run.passed for run in case.arms["with"]] == [False, True]


def test_a_scaffolded_run_can_be_graded_alone(scaffolded):
    made(scaffolded)
    (scaffolded.root / "evals/main/big").unlink()
    settings = parse_settings({"store": scaffolded.root / STORE}, scaffolded.env)
    grader = FileExists(name="none", path="*", exists=False)
    with Runner(settings) as runner:
        results = [runner.grade(run, [grader]) for run in runner.store.runs()]
    assert [result.lost for result in results] == [None, None]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"torn")])
def test_runs_are_made_again_if_their_shared_files_are_lost(scaffolded, damage):
    made(scaffolded)
    damage(next(scaffolded.root.glob(f"{STORE}/v1/*.base")))
    assert made(scaffolded)
    assert made(scaffolded) == []


def test_a_pass_larger_than_the_limit_keeps_its_runs_and_says_so(scaffolded):
    scaffolded.script(*HELPS)
    document = scaffolded.run(runs=1, scaffold=True, store_max_mb=0.1)
    assert any("--eval-store-max-mb" in warning for warning in document.warnings)
    assert made(scaffolded, store_max_mb=0.1) == []
    assert made(scaffolded, store_max_mb=0.1) == []


def test_a_reused_pass_shares_its_traces_and_prune_drops_them(project):
    project.case()
    assert made(project, output_dir=None) == BOTH
    assert made(project, output_dir=None) == []
    results = project.root / "evals/results"
    first, second = results.glob("*/runs/*/with-1.jsonl")
    assert first.samefile(second)
    project.command("plugineval", "prune", "demo", "--transcripts", "--older-than", "1")
    assert first.exists()
    done = project.command("plugineval", "prune", "demo", "--transcripts")
    assert "transcripts of 2 results" in done.stdout
    assert not list(results.glob("*/runs"))
    assert len(list(results.glob("*/aggregate-result.json"))) == 2
    assert made(project) == []


def test_stored_runs_can_be_counted_without_a_key(project):
    project.case()
    made(project)
    del project.env["ANTHROPIC_API_KEY"]
    settings = parse_settings({"runs": 2, "reuse": True}, project.env)
    suite = Suite([str(project.root)], settings)
    stored = StoredRuns(settings, project.root / STORE, suite.hidden)
    assert [stored.holds(plan) for plan in suite.loaded[0].plans] == [True, False, True, False]
