"""What an earlier release stored still opens whole. The samples' replies were scripted.

Never change a file under formats/: add a folder for each new version.
"""

import json
import shutil
from pathlib import Path

import pytest

from pytest_plugineval.graders.file_exists import FileExists
from pytest_plugineval.llm.replay import Replies
from pytest_plugineval.reports import html, markdown, terminal
from pytest_plugineval.results.compare import compare
from pytest_plugineval.results.document import locate, read_document
from pytest_plugineval.runner.runner import Runner
from pytest_plugineval.settings import parse_settings
from pytest_plugineval.store.store import Store
from tests.harness import JUDGED, WORD

FORMATS = Path(__file__).parent / "formats"
V1 = FORMATS / "v1"


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize(
    "path", [V1 / "result", FORMATS / "claude-plugin-eval.json"], ids=["v1", "theirs"]
)
def test_a_document_opens_whole_and_renders(path):
    document = read_document(path)
    assert holds(document.model_dump(), json.loads(locate(path).read_text()))
    reports = [markdown.summary(document), terminal.summary(document, width=80, color=False)]
    assert all("0.50" in text for text in [*reports, html.render(document, locate(path).parent)])
    assert not compare(document, document).regressed


def test_the_report_finds_moved_transcripts():
    assert "hello" in html.render(read_document(V1 / "result"), V1 / "result")


def test_stored_runs_open_with_their_workspace_and_votes(tmp_path):
    store = Store(shutil.copytree(V1 / "store", tmp_path / "store"))
    created = []
    for stored in store.runs():
        run = store.take(stored.slot, lambda _: True, tmp_path / stored.slot, {})
        created += [(tmp_path / run.slot / "home/work" / name).read_text() for name in run.created]
        first_vote = (store.root / f"v1/{run.slot}.votes").read_text().split("\n")[1]
        assert store.votes(run).get(json.loads(first_vote)["key"])["text"].endswith("PASS")
    assert created == ["hello"]


def test_a_stored_run_gets_its_scaffolds_files_from_their_base(tmp_path):
    store = Store(shutil.copytree(FORMATS / "store-1-with-base", tmp_path / "store"))
    (stored,) = store.runs()
    store.take(stored.slot, lambda _: True, tmp_path / "run", {})
    workspace = tmp_path / "run/home/work"
    assert (workspace / "seed.txt").read_text() == "seeded\n"
    assert (workspace / "a.txt").read_text() == "hello"


def test_a_stored_run_can_be_graded_anew(project):
    store = shutil.copytree(V1 / "store", project.top / "store")
    made_a_file = FileExists(name="made", path="*")
    with Runner(parse_settings({"store": store}, project.env)) as runner:
        scores = [runner.grade(run, [made_a_file]).score for run in runner.store.runs()]
    assert sorted(scores) == [0, 1]
    assert not project.api.requests


def test_a_recording_plays_with_its_votes(project):
    assert Replies(V1 / "replies.yaml").is_untouched_recording
    project.case(graders=[WORD, JUDGED])
    shutil.copy(V1 / "replies.yaml", project.root / "evals/main")
    assert project.run(replay=True, allow_tools="Write").aggregates.mean_delta == 0.5


def test_a_recording_of_version_2_plays_with_its_votes(project):
    recording = FORMATS / "replies-2/replies.yaml"
    assert Replies(recording).is_untouched_recording
    project.case(graders=[WORD, JUDGED])
    shutil.copy(recording, project.root / "evals/main")
    document = project.run(replay=True)
    assert (document.aggregates.overall_score, document.warnings) == (1, [])
