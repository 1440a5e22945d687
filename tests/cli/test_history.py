"""`plugineval trend`, and `compare` on the last two results."""

import json

import pytest

from pytest_plugineval.cli.main import main
from pytest_plugineval.reports.publish import document_text
from pytest_plugineval.results.document import Commit
from tests.documents import HOSTILE, case, document, lost, repeated, run
from tests.harness import write_tree
from tests.results.test_compare import marketplace, on_models


@pytest.fixture
def history(tmp_path, monkeypatch):
    """Saves documents as a plugin's passes of one day after another, in folders that misorder."""
    write_tree(tmp_path, {".claude-plugin/plugin.json": {"name": "demo"}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setenv("COLUMNS", "120")

    def save(*documents):
        for day, each in reversed(list(enumerate(documents, 1))):
            each.started_at = f"2026-03-{day:02}T12:00:00.000Z"
            each.commit = each.commit or Commit(sha=f"{day:x}" * 40)
            text = document_text(each).encode("utf-8", "replace")
            write_tree(tmp_path, {f"evals/results/{99 - day}/aggregate-result.json": text})

    return save


@pytest.fixture
def series(capsys):
    def read():
        assert main(["trend", "--format=json"]) == 0
        return json.loads(capsys.readouterr().out)["series"]

    return read


def test_the_terminal_says_where_a_case_began_to_fail(history, capsys):
    history(*(document(case("main", [each], [0])) for each in (1, 0, 1, 0, lost(), 0)))
    assert main(["trend"]) == 0
    output = capsys.readouterr().out
    assert ".F.FEF" in output
    assert "Began to fail at 2026-03-04 12:00 UTC (4444444)." in output


def test_changes_of_suite_and_model_are_marked(history, series):
    history(
        document(case("a", [run(1, model="old")])),
        document(case("a", [run(1, model="new")])),
        document(case("a", [run(1, model="new")], prompt_markdown="Other."), case("b", [1])),
        document(case("b", [1]), suite={"case_filter": "b"}),
        document(case("b", [1])),
    )
    (only,) = series()
    assert [each["changes"] for each in only["passes"]] == [
        {},
        {"model": "old to new"},
        {"suite": "1 edited, 1 added"},
        {},
        {"suite": "1 removed"},
    ]
    assert [each["whole"] for each in only["passes"]] == [True, True, True, False, True]


def test_a_gated_pass_has_no_delta_and_does_not_pass_every_case(history, series):
    gate = {"against": "main", "no_regression": True, "threshold": 0}
    history(document(case("a", [1], [0])), document(case("a", [0], [1]), suite=gate))
    first, second = series()[0]["passes"]
    assert first["delta"] == 1
    assert second["delta"] is None
    assert second["beganToFail"] == ["a"]


def test_each_plugin_has_its_own_series(history, series):
    history(marketplace(alpha=[1], beta=[1]), marketplace(beta=[0]))
    scores = {each["plugin"]: [one["score"] for one in each["passes"]] for each in series()}
    assert scores == {"alpha": [1], "beta": [1, 0]}


def test_each_of_several_models_has_its_own_series(history, series):
    history(on_models(haiku=[0]), on_models(haiku=[0.5], opus=[1]), on_models(opus=[0]))
    scores = {each["model"]: [one["score"] for one in each["passes"]] for each in series()}
    assert scores == {"haiku": [0, 0.5], "opus": [1, 0]}


def test_replays_and_damaged_files_are_left_out_and_named(history, tmp_path, capsys):
    history(document(case("a", [1])), document(case("a", [0]), replay=True))
    write_tree(tmp_path, {"evals/results/torn/aggregate-result.json": '{"schemaVer'})
    assert main(["trend"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert "1 pass," in output
    assert "a replay is not a measurement" in output
    assert "not valid JSON" in output


def test_the_page_keeps_text_as_text_and_asks_for_nothing(history, tmp_path):
    commit = Commit(sha="abc", subject=HOSTILE)
    history(*(document(case(HOSTILE, [each], [0]), commit=commit) for each in (1, 0)))
    assert main(["trend", "--format=html"]) == 0
    page = (tmp_path / "evals/results/trend.html").read_text()
    assert page.count("<polyline") == 3
    assert "<script" not in page
    assert "<img" not in page


@pytest.mark.parametrize("command", ["trend", "compare"])
def test_no_results_is_an_error(history, capsys, command):
    assert main([command]) == 1
    assert "run the suite" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("last", "code"),
    [([1, 1, 1], 0), ([0, 0, 0], 1), ([lost()] * 3, 2)],
    ids=["same", "hurts", "lost"],
)
def test_compare_takes_the_last_two_and_can_fail(history, last, code):
    history(*(document(*repeated(3, runs)) for runs in ([0, 0, 0], [1, 1, 1], last)))
    assert main(["compare"]) == 0
    assert main(["compare", "--fail-on", "hurts"]) == code


def test_compare_passes_over_another_plugins_result(history, capsys):
    history(marketplace(alpha=[1]), marketplace(beta=[0]), marketplace(alpha=[0]))
    main(["compare", "--format=json"])
    assert len(json.loads(capsys.readouterr().out)["regressed"]) == 3
