"""The api engine sends only what the API takes, and recovers from a full context."""

import base64
import json
from pathlib import Path

import pytest

from tests.engines.test_api_tools import answers, command, hooks
from tests.harness import WORD, call
from tests.test_media import pages_of, pdf, picture

SUMMARY = {"has": ["replaced by a summary"], "cycle": ["SUMMED-UP"]}
RESUMED = {"has": ["SUMMED-UP"], "cycle": ["ZORB"]}
LOG = "".join(f"line {number:05} {'ok ' * 13}\n" for number in range(1800))  # 23,000 tokens
THINKING = {"type": "thinking"}


def text(words):
    return {"type": "text", "text": words}


def given(project, files, **execution):
    """A case that may read these files. Returns a maker of calls that read them."""
    project.case(context={"add_dirs": ["data"]}, max_turns=30, **execution)
    project.write({f"evals/main/data/{name}": data for name, data in files.items()})
    folder = project.root / "evals/main/data"
    return lambda name, **more: call("Read", file_path=str(folder / name), **more)


def subtypes(run):
    """One for each line but the model's, whose thinking a recording leaves out."""
    lines = map(json.loads, Path(run.trace_path).read_text().splitlines())
    return [line.get("subtype") for line in lines if line["type"] != "assistant"]


def sent(project, kind):
    """The blocks of that type in the last request."""
    found = [block for each in project.api.requests[-1]["messages"] for block in each["content"]]
    nested = [b["content"] for b in found if isinstance(b.get("content"), list)]
    return [b for b in found + [b for each in nested for b in each] if b["type"] == kind]


def test_a_context_that_the_api_finds_full_is_compacted_and_keeps_its_skill(project):
    read = given(project, {"a.log": LOG})
    project.api.window = 60_000
    project.script(SUMMARY, RESUMED, {"turns": [call("Skill", skill="helper"), read("a.log")]})
    run = project.one()
    last = json.dumps(project.api.requests[-1])
    assert run.passed, run.error
    assert subtypes(run).count("compact_boundary") == 1
    assert "SKILL-BODY" in last
    assert "SKILL-LISTED" in last
    assert "orking directory" in last
    assert last.count("line 00000") == 1  # the latest turn
    assert not project.api.faults


def test_a_context_is_compacted_before_it_is_full(project):
    read = given(project, {"a.log": LOG}, model="claude-haiku-4-5")
    project.api.window = 200_000
    project.script(SUMMARY, RESUMED, {"turns": [read("a.log")]})
    assert project.one().passed
    assert not project.api.stats["too long"]


def test_one_turn_that_overfills_the_context_is_summed_up_clipped(project):
    read = given(project, {"a.log": LOG})
    project.api.window = 30_000
    project.script(SUMMARY, RESUMED, {"turns": [{"calls": [read("a.log")] * 12}]})
    assert project.one().passed


def test_old_output_goes_if_the_model_will_not_stop_for_a_summary(project):
    read = given(project, {"a.log": LOG})
    project.api.window = 60_000
    project.says(*[read("a.log")] * 4, "ZORB")
    assert project.one().passed


def test_a_summary_that_never_comes_loses_the_run(project):
    read = given(project, {"a.log": LOG})
    project.api.window = 60_000
    project.script(SUMMARY | {"cycle": [""]}, {"turns": [read("a.log")]})
    assert project.one().lost == "api"


def test_a_prompt_that_cannot_fit_loses_the_run_at_once(project):
    project.case(prompt=LOG)
    project.api.window = 10_000
    project.says("ZORB")
    assert project.one().lost == "api"
    assert len(project.api.requests) == 1


def test_a_history_that_overfills_the_context_leaves_the_prompt_as_written(project):
    turns = [("user", LOG * 4), ("assistant", "Noted.")]
    lines = [json.dumps({"type": role, "message": {"content": said}}) for role, said in turns]
    project.case(context={"history_file": "h.jsonl"})
    project.write({"evals/main/h.jsonl": "\n".join(lines)})
    project.api.window = 60_000
    project.script(SUMMARY, RESUMED)
    assert project.one().passed
    assert sent(project, "text")[-1]["text"] == "ASK-main."


def test_a_subagents_context_is_compacted_too(project):
    read = given(project, {"a.log": LOG})
    errand = call("Agent", description="d", prompt="ERRAND", run_in_background=False)
    main = {"prompt": "ASK", "turns": [errand, "<<result>>"]}
    project.api.window = 60_000
    project.script(SUMMARY, RESUMED, main, {"turns": [read("a.log")]})
    run = project.one()
    assert run.passed
    assert "compact_boundary" in subtypes(run)


def test_a_call_that_is_cut_off_before_its_input_is_not_made(project):
    project.case(graders=[{"name": "none", "type": "tool_used", "tool": "Glob", "max": 0}])
    project.script({"cycle": [call("Glob") | {"stop_reason": "max_tokens"}, "Done."]})
    assert project.one().passed


def test_hooks_hear_of_a_compaction(project):
    read = given(project, {"a.log": LOG})
    again = """grep -q '"source": *"compact"' && echo AFTER-COMPACTION; true"""
    hooks(project, SessionStart=command(again))
    project.api.window = 60_000
    project.script(SUMMARY, RESUMED, {"turns": [read("a.log")]})
    assert project.one().passed
    assert "AFTER-COMPACTION" not in str(project.api.requests[0])
    assert "AFTER-COMPACTION" in str(project.api.requests[-1])


def test_a_replay_compacts_where_the_recording_did(project):
    read = given(project, {"a.log": LOG})
    project.api.window = 60_000
    project.script(SUMMARY, RESUMED, {"turns": [read("a.log")]})
    recorded = subtypes(project.one(record=True))
    project.script()
    replayed = project.one(replay=True)
    assert replayed.passed
    assert subtypes(replayed) == recorded
    assert "compact_boundary" in recorded


@pytest.mark.parametrize(
    "blocks",
    [
        [THINKING, text("ZO"), THINKING | {"unsigned": True}],
        [THINKING, text("ZO"), THINKING],
        [THINKING, text(" "), THINKING, text("ZO")],
    ],
)
@pytest.mark.parametrize("reason", ["max_tokens", "pause_turn"])
def test_a_reply_that_goes_on_is_graded_whole(project, blocks, reason):
    project.case()
    project.script({"cycle": [{"blocks": blocks, "stop_reason": reason}, "RB"]})
    assert project.one().final_message == "ZORB"
    assert not project.api.faults


def test_a_subagents_report_that_goes_on_is_given_whole(project):
    project.script(
        {"prompt": "SUB", "turns": [{"text": "one ", "stop_reason": "max_tokens"}, "two"]}
    )
    errand = call("Agent", description="d", prompt="SUB", run_in_background=False)
    assert "one two" in answers(project, errand)[-1]


def test_thinking_that_the_api_refuses_is_left_out(project):
    project.case()
    refusal = {"status": 400, "message": "Invalid `signature` in `thinking` block"}
    project.script({"cycle": [call("Glob", pattern="*"), refusal, "ZORB"]})
    assert project.one().passed
    assert not sent(project, "thinking")


def test_read_shrinks_relabels_and_chooses_pages(project):
    files = {"tall.png": picture((90, 9000)), "photo.png": picture(kind="JPEG"), "a.pdf": pdf(5)}
    read = given(project, files)
    project.says(
        {"calls": [read("tall.png"), read("photo.png"), read("a.pdf", pages="2-3")]}, "ZORB"
    )
    assert project.one().passed
    kinds = [block["source"]["media_type"] for block in sent(project, "image")]
    assert kinds == ["image/png", "image/jpeg"]
    assert pages_of(sent(project, "document")[0]) == [2, 3]
    assert not project.api.faults


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.png", picture()[:50]), ("a.png", b"Not Found"), ("a.pdf", pdf(2, "secret"))],
    ids=["cut", "text", "locked"],
)
def test_a_broken_attachment_is_a_tool_error(project, name, data):
    project.says(given(project, {name: data})(name), "<<failed>>")
    assert project.one().final_message == "yes"


def test_the_oldest_attachments_make_way(project):
    read = given(project, {"a.png": picture(), "a.pdf": pdf(60)})
    project.says({"calls": [read("a.png")] * 50}, read("a.pdf"), "ZORB")
    assert project.one().passed
    assert 0 < len(sent(project, "image")) <= 40
    assert sent(project, "document")
    assert not project.api.faults


@pytest.mark.parametrize(
    ("status", "message"), [(400, "Could not process image"), (413, "Request too large")]
)
def test_an_attachment_that_the_api_refuses_is_left_out(project, status, message):
    read = given(project, {"a.png": picture()})
    project.script({"cycle": [read("a.png"), {"status": status, "message": message}, "ZORB"]})
    assert project.one().passed
    assert not sent(project, "image")


def test_a_long_file_is_read_a_page_at_a_time(project):
    read = given(project, {"a.log": LOG * 2, "one.txt": "x" * 200_000})
    calls = [read("a.log"), read("one.txt"), read("a.log", limit=3000)]
    project.says({"calls": [*calls, read("a.log", allow_large=True)]}, "ZORB")
    assert project.one().passed
    page, line, window, whole = sent(project, "tool_result")
    count = page["content"].count("\n") + 1
    assert 80_000 < len(page["content"]) <= 100_000
    assert f"Go on with offset {count + 1}" in str(sent(project, "text"))
    assert 80_000 < len(line["content"]) <= 100_000
    assert window["is_error"]
    assert whole["content"].count("\n") == 3600


def test_a_history_is_cleared_of_what_the_api_would_refuse(project):
    tall = base64.b64encode(picture((90, 9000), "JPEG")).decode()
    source = {"type": "base64", "media_type": "image/png"}
    odd = [
        {"type": "tool_reference", "tool_name": "mcp__gone__tool"},
        {"type": "image", "source": source | {"data": tall}},
        {"type": "document", "source": source | {"data": "JVBERi0xLjQ="}},
        text("") | {"cache_control": {"type": "ephemeral"}},
    ]
    use = {"type": "tool_use", "id": "call:1", "name": "ToolSearch", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "call:1", "content": odd}
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    turns = [("user", "hi"), *[("assistant", [search, use]), ("user", [result])] * 2]
    lines = [json.dumps({"type": role, "message": {"content": said}}) for role, said in turns]
    project.case(graders=[WORD], context={"history_file": "h.jsonl"})
    project.write({"evals/main/h.jsonl": "\n".join(lines)})
    project.says("ZORB")
    assert project.one().passed
    assert len({block["id"] for block in sent(project, "tool_use")}) == 2
    assert len(sent(project, "image")) == 2
    assert not sent(project, "server_tool_use")
    assert not project.api.faults
