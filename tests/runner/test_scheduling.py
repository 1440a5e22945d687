"""Rate limits, faults, the cost ceiling, signals and full disks."""

import errno
import json
import os
import pty
import random
import re
import signal
import threading
import time

import psutil
import pytest

from pytest_plugineval import UsageError, files
from pytest_plugineval.llm import client
from tests.fake_api import FakeApi
from tests.harness import HELPS, JUDGED, PASSING_JUDGE, WORD, call, until
from tests.needs import needs

FAULTS = [{"status": 429}, {"status": 529}, {"status": 500}, {"drop": True}]
SKILL_RUN = [call("Skill", skill="demo:helper"), call("Glob", pattern="*"), "ZORB"]
MODEL = [PASSING_JUDGE, {"has": ["SKILL-LISTED"], "turns": SKILL_RUN}, {"turns": ["Nothing."]}]


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(client, "_delay", lambda *_: 0.01)


def scores(document):
    return [[run.score for arm in case.arms.values() for run in arm] for case in document.cases]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_a_fifth_of_requests_failing_every_score_is_unchanged(
    project, monkeypatch, quick_retries, seed
):
    for number in range(8):
        project.case(f"case-{number}", [WORD, JUDGED])
    project.script(*MODEL)
    expected = scores(project.run())
    chance = random.Random(seed)
    pick = FakeApi._pick
    faults = []

    def faulty(api, request):
        reply = pick(api, request)
        if chance.random() < 0.2:
            reply = chance.choice([*FAULTS, reply | {"cut": True}])
            faults.append(reply)
        return reply

    monkeypatch.setattr(FakeApi, "_pick", faulty)
    document = project.run()
    assert len(faults) > 20
    assert (scores(document), document.outcome) == (expected, "passed")


def test_a_tight_rate_limit_slows_the_suite_and_loses_no_run(project):
    project.case(graders=[WORD, JUDGED], timeout_seconds=2)
    project.script(*MODEL)
    project.api.capacity = 3
    project.api.latency = 0.05
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "1"
    document = project.run(runs=15)
    assert scores(document) == [[1] * 15 + [0.5] * 15]
    assert not any(run.error for arm in document.cases[0].arms.values() for run in arm)
    assert 0 < project.api.stats["throttled"] < project.api.stats["requests"]


def test_concurrency_recovers_after_a_throttle(project, quick_retries):
    project.case()
    project.script({"cycle": [{"status": 429}] * 20 + [{"text": "ZORB", "delay": 0.2}] * 500})
    assert project.run(runs=50).outcome == "passed"
    assert project.api.stats["peak"] >= 8


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [({"status": 500}, 3), ({"text": "x", "cut": True}, 3), ({"status": 404}, 1)],
)
def test_retries_follow_the_variable(project, quick_retries, fault, attempts):
    project.case()
    project.says(fault)
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "2"
    assert (project.one().lost, len(project.api.requests)) == ("api", attempts)


def test_backing_off_is_not_charged_to_the_timeout(project):
    project.case("waits", timeout_seconds=1)
    project.case("keeps-succeeding", max_turns=50)
    busy = [call("Glob", pattern="*") | {"delay": 0.1}] * 25
    waits = [{"status": 429, "retry_after": 1}] * 2 + ["ZORB"]
    project.script({"prompt": "ASK-waits", "cycle": waits}, {"turns": [*busy, "ZORB"]})
    document = project.run(runs=1, ablation="none")
    assert [(c.arms["with"][0].error, c.passed) for c in document.cases] == [(None, True)] * 2


def test_a_reply_that_a_timeout_cuts_off_counts_against_the_ceiling(project):
    project.case(timeout_seconds=1)
    project.says({"text": "word" * 10_000, "stall": True})
    project.api.usage = {"input_tokens": 500, "output_tokens": 1}
    document = project.run(max_cost_usd=0.01)
    (run,) = document.cases[0].arms["with"]
    assert run.tokens.input == 500
    assert run.tokens.output >= 10_000
    assert (document.partial_reason, len(project.api.requests)) == ("cost_ceiling", 1)


def test_a_later_401_is_an_ordinary_api_error(project):
    project.case()
    project.script({"cycle": ["ZORB", {"status": 401}, "ZORB"]})
    document = project.run(ablation="none", concurrency=1)
    assert (scores(document), document.partial, document.api_errors) == ([[1, 0, 1]], False, 1)


def test_a_ceiling_widens_as_costs_are_seen_and_overshoots_by_one_run_at_most(project):
    project.case()
    project.says("ZORB")
    project.api.usage = {"input_tokens": 0, "output_tokens": 10_000}
    project.api.latency = 0.05
    each = project.one().cost_usd
    project.says("ZORB")
    document = project.run(runs=50, max_cost_usd=20.5 * each)
    assert (len(project.api.requests), document.partial_reason) == (21, "cost_ceiling")
    assert document.cost_usd == pytest.approx(21 * each)
    assert project.api.stats["peak"] > 2


def test_a_run_that_waited_for_the_estimate_starts_when_the_spend_allows(project, monkeypatch):
    project.case()
    project.says("ZORB")
    sizes = iter([100_000, *[1] * 99])
    bill = lambda *_: {"input_tokens": 0, "output_tokens": next(sizes)}  # noqa: E731
    monkeypatch.setattr(FakeApi, "_bill", bill)
    document = project.run(runs=10, model="claude-sonnet-4-5", max_cost_usd=2)
    assert (document.outcome, len(project.api.requests)) == ("passed", 20)


def test_cheap_cases_first_do_not_let_dear_ones_multiply_the_overshoot(project):
    project.case("a-cheap", top={"runs": 20})
    project.case("b-dear", top={"runs": 20}, max_turns=30)
    dear = [call("Glob", pattern="*") | {"delay": 0.01}] * 25
    project.script({"prompt": "ASK-a", "turns": ["ZORB"]}, {"turns": [*dear, "ZORB"]})
    project.api.usage = {"input_tokens": 0, "output_tokens": 1000}
    one = project.run(runs=1, ablation="none", case="a-cheap").cost_usd
    document = project.run(ablation="none", max_cost_usd=60 * one)
    assert document.partial_reason == "cost_ceiling"
    assert document.cost_usd <= (60 + 2 * 26) * one  # all twenty dear runs would be 540


def hanging_suite(project):
    """One case that finishes, and one whose hook and shell command never do."""
    project.case("a-done")
    project.case("b-hook")
    project.case("c-shell")
    hook = {"type": "command", "command": "touch hooked; sleep 987", "if": "Read"}
    project.write({"hooks/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [hook]}]}}})
    project.script(
        {"prompt": "ASK-b", "turns": [call("Read", file_path="x")]},
        {"prompt": "ASK-c", "turns": [call("Bash", command="touch started; sleep 987")]},
        *HELPS,
    )
    return ["--eval-runs=1", "--eval-ablation=none", "--eval-allow-tools=Bash"]


def wait_until_hanging(project, process):
    until(lambda: list(project.out.glob("runs/a-done*/with-1.json")))
    # Not rglob, which raises when a folder vanishes under it.
    until(lambda: {"hooked", "started"} <= {n for *_, names in os.walk(project.tmp) for n in names})
    return psutil.Process(process.pid).children(recursive=True)


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize(
    ("program", "number", "code"),
    [
        (["pytest", "--plugin-eval"], signal.SIGINT, 2),
        (["pytest", "--plugin-eval"], signal.SIGTERM, 2),
        (["pytest", "-n2", "--plugin-eval"], signal.SIGTERM, 2),
        (["plugineval", "run"], signal.SIGINT, 130),
        (["plugineval", "run"], signal.SIGTERM, 143),
    ],
)
def test_a_signal_ends_every_child_and_writes_what_finished(project, program, number, code):
    needs("bwrap")
    args = [*hanging_suite(project), f"--eval-output-dir={project.out}", "--junitxml=junit.xml"]
    with project.start(*program, project.root, *args) as process:
        children = wait_until_hanging(project, process)
        process.send_signal(number)
        process.communicate(timeout=60)
    document = project.document
    assert (process.returncode, document["outcome"]) == (code, "interrupted")
    assert [len(case["arms"]["with"]) for case in document["cases"]] == [1, 0, 0]
    assert "<failure" in (project.top / "junit.xml").read_text()
    assert alive(children) == []
    assert list(project.tmp.glob("plugineval*")) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_pass_killed_at_any_moment_repeats_no_finished_run(project, seed):
    for number in range(4):
        project.case(f"case-{number}", [WORD, JUDGED])
    project.script(*HELPS)
    project.api.latency = 0.03
    chance = random.Random(seed)
    number = [signal.SIGKILL, signal.SIGINT][seed % 2]
    after = chance.randrange(10, 60)
    args = (
        "--plugin-eval",
        project.root,
        f"--eval-output-dir={project.out}",
        "--eval-concurrency=3",
    )
    with project.start("pytest", *args) as process:
        until(lambda: len(project.api.requests) >= after)
        process.send_signal(number)
        process.communicate(timeout=60)
    finished = [json.loads(path.read_text())["run"] for path in project.out.rglob("with*.json")]
    project.script(*HELPS)
    document = project.run(reuse=True)
    runs = {run.id: run for case in document.cases for arm in case.arms.values() for run in arm}
    assert finished
    assert all(runs[run["id"]].reused and not runs[run["id"]].judge_calls for run in finished)
    assert (document.outcome, len(project.agent_requests)) == ("passed", 24 - document.reuse.runs)


def test_the_python_function_reports_progress_and_can_be_cancelled(project):
    project.case("a-done")
    project.case("b-hangs")
    project.script({"prompt": "ASK-b", "turns": [{"text": "x", "delay": 900}]}, *HELPS)
    cancel = threading.Event()
    seen = []

    def on_progress(progress):
        seen.append(progress)
        if progress.done == 6:
            cancel.set()

    document = project.run(on_progress=on_progress, cancel=cancel)
    assert (document.outcome, document.cases[0].passed) == ("interrupted", True)
    assert (seen[-1].total, seen[-1].cost_usd) == (12, pytest.approx(document.cost_usd))


def test_progress_is_live_on_a_terminal_and_plain_lines_elsewhere(project):
    project.case()
    project.says({"text": "ZORB", "delay": 1.5})
    plain = project.command("pytest", "--plugin-eval", project.root).stdout
    assert re.search(r"\nplugineval: 0/6 runs done, \d in flight, \$0.00\n", plain)
    assert "\x1b" not in plain
    ours, theirs = pty.openpty()
    with project.start("pytest", "--plugin-eval", project.root, stdout=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"Result:" not in shown:
            shown += os.read(ours, 65536)
        process.communicate(timeout=60)
    os.close(ours)
    assert shown.count(b"\x1b7 [0/6 runs done, 6 in flight, $0.00]") > 1


@pytest.mark.parametrize("option", ["output_dir", "report", "json", "store"])
def test_a_place_that_cannot_be_written_is_found_before_spending(project, option):
    project.case()
    (project.top / "file").write_text("")
    with pytest.raises(UsageError, match=r"cannot write to .*file.*pass --eval-"):
        project.run(**{option: project.top / "file" / "below"})
    assert not project.api.requests


def full(path, *_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))


def test_a_disk_that_fills_up_stops_the_spending_and_says_so(project, monkeypatch):
    project.case()
    project.script(*HELPS)
    monkeypatch.setattr(files, "replacing", full)
    result = project.evaluate("--eval-concurrency=1", "--eval-runs=20")
    assert (result.ret, len(project.api.requests)) == (2, 1)
    result.stdout.fnmatch_lines(["*cannot write the results*No space left*--eval-reuse*"])


@pytest.mark.parametrize(("fills_after", "requests"), [(0, 0), (1, 2)])
def test_a_full_temporary_disk_loses_the_run_and_is_not_scored(
    project, monkeypatch, fills_after, requests
):
    project.case()
    project.says(call("Bash", command="true"), "ZORB")
    monkeypatch.setattr(
        "pytest_plugineval.workspace.folders.is_full",
        lambda _: len(project.api.requests) >= fills_after,
    )
    run = project.one(allow_tools=["Bash"], sandbox="off")
    assert (run.lost, "set TMPDIR" in run.error) == ("setup", True)
    assert (len(project.api.requests), list(project.root.rglob("*.zip"))) == (requests, [])


def test_a_write_that_finds_no_room_is_not_the_plugins_failure(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.engines.api.tools.files.save", full)
    project.case()
    project.says(call("Write", file_path="a", content="x"), "ZORB")
    run = project.one(allow_tools=["Write"])
    assert (run.lost, "No space left" in run.error) == ("setup", True)


def test_endless_output_in_every_turn_does_not_pile_up_in_memory(project):
    project.case(max_turns=30)
    hook = {"type": "command", "command": "yes"}
    project.write({"hooks/hooks.json": {"hooks": {"PreToolUse": [{"hooks": [hook]}]}}})
    project.says(*[call("Bash", command="rm -f $TMPDIR/output*; yes")] * 20, "ZORB")
    flags = ("--runs=1", "--ablation=none", "--allow-tools=Bash", "--sandbox=off")
    peak = 0
    with project.start("plugineval", "run", project.root, *flags) as process:
        memory = psutil.Process(process.pid).memory_info
        while process.poll() is None:
            peak = max(peak, memory().rss)
            time.sleep(0.02)
    assert (process.returncode, peak < 400 * files.MIB) == (0, True)  # it printed 640 MiB


def test_a_workspace_that_is_very_deep_or_huge_is_graded_and_removed(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.tmp))
    project.case()
    command = f"mkdir -p {'d/' * 1500}; chmod 500 d; dd of=big bs=1 seek=3000000000 count=0"
    project.says(call("Bash", command=command), "ZORB")
    document = project.run(runs=1, ablation="none", allow_tools=["Bash"], sandbox="off")
    assert (document.outcome, list(project.tmp.iterdir())) == ("passed", [])
    assert "over 2000 MB were not stored" in document.warnings[0]


@pytest.mark.parametrize("dear_cases", [1, 8])
def test_a_dear_case_after_a_cheap_one_overshoots_as_it_would_one_at_a_time(
    project, monkeypatch, dear_cases
):
    project.case("a-cheap", top={"runs": 10})
    for number in range(dear_cases):
        project.case(f"dear-{number}", top={"runs": 10}, model="claude-sonnet-4-5")
    project.says("ZORB")

    def bill(api, request, answer=FakeApi._answer):
        api.usage = {"input_tokens": 0, "output_tokens": 1 if "cheap" in request.text else 100_000}
        return answer(api, request)

    monkeypatch.setattr(FakeApi, "_answer", bill)
    assert project.run(max_cost_usd=1).cost_usd == pytest.approx(1.5, abs=0.01)


def test_a_bug_in_one_run_is_its_error_and_hangs_nothing(project, monkeypatch):
    monkeypatch.setattr("pytest_plugineval.runs.arm.Arm.has_fired", None)
    project.case()
    project.says("ZORB")
    run = project.one()
    assert (run.lost, "a bug in" in run.error, run.cost_usd > 0) == ("setup", True, True)


@pytest.mark.parametrize("engine", ["api", "claude-code"])
def test_one_run_with_looping_subagents_is_stopped_and_neither_scored_nor_stored(project, engine):
    project.case()
    spawn = {"calls": [call("Agent", description="d", prompt="SUBTASK")] * 4}
    project.script(
        {"prompt": "SUBTASK", "turns": [call("Glob", pattern="*")]}, {"turns": [spawn, "ZORB"]}
    )
    project.api.usage = {"input_tokens": 20_000, "output_tokens": 500}
    document = project.run(max_cost_usd=1, engine=engine)
    assert 1 < document.cost_usd < 1.5
    assert document.partial_reason == "cost_ceiling"
    assert not document.cases[0].all_runs
    assert not list(project.root.rglob("*.zip"))


def test_a_dataset_whose_later_examples_are_longer_stays_near_the_ceiling(project):
    project.case(prompt="{{input.size}}", max_turns=30, model="claude-sonnet-4-5")
    sizes = ["SHORT"] * 30 + ["LONG"] * 40
    examples = {f"{n:02}/input/arguments.json": {"size": size} for n, size in enumerate(sizes)}
    project.write({f"evals/main/dataset/examples/{name}": data for name, data in examples.items()})
    long_run = [call("Glob", pattern="*") | {"delay": 0.01}] * 20
    project.script({"prompt": "LONG", "turns": [*long_run, "ZORB"]}, {"turns": ["ZORB"]})
    project.api.usage = {"input_tokens": 0, "output_tokens": 1000}  # 1.5 cents
    document = project.run(runs=1, ablation="none", max_cost_usd=2)
    assert 2 <= document.cost_usd <= 2.5 + 0.015
