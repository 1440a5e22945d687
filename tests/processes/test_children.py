import asyncio
import contextlib
import itertools
import os
import time

import psutil
import pytest

from pytest_plugineval.clock import Clock
from pytest_plugineval.processes.child import OUTPUT_LIMIT
from pytest_plugineval.processes.run_processes import CpuSlots, Finished, Processes
from tests.needs import needs


def living_in(home):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("HOME") == str(home):
                found.append(process.name())
    return found


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def sh(processes, home, script, timeout=30, **options):
    env = {"PATH": os.defpath, "HOME": str(home)}
    return processes.run(["sh", "-c", script], cwd=home, env=env, timeout=timeout, **options)


def finish(home, script, **options):
    async def main():
        processes = Processes(CpuSlots(), Clock(), home)
        finished = await sh(processes, home, script, **options)
        await processes.close()
        return finished

    return asyncio.run(main())


@pytest.fixture(params=["pidfd", "thread"])
def _either_way_of_waiting(request, monkeypatch):
    if request.param == "thread":
        monkeypatch.delattr(os, "pidfd_open", raising=False)


@pytest.mark.usefixtures("_either_way_of_waiting")
def test_a_program_gets_its_input_and_gives_both_streams(tmp_path):
    finished = finish(tmp_path, r"cat; printf 'bad\377' >&2; exit 3", stdin="é" * 200_000)
    assert finished == Finished(3, "é" * 200_000, "bad\ufffd")


def test_a_program_sees_only_the_variables_given(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    assert finish(tmp_path, 'echo "[$ANTHROPIC_API_KEY]"').stdout == "[]\n"


def test_unread_input_holds_nothing_up(tmp_path):
    assert finish(tmp_path, "echo done", stdin="x" * 5_000_000) == Finished(0, "done\n", "")


@pytest.mark.parametrize("argv", [["no-such-program"], ["sh", "-c", "\0"]])
def test_a_program_that_cannot_start_says_why(tmp_path, argv):
    processes = Processes(CpuSlots(), Clock(), tmp_path)
    finished = asyncio.run(processes.run(argv, cwd=tmp_path, env={}, timeout=30))
    assert finished.code == 127
    assert f"{argv[0]} could not start" in finished.stderr


def test_endless_output_is_cut_and_ends_the_program(tmp_path):
    finished = finish(tmp_path, "yes")
    assert (finished.overflowed, finished.timed_out, finished.code) == (True, False, 137)
    assert len(finished.stdout) == OUTPUT_LIMIT


@pytest.mark.usefixtures("_either_way_of_waiting")
def test_a_timeout_kills_the_whole_group(tmp_path):
    async def main():
        processes = Processes(CpuSlots(), Clock(), tmp_path)
        assert (await sh(processes, tmp_path, "sleep 300 & sleep 300", timeout=0.1)).timed_out
        await until(lambda: not living_in(tmp_path))
        await processes.close()

    asyncio.run(main())


def test_cancelling_kills_the_whole_group_and_frees_the_slot(tmp_path):
    async def main():
        processes = Processes(CpuSlots(1), Clock(), tmp_path)
        task = asyncio.create_task(sh(processes, tmp_path, "sleep 300 & touch up; wait"))
        await until((tmp_path / "up").exists)
        task.cancel()
        await until(lambda: not living_in(tmp_path))
        assert (await sh(processes, tmp_path, "echo next")).stdout == "next\n"
        await processes.close()

    asyncio.run(main())


def test_daemons_live_until_their_own_run_closes(tmp_path):
    needs("setsid")
    homes = [tmp_path / "one", tmp_path / "two"]
    script = "sleep 300 & setsid sleep 300 & echo started"

    async def main():
        slots = CpuSlots()
        runs = [Processes(slots, Clock(), home) for home in homes]
        for processes, home in zip(runs, homes, strict=True):
            home.mkdir()
            assert (await sh(processes, home, script)).stdout == "started\n"
            await until(lambda home=home: living_in(home) == ["sleep", "sleep"])
        await runs[0].close()
        assert [len(living_in(home)) for home in homes] == [0, 2]
        await runs[1].close()
        assert living_in(homes[1]) == []

    asyncio.run(main())


def test_a_child_that_a_library_started_is_ended_too(tmp_path):
    async def main():
        processes = Processes(CpuSlots(), Clock(), tmp_path)
        child = await asyncio.create_subprocess_exec("sleep", "300", env={"HOME": str(tmp_path)})
        processes.expect_strays()
        await processes.close()
        return await child.wait()

    assert asyncio.run(main()) == -9


def test_no_more_children_run_at_once_than_there_are_slots(tmp_path):
    async def main():
        processes = Processes(CpuSlots(2), Clock(), tmp_path)
        script = "echo 1 >> log; sleep 0.05; echo -1 >> log"
        await asyncio.gather(*(sh(processes, tmp_path, script) for _ in range(6)))
        await processes.close()

    asyncio.run(main())
    steps = [int(line) for line in (tmp_path / "log").read_text().split()]
    assert len(steps) == 12
    assert max(itertools.accumulate(steps)) <= 2


def test_waiting_for_a_slot_is_charged_to_no_time_limit(tmp_path, monkeypatch):
    async def main():
        slots = CpuSlots(1)
        clock = Clock()
        processes = Processes(slots, clock, tmp_path)

        async def limited():
            async with clock.limit(30):
                return await sh(processes, tmp_path, "echo ran")

        async with slots.take(Clock()):
            waiting = asyncio.create_task(limited())
            await asyncio.sleep(0)
            monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: time.monotonic() + 99)
            await asyncio.sleep(0.01)
        finished = await waiting
        await processes.close()
        return finished

    assert asyncio.run(main()) == Finished(0, "ran\n", "")
