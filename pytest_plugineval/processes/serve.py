"""The worker's side of the pool: one JSON line in, one out."""

import json
import os
import resource
import signal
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
    """Answers jobs until the pool closes the pipe."""
    os.nice(5)
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY and os.uname().sysname == "Linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, hard))
    for line in jobs:
        job = json.loads(line)
        signal.alarm(int(job.get("seconds", 0)) + 10)  # in case the pool is no longer there
        answer = work(job) if job else {}
        signal.alarm(0)
        print(json.dumps(answer), file=answers, flush=True)
