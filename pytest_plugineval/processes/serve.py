"""The worker's side of the pool: one JSON line in, one out."""

import json
import os
import resource
import signal
import tempfile
from collections.abc import Callable
from typing import IO, Any

MEMORY_LIMIT = 4 * 1024**3


def take_pipes() -> tuple[IO[str], IO[str]]:
    """Moves the pool's pipes aside, so that nothing that prints or reads can touch them."""
    pipes = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(nowhere, 1)
    return pipes


def serve(
    work: Callable[[dict[str, Any]], dict[str, Any]], jobs: IO[str], answers: IO[str]
) -> None:
    """Answers jobs until the pool closes the pipe. The process must lead its own group."""
    assert os.getpgrp() == os.getpid()
    os.nice(5)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY and os.uname().sysname == "Linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, hard))
    _end_with_the_pool()
    for line in jobs:
        job = json.loads(line)
        # For work that lets no signal handler run. The pool's own limit comes first.
        signal.setitimer(signal.ITIMER_PROF, job.get("seconds", 0) + 10)
        answer = work(job) if job else {}
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(answer), file=answers, flush=True)


def in_a_fork(work: Callable[[], dict[str, Any]]) -> dict[str, Any] | None:
    """Does work in a copy of this process, so that it leaves nothing to the next job.

    Returns None if the copy ends without an answer. Raises OSError if there is no room for one.
    """
    with tempfile.TemporaryFile("w+") as answer:
        pid = os.fork()
        if not pid:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                own_pid = os.getpid()
                text = json.dumps(work())
                if os.getpid() == own_pid:  # the work may have forked too
                    answer.write(text)
                    answer.flush()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        _end_leftovers()
        answer.seek(0)
        text = answer.read()
    return json.loads(text) if text else None


def _end_leftovers() -> None:
    """A server that a job left would answer the next job."""
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    signal.signal(signal.SIGTERM, handler)


def _end_with_the_pool() -> None:
    """In the middle of a job, nothing else would notice that pytest was killed outright."""
    pool = os.getppid()

    def look(*_: object) -> None:
        if os.getppid() != pool:
            os.killpg(0, signal.SIGKILL)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
