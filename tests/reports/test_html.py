import base64
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from pytest_plugineval.reports import html
from pytest_plugineval.results.document import Document, Reused
from pytest_plugineval.transcript import text_block
from tests.documents import (
    HOSTILE,
    call,
    case,
    conversation,
    document,
    foreign_document,
    grader,
    hostile_document,
    lost,
    repeated,
    run,
    save,
    saved_file,
    say,
)
from tests.needs import needs

PIXEL = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": data}}


@pytest.fixture(scope="module")
def browser():
    needs("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a result's report, then checks that it asked for nothing and broke nothing."""
    pages = []
    requests = []
    complaints = []

    def open_report(result, **options):
        path = tmp_path / "report.html"
        path.write_text(html.render(result, tmp_path), "utf-8")
        page = browser.new_page(**options)
        pages.append(page)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(path.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert set(requests) == {(tmp_path / "report.html").as_uri()}
    assert complaints == []


@pytest.fixture
def result(tmp_path):
    transcript = conversation("First answer.")
    transcript.user(text_block("Make it shorter."))
    call(transcript, "agent", "Agent", {"description": "Review"}, "Reviewed.")
    say(transcript, "The subagent speaks.", parent="agent")
    call(transcript, "picture", "Read", {"file_path": "dot.gif"}, [image(PIXEL)])
    graders = [
        grader("polite", 0, judge_votes=[False, False], judge_reasons=["Curt.", "Rude."]),
        grader("fields", 0.75),
        grader("fired", scored=False, with_only=True),
        grader("unasked", 0, scored=False, not_judged=True),
    ]
    failing = run(0.375, graders=graders)
    save(tmp_path, "failing", failing, transcript, [saved_file("out.txt", "Saved text.")])
    reused = run(0, reused=Reused(made_at="2026-03-10T07:00:00Z", saved_usd=0.4))
    save(tmp_path, "reused", reused, conversation("Answer with no plugin."))
    rude = case("rude", [failing], [reused], follow_ups=["Make it shorter."])
    rude.graders[0].description = "The reply is polite."
    return document(
        case("fine", [1, 1, 1], [0, 0, 0], tags=["smoke"]),
        case("outage", [1, 1, lost()], [0, 0, 0]),
        *(case(f"data/{name}", [1], [0], dataset="data") for name in ("one", "two")),
        rude,
    )


def visible_cases(page):
    return page.locator(".case > summary .name:visible").all_text_contents()


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_it_opens_with_the_verdict_and_a_chart_with_failures_first(visit, result):
    page = visit(result)
    expect(page.locator("h1")).to_have_text("The plugin helps on these cases.")
    assert visible_cases(page) == ["rude", "outage", "fine"]
    row = page.locator(".case", has_text="fine")
    plot, ours, other, band = (
        row.locator(part).bounding_box()
        for part in ("svg", "circle.with", "circle.without", "line.with")
    )
    assert other["x"] < plot["x"] < band["x"] < ours["x"]
    assert float(row.locator("line.with").get_attribute("x1")[:-1]) == pytest.approx(43.9, abs=0.1)


def test_filters(visit, result):
    page = visit(result)
    page.get_by_role("searchbox").fill("TWO")
    assert visible_cases(page) == ["data/two"]
    page.get_by_role("searchbox").fill("smoke")
    assert visible_cases(page) == ["fine"]
    page.locator("label", has_text="error").click()
    expect(page.get_by_text("No case fits")).to_be_visible()
    page.get_by_role("searchbox").fill("")
    assert visible_cases(page) == ["outage"]


def test_it_works_without_javascript(visit, result):
    page = visit(result, java_script_enabled=False)
    expect(page.locator("#search")).to_be_hidden()
    page.locator("label", has_text="failed").click()
    assert visible_cases(page) == ["rude"]
    page.get_by_text("rude", exact=True).click()
    expect(page.get_by_text("First answer.")).to_be_visible()


def test_a_case_shows_its_grid_reasons_conversations_and_files(visit, result):
    page = visit(result)
    open_everything(page)
    rude = page.locator(".case").first
    marks = rude.locator("tbody td:nth-of-type(1) .mark")
    assert marks.all_text_contents() == ["✗", "0.75", "✓", "?", "·"]
    assert marks.nth(2).get_attribute("title") == "passed, not scored"
    assert rude.locator(".about").all_text_contents()[:2] == [
        "The reply is polite.",
        "pattern: done",
    ]
    ours, other = rude.locator(".run").all()
    for text in ("Curt.", "Rude.", "Do the task.", "notes.txt", "file contents", "Saved text."):
        expect(ours).to_contain_text(text)
    expect(ours.locator(".say.user").last).to_have_text("Follow-upMake it shorter.")
    expect(ours.locator(".subagent")).to_contain_text("The subagent speaks.")
    assert ours.locator("img").evaluate("image => image.naturalWidth") == 1
    expect(other).to_contain_text("reused, 5 hours old, saving $0.40")
    assert ours.bounding_box()["y"] == other.bounding_box()["y"]


def test_a_lost_run_is_shown_as_lost_and_the_grid_leads_to_it(visit, result):
    page = visit(result)
    outage = page.locator(".case").nth(1)
    outage.locator("summary").first.click()
    assert outage.locator("tfoot td").all_text_contents()[:3] == ["1.00", "1.00", "lost"]
    outage.locator("thead a").nth(1).click()
    expect(outage.locator(".run").nth(1)).to_have_attribute("open", "")


def test_light_and_dark(visit, result):
    def brightness(scheme):
        page = visit(result, color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return sum(map(int, colour[4:-1].split(",")))

    assert brightness("dark") < 150 < 600 < brightness("light")


@pytest.mark.parametrize("width", [320, 900, 1400])
def test_nothing_overflows_sideways(visit, tmp_path, width):
    result = hostile_document("W" * 300, tmp_path)
    result.cases.append(case("many", [1] * 30, [0] * 30))
    page = visit(result, viewport={"width": width, "height": 20_000})
    open_everything(page)
    spilling = """[...document.querySelectorAll('html, .chart, .case, .run')]
        .filter(each => each.scrollWidth > each.clientWidth).map(each => each.className)"""
    assert page.evaluate(spilling) == []


def test_hostile_text_stays_text(visit, tmp_path):
    page = visit(hostile_document(folder=tmp_path))
    open_everything(page)
    assert page.evaluate("window.owned") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    shown = HOSTILE.replace("\x1b", r"\x1b").replace("\x07", r"\x07").replace("\ud800", r"\ud800")
    assert page.locator(".name").first.text_content() == shown
    assert page.locator(".say.assistant").first.text_content().startswith("Agent</pre></title>")


def test_a_replay_says_so_and_draws_no_interval(visit):
    page = visit(document(*repeated(3, [1], [0]), replay=True))
    expect(page.locator(".notices")).to_contain_text("not a measurement of a model")
    expect(page.locator("h1")).to_have_text("3 of 3 cases passed in a replay.")
    assert "interval" not in page.locator("body").text_content()


def test_an_earlier_version_is_not_called_without(visit):
    page = visit(document(*repeated(3, [1], [0]), suite={"against": "v1.2"}))
    expect(page.locator(".heading")).to_contain_text("v1.2")
    assert "without" not in page.locator("main").text_content()


def test_a_skipped_judge_is_not_shown_as_failed(tmp_path):
    skipped = case("a", [run(0, skipped_paid_graders=True)])
    skipped.graders[0].type = "llm"
    page = html.render(document(skipped), tmp_path)
    assert 'class="mark unjudged"' in page
    assert 'class="mark failed"' not in page


@pytest.mark.parametrize(
    "route", ["../outside/runs/a.jsonl", "link.jsonl", "{outside}/runs/a.jsonl"]
)
def test_nothing_outside_the_folder_is_read(tmp_path, route):
    outside = tmp_path / "outside"
    folder = tmp_path / "results"
    stray = save(outside, "a", run(1), conversation("Private."), [saved_file("f", "Private.")])
    folder.mkdir()
    (folder / "link.jsonl").symlink_to(outside / stray.trace_file)
    stray.trace_path = str(outside / stray.trace_file)
    stray.trace_file = route.format(outside=outside)
    assert "Private." not in html.render(document(case("a", [stray])), folder)


@pytest.mark.parametrize("content", [None, b"{", b"[1]", b'{"type":"user"}', b"\xff"])
def test_a_missing_or_broken_trace_leaves_the_final_message(tmp_path, content):
    if content:
        (tmp_path / "a.jsonl").write_bytes(content)
    broken = run(1, trace_file="a.jsonl", final_message="The last word.")
    assert "The last word." in html.render(document(case("a", [broken])), tmp_path)


def test_a_document_from_claude_plugin_eval_uses_its_trace_path(tmp_path):
    trace = tmp_path / "trace.jsonl"
    trace.write_text(conversation("Hello there.").text)
    result = Document.model_validate(foreign_document(str(trace)))
    assert "Hello there." in html.render(result, tmp_path / "results")


def test_links_start_from_where_the_report_is_saved(tmp_path):
    result = document(case("a", [run(1, trace_file="runs/a b#1.jsonl")]))
    page = html.render(result, tmp_path / "results", saved_in=tmp_path / "site")
    assert 'href="./../results/runs/a%20b%231.jsonl"' in page


def test_a_huge_run_is_cut(tmp_path):
    transcript = conversation()
    large = base64.b64encode(b"GIF89a" + bytes(600_000)).decode()
    call(transcript, "picture", "Read", {}, [image(large)])
    for number in range(1000):
        call(transcript, str(number), "Bash", {"command": "yes"}, "y\n" * 2000)
    say(transcript, "The end.")
    page = html.render(document(case("a", [save(tmp_path, "a", run(1), transcript)])), tmp_path)
    assert len(page) < 300_000
    for text in ("steps left out", "an image, left out", "The end."):
        assert text in page


def test_detail_goes_to_failures_first_and_the_rest_is_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(html, "RUN_BUDGET", 20_000)
    monkeypatch.setattr(html, "GRID_BUDGET", 20_000)
    cases = [
        case(f"c{n}", [save(tmp_path, f"c{n}", run(n < 49), conversation(f"Reply {n}."))])
        for n in range(50)
    ]
    page = html.render(document(*cases), tmp_path)
    assert "Reply 49." in page
    assert "Reply 48." not in page
    assert page.count("<table>") < 15
    assert all(f'href="./runs/c{n}.jsonl"' in page for n in range(50))
