"""What a result says it was made from, and which shards `merge` therefore refuses."""

import shutil
import subprocess

import pytest

from pytest_plugineval.errors import UsageError
from pytest_plugineval.results.compare import compare
from pytest_plugineval.results.merge import merge
from tests.harness import HELPS, SKILL, WORD
from tests.needs import needs


@pytest.fixture
def suite(project):
    project.case("a", top={"runs": 1})
    project.case("b", top={"runs": 1})
    project.script(*HELPS)
    return project


def test_a_result_records_its_commit(suite):
    needs("git")
    assert suite.run().commit is None
    identity = "-c user.name=t -c user.email=t@example.invalid"
    script = f"git init -qb topic && git add . && git {identity} commit -qm First"
    subprocess.run(script, shell=True, check=True, cwd=suite.root)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=suite.root, text=True)
    commit = suite.run(json=suite.root / "out.json").commit
    assert commit.model_dump() == {"sha": head.strip(), "branch": "topic", "subject": "First"}
    assert not suite.run(json=suite.root / "out.json").commit.dirty
    suite.write({"skills/helper/SKILL.md": SKILL + "More."})
    assert suite.run(json=suite.root / "out.json").commit.dirty


def merged(project):
    paths = [project.top / name / "aggregate-result.json" for name in ("one", "two")]
    return merge(paths, project.top / "all")


def test_shards_from_different_checkouts_merge(suite):
    other = shutil.copytree(suite.root, suite.top / "elsewhere/checkout")
    suite.run(shard="1/2", output_dir="one")
    suite.run(other, shard="2/2", output_dir="two")
    assert merged(suite).outcome == "passed"


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda p: p.write({"skills/helper/SKILL.md": SKILL + "More."}), {}, "the plugin's text"),
        (lambda p: p.case("a", [WORD | {"pattern": "x"}], top={"runs": 1}), {}, "the cases"),
        (lambda p: p.env.update(ANTHROPIC_MODEL="opus"), {}, "the models"),
        (lambda p: p.env.update(GITHUB_RUN_ID="2"), {}, "the CI run"),
        (lambda p: None, {"ablation": "none"}, "the options"),
    ],
    ids=["text", "graders", "model", "ci", "arms"],
)
def test_shards_of_different_passes_are_refused(suite, change, options, named):
    suite.run(shard="1/2", output_dir="one")
    change(suite)
    suite.run(shard="2/2", output_dir="two", **options)
    with pytest.raises(UsageError, match=f"differ in .*{named}"):
        merged(suite)


def test_shards_of_different_selections_are_refused(suite):
    suite.evaluate("--eval-shard=1/2", "--eval-output-dir=one")
    suite.evaluate("--eval-shard=2/2", "--eval-output-dir=two", "-k", "not without")
    with pytest.raises(UsageError, match="differ in selection"):
        merged(suite)


@pytest.mark.parametrize("slip", ["--eval-runs=0", "--eval-engine=none"])
def test_a_shard_that_failed_to_start_leaves_nothing_to_merge(suite, slip):
    suite.run(shard="1/2", output_dir="one")
    suite.run(shard="2/2", output_dir="two")
    assert suite.evaluate("--eval-shard=2/2", "--eval-output-dir=two", slip).ret == 4
    with pytest.raises(UsageError, match="run that shard again"):
        merged(suite)


def test_a_merge_keeps_the_gates_added_runs_and_their_traces(suite):
    earlier = shutil.copytree(suite.root, suite.top / "earlier")
    suite.write({"skills/helper/SKILL.md": SKILL.replace("SKILL-LISTED", "broken")})
    for index, name in enumerate(("one", "two"), 1):
        suite.run(shard=f"{index}/2", output_dir=name, against=str(earlier), no_regression=True)
    document = merged(suite)
    added = [run for case in document.cases for run in case.confirming_runs_in("with")]
    assert document.gates[0].finding == "regressed"
    assert added
    assert all((suite.top / "all" / run.trace_file).is_file() for run in added)


def test_shards_on_several_models_merge_and_compare(suite):
    for index, name in enumerate(("one", "two"), 1):
        suite.run(shard=f"{index}/2", output_dir=name, model="haiku,opus")
    document = merged(suite)
    assert [section.aggregates.mean_delta for section in document.sections] == [1, 1]
    result = compare(document, suite.run(model="opus"))
    assert len(result.unchanged) == 2
    assert result.differs == ["cases"]
