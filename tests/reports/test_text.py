"""The terminal and Markdown summaries."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from pytest_plugineval.reports import markdown, terminal, wording
from pytest_plugineval.results.compare import compare
from pytest_plugineval.results.document import Abort, Document, PartialReason, PluginInfo, Reused
from tests.documents import (
    HOSTILE,
    case,
    document,
    foreign_document,
    grader,
    hostile_document,
    lost,
    repeated,
    run,
)

PIECES = [*"`|\\*_~[]()<>!#$&:@-.1a \n\r\x1b", "www.", "http://", "GH-1", "abcdef1", "<b>", "::"]


def plain(result, width=80):
    return terminal.summary(result, width=width, color=False)


@pytest.fixture(params=["terminal", "markdown"])
def words(request):
    """Either summary as its words alone, since the two must say the same."""

    def render(result):
        text = plain(result) if request.param == "terminal" else markdown.summary(result)
        return " ".join(re.sub("[|`*\\\\]", "", text).split())

    return render


def test_the_table_puts_failures_first_and_says_why():
    lines = plain(document(case("good", [1, 1], [0, 1]), case("bad", [1, 0], [0, 0]))).split("\n")
    assert lines[:4] == [
        "result  case  with  without  delta   cost",
        "failed  bad   0.50     0.00  +0.50  $0.04",
        "          check fell short in 1 of 2 runs: not found.",
        "passed  good  1.00     0.50  +0.50  $0.04",
    ]


def test_one_arm_has_no_delta_and_no_verdict(words):
    text = words(document(case("a", [1])))
    assert "case score cost" in text
    assert "Verdict" not in text


def test_the_reason_is_the_judges_or_the_mocks(words):
    judged = grader(score=0, explanation="judge votes: FAIL FAIL. Too vague.")
    aborted = run(0, graders=[], aborted=Abort(server="db", tool="drop", reason="not allowed"))
    text = words(document(case("a", [run(0, graders=[judged])]), case("b", [aborted])))
    assert "Too vague." in text
    assert "db/drop stopped the run: not allowed" in text


def test_lost_runs_are_not_low_scores(words):
    text = words(document(case("some", [1, 1, lost()], [0, 0, 0]), case("all", [lost()], [1])))
    assert "error some 1.00 0.00 +1.00" in text
    assert "error all lost 1.00 -" in text
    assert "1 of 6 runs lost to an API error: 529 overloaded." in text
    assert "failed" not in text.lower()


def test_skipped_judges_are_not_a_failure(words):
    skipped = case("a", [run(0, skipped_paid_graders=True)], planned_runs=3)
    text = words(document(skipped, partial_reason="cost_ceiling"))
    assert "not measured a -" in text
    assert "Incomplete: 1 of 3 runs made." in text
    assert wording._PARTIAL_REASONS["cost_ceiling"] in text


def test_every_partial_reason_has_a_sentence():
    assert set(wording._PARTIAL_REASONS) == set(PartialReason.__args__)


def test_an_unknown_cost_is_not_free(words):
    text = words(document(case("a", [run(1, cost_usd=None)], [1]), cost_usd=None))
    assert "0.00 unknown" in text
    assert "$" not in text


@pytest.mark.parametrize(
    ("usd", "text"), [(0, "$0.00"), (1e-7, "$0.0001"), (0.0042, "$0.0042"), (1234.5, "$1,234.50")]
)
def test_money(usd, text):
    assert wording.money(usd) == text


def test_a_near_miss_does_not_read_as_a_full_score(words):
    assert "failed a 0.99" in words(document(case("a", [0.999])))


def test_an_earlier_version_is_not_called_without(words):
    text = words(document(*repeated(3, [1, 1, 1], [0, 0, 0]), suite={"against": "v1.2"}))
    assert "current v1.2 delta" in text
    assert "This version does better than v1.2" in text
    assert "without" not in text


def test_inconclusive_does_not_read_as_no_regression(words):
    text = words(document(*repeated(5, [1, 1, 1], [1, 1, 1])))
    assert "A real gain or loss is not ruled out" in text
    assert "from -0.56 to +0.56" in text
    assert "5 graders passed in every run of both arms" in text


def test_an_invalid_verdict_gives_no_p_value(words):
    text = words(document(*repeated(5, [1, 1, 1], [0, lost(), lost()])))
    assert "Too many runs are missing" in text
    assert "Chance" not in text


def test_a_replay_says_so_and_has_no_verdict(words):
    text = words(document(*repeated(3, [1, 1, 1], [0, 0, 0]), replay=True))
    assert "not a measurement of a model" in text
    assert "helps" not in text


def test_gates_reuse_warnings_and_unsupported_features(words):
    reused = run(1, reused=Reused(made_at="2026-03-07T12:00:00Z", saved_usd=1.5))
    plugin = PluginInfo(name="demo", path="/demo", unsupported=["LSP servers"])
    result = document(
        case("a", [1], [reused], advisories=["grant Write"]),
        suite={"min_delta": 0.5, "plugins": [plugin]},
        warnings=["two cases share a name"],
    )
    for part in (
        "Gate min-delta failed",
        "1 stored run, saving $1.50. The oldest was 3 days old.",
        "two cases share a name",
        "a: grant Write",
        "LSP servers. Use --eval-engine claude-code",
    ):
        assert part in words(result)


def test_a_document_from_claude_plugin_eval(words):
    text = words(Document.model_validate(foreign_document()))
    assert "failed greets 0.50" in text
    assert "1 of 2 runs lost" in text


def test_an_empty_result_has_not_passed(words):
    assert "Not measured: 0 cases" in words(document())


def test_a_large_suite_is_folded(words):
    examples = [case(f"data/{n}", [n % 2], dataset="data") for n in range(1000)]
    text = words(document(*repeated(1000, [1]), *examples, case("last", [0])))
    assert len(text) < 4000
    assert "failed last" in text
    assert "1,000 examples: 500 failed, 500 passed." in text
    assert re.search(r"Not listed: 9\d\d cases", text)


@pytest.mark.parametrize("width", [60, 80, 200])
def test_lines_fit_the_terminal(width):
    result = hostile_document("長い名前 " * 30 + "x" * 100)
    assert max(map(cell_len, plain(result, width).split("\n"))) <= width


def test_colour_only_on_request():
    result = document(case("a", [0]))
    coloured = terminal.summary(result, width=80, color=True)
    assert "\x1b[31m" in coloured
    assert re.sub("\x1b\\[[\\d;]+m", "", coloured) == plain(result)


def test_hostile_text_stays_text_in_the_terminal():
    result = hostile_document()
    for text in plain(result), terminal.comparison(compare(result, result), width=80, color=False):
        assert "[bold red]x[/]" in " ".join(text.split())
        assert r"\x1b[31m\x07\ud800" in text
        assert text.replace("\n", "").isprintable()


def test_text_cannot_give_commands_to_a_ci_service():
    text = plain(hostile_document("::error::owned ##[error]owned"))
    assert not re.search(r"^\s*::|##\[", text, re.MULTILINE)


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example(HOSTILE)
@example("@octocat www.example.com")
def test_hostile_text_stays_text_in_markdown(text):
    def structure(result):
        source = markdown.summary(result) + "\n" + markdown.comparison(compare(result, result))
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
        tokens += [child for token in tokens for child in token.children or []]
        prose = " ".join(token.content for token in tokens if token.type == "text")
        assert not re.search(r"[@#<`|]|://|www\.\w|GH-1|:smile:|\babcdef1\b", prose)
        return [token.type for token in tokens if token.type not in ("text", "code_inline")]

    assert structure(hostile_document(f"{text} z")) == structure(hostile_document("harmless"))


def test_markdown_stays_small():
    result = hostile_document("<*> " * 100_000)
    result.cases *= 100
    assert len(markdown.summary(result).encode()) < 65_536
