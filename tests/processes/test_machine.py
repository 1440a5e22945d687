"""The machine's load and limits are not scored."""

import asyncio
import errno
import os
import resource
import subprocess
import sys

import pytest

from pytest_plugineval.clock import Clock
from pytest_plugineval.processes import fair_time, machine
from pytest_plugineval.processes.child import Child
from pytest_plugineval.processes.machine import MachineBusy
from pytest_plugineval.processes.run_processes import CpuSlots, Processes
from tests.harness import call, until
from tests.needs import needs

WORK = "import time\nwhile time.process_time() < 60: pass\n"
THREAD = f"import threading; threading.Thread(target=exec, args=[{WORK!r}]).start()"


def run(home, argv, timeout, limit=600, **options):
    async def main():
        clock = Clock()
        processes = Processes(CpuSlots(), clock, home)
        env = {"PATH": os.defpath, "HOME": str(home)}
        try:
            async with clock.limit(limit):
                return await processes.run(argv, cwd=home, env=env, timeout=timeout, **options)
        finally:
            await processes.close()

    return asyncio.run(main())


@pytest.fixture
def crowded(monkeypatch):
    """Every process is always ready to run, and is given no time."""
    monkeypatch.setattr(fair_time, "_usage", lambda _: fair_time._Usage(0, True))


def test_time_spent_waiting_for_a_core_counts_against_no_limit(tmp_path, crowded):
    finished = run(tmp_path, ["sleep", "1.5"], timeout=0.5, limit=1.2)
    assert finished.code == 0


@pytest.mark.parametrize("code", [WORK, THREAD], ids=["process", "thread"])
def test_a_busy_descendant_is_seen_to_want_a_core(code):
    argv = ["sh", "-c", '"$@"; :', "-", sys.executable, "-c", code]
    with subprocess.Popen(argv, start_new_session=True) as process:
        try:
            usage = until(lambda: _busy(process.pid))
        finally:
            os.killpg(process.pid, 9)
    assert usage.wants_to_run


def _busy(pid):
    usage = fair_time._usage(pid)
    return usage if usage.cpu_seconds > 0.2 else None


@pytest.mark.parametrize(
    "script", ["sleep 300", "while :; do :; done", "while :; do /bin/true; done"]
)
def test_a_job_that_never_ends_still_times_out(tmp_path, script):
    assert run(tmp_path, ["sh", "-c", script], timeout=0.3).timed_out


def test_a_job_that_never_gets_a_core_loses_the_run(tmp_path, crowded, monkeypatch):
    monkeypatch.setattr(fair_time, "MOST_STRETCH", 0.2)
    with pytest.raises(MachineBusy, match="--eval-concurrency"):
        run(tmp_path, ["sleep", "300"], timeout=1)


def test_a_sleeping_job_gives_up_its_turn(tmp_path):
    async def main():
        processes = Processes(CpuSlots(1), Clock(), tmp_path)
        os.mkfifo(tmp_path / "pipe")
        options = {"cwd": tmp_path, "env": {"PATH": os.defpath}, "timeout": 60}
        scripts = ("cat pipe", "echo met > pipe")
        return await asyncio.gather(*(processes.run(["sh", "-c", s], **options) for s in scripts))

    assert asyncio.run(main())[0].stdout == "met\n"


def short_of_files(times):
    failures = iter(range(times))

    def start(*arguments):
        if next(failures, None) is not None:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        return Child(*arguments)

    return start


def test_a_start_is_tried_again_while_the_machine_has_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "RETRY_SECONDS", (0, 0))
    assert run(tmp_path, ["echo", "ran"], 60, start=short_of_files(2)).stdout == "ran\n"
    with pytest.raises(MachineBusy, match="Too many open files"):
        run(tmp_path, ["echo", "ran"], 60, start=short_of_files(3))


def test_a_hook_that_could_not_fork_loses_the_run(project):
    handler = {"type": "command", "command": "echo 'sh: 1: Cannot fork' >&2; exit 2"}
    project.write({"hooks/hooks.json": {"hooks": {"Stop": [{"hooks": [handler]}]}}})
    project.case()
    project.says("ZORB")
    assert project.one().lost


def test_a_pass_fits_itself_to_a_low_limit_on_open_files(project):
    needs("bwrap")
    handler = {"type": "command", "command": "echo FROM-HOOK"}
    project.write({"hooks/hooks.json": {"hooks": {"UserPromptSubmit": [{"hooks": [handler]}]}}})
    project.case(graders=[{"name": "seen", "type": "regex", "pattern": "yes"}])
    project.says(call("Bash", command="true"), "<<seen:FROM-HOOK>>")
    options = ["--eval-runs=16", "--eval-ablation=none", "--eval-allow-tools=Bash"]

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96))

    with project.start(
        "pytest", "--plugin-eval", project.root, *options, preexec_fn=limit
    ) as pass_:
        output, _ = pass_.communicate(timeout=180)
    assert pass_.returncode == 0, output


@pytest.mark.parametrize(("quota", "cores"), [("50000 100000", 1), ("max 100000", 64)])
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, quota, cores):
    (tmp_path / "cpu.max").write_text(f"{quota}\n")
    monkeypatch.setattr(machine, "_QUOTA_FILES", [[tmp_path / "cpu.max"]])
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.usable_cores() == cores


LEAVES_STATE = """import builtins, os, sys

def grade(run):
    assert not hasattr(builtins, "left")
    assert "LEFT" not in os.environ
    builtins.left = os.environ["LEFT"] = "1"
    sys.path.append(str(run.workspace))
    import made
    assert made.WHERE == str(run.workspace)
"""


def test_a_python_grader_inherits_nothing_from_the_one_before(project):
    project.case()
    project.write({"evals/main/graders/fresh.py": LEAVES_STATE})
    project.says(call("Write", file_path="<<cwd>>/made.py", content="WHERE = '<<cwd>>'"), "ZORB")
    (case,) = project.run(runs=3, ablation="none", concurrency=1, allow_tools=["Write"]).cases
    assert [each.score for each in case.arms["with"]] == [1, 1, 1]


@pytest.mark.parametrize(("kills", "is_lost"), [([0, 1], True), ([0, 0], False)])
def test_a_hidden_test_that_is_killed_for_memory_loses_the_run(
    project, monkeypatch, kills, is_lost
):
    needs("bwrap")
    monkeypatch.setattr(machine, "_memory_kills", iter(kills).__next__)
    project.case(graders=[{"name": "tests", "type": "command", "run": "kill -9 $$"}])
    project.says("Done.")
    assert bool(project.one().lost) == is_lost


def test_a_hidden_test_has_a_tmp_of_its_own(project):
    needs("bwrap")
    project.case(graders=[{"name": "tests", "type": "command", "run": "mkdir /tmp/only-once"}])
    project.says("Done.")
    (case,) = project.run(runs=2, ablation="none").cases
    assert [each.score for each in case.arms["with"]] == [1, 1]
