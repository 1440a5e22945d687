"""Starts either runner on a plugin, with the same options, against a loopback API."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class Timed:
    code: int
    output: str
    seconds: float
    cpu_seconds: float
    megabytes: float


def clean_env(scratch, url):
    """Nothing of the caller's but PATH: no real key or endpoint can reach a runner."""
    for name in ("home", "tmp"):
        (scratch / name).mkdir(exist_ok=True)
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(scratch / "home"),
        "TMPDIR": str(scratch / "tmp"),
        "LANG": "C.UTF-8",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "not-a-real-key",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def timed(command, scratch, url="http://127.0.0.1:9"):
    started = time.monotonic()
    with subprocess.Popen(
        list(map(str, command)),
        cwd=scratch,
        env=clean_env(scratch, url),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        output = process.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.monotonic() - started
    cpu = usage.ru_utime + usage.ru_stime
    return Timed(process.returncode, output, seconds, cpu, usage.ru_maxrss / 1024)


def evaluate(plugin, options, url, claude=None):
    """Runs this project or, given its program, `claude plugin eval`. Also returns the document."""
    out = plugin.parent / "out"
    if claude:
        words = [claude, "plugin", "eval", plugin, "--trust-plugin", "--no-publish"]
    else:
        words = [BIN / "pytest", "--plugin-eval", plugin]
    for name, value in ({"output-dir": out} | options).items():
        flag = f"--{name}" if claude else f"--eval-{name}"
        words.append(flag if value is True else f"{flag}={value}")
    result = timed(words, plugin.parent, url)
    if result.code:
        sys.exit(f"{result.output[-3000:]}\n{words[0]} exited with {result.code}")
    return result, json.loads((out / "aggregate-result.json").read_text())
