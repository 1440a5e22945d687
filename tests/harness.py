"""A plugin on disk, a scripted API on loopback, and the ways in which users run the product."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import yaml

from pytest_plugineval import run_suite

KEY = "dummy-key-not-a-secret"
SKILL = "---\nname: helper\ndescription: Helps (SKILL-LISTED).\n---\nSKILL-BODY\n"
WORD = {"name": "word", "type": "regex", "pattern": "ZORB"}
JUDGED = {"name": "judged", "type": "llm", "criteria": "RUBRIC"}
PASSING_JUDGE = {"has": ["RUBRIC"], "cycle": ["It fits.\nPASS"]}
# With the plugin the reply has the word; without it, not.
HELPS = [PASSING_JUDGE, {"has": ["SKILL-LISTED"], "turns": ["ZORB"]}, {"turns": ["Nothing."]}]


def call(tool, **given):
    return {"tool": tool, "input": given}


def write_tree(root, files):
    """A file is text, bytes, or data for JSON or YAML. One that starts with #! is executable."""
    for name, content in files.items():
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content) if name.endswith(".yaml") else json.dumps(content)
        data = content.encode() if isinstance(content, str) else content
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def results_of(run):
    """The tool results in a run's saved trace, in order."""
    lines = [json.loads(line) for line in Path(run.trace_path).read_text().split("\n") if line]
    blocks = [b for line in lines if line["type"] == "user" for b in line["message"]["content"]]
    return [block for block in blocks if block["type"] == "tool_result"]


class Project:
    """`root` is a plugin named demo with one skill, in the folder `top`, where commands start."""

    def __init__(self, pytester, monkeypatch, api, scratch):
        self.pytester = pytester
        self.monkeypatch = monkeypatch
        self.api = api
        self.top = pytester.path
        self.root = pytester.path / "demo"
        self.out = scratch / "out"
        self.tmp = scratch / "tmp"
        self.home = scratch / "home"
        self.tmp.mkdir()
        self.home.mkdir()
        self.env = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.tmp),
            "LANG": "C.UTF-8",
            "COLUMNS": "200",
            "ANTHROPIC_BASE_URL": api.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        manifest = {"name": "demo", "version": "0.1.0"}
        self.write({".claude-plugin/plugin.json": manifest, "skills/helper/SKILL.md": SKILL})

    def write(self, files):
        write_tree(self.root, files)

    def case(self, name="main", graders=(WORD,), *, top=None, context=None, **execution):
        """Writes evals/NAME/case.yaml. Its prompt is ASK-NAME. unless one is given."""
        data = {"schema_version": "1.1", "name": name, "graders": list(graders)} | (top or {})
        data["execution"] = {"prompt": f"ASK-{name}."} | execution
        self.write({f"evals/{name}/case.yaml": data | ({"context": context} if context else {})})

    def script(self, *rules):
        """Rules for fake_api.py. Forgets the requests so far."""
        self.api.rules = list(rules)
        self.api.requests.clear()
        self.api.heads.clear()
        self.api.faults.clear()
        self.api.stats.clear()

    def says(self, *turns):
        self.script(PASSING_JUDGE, {"turns": list(turns)})

    @property
    def agent_requests(self):
        return [request for request in self.api.requests if request.get("tools")]

    @property
    def judge_requests(self):
        return [request for request in self.api.requests if not request.get("tools")]

    @property
    def document(self):
        return json.loads((self.out / "aggregate-result.json").read_text())

    def run(self, target=None, **options):
        """Through the Python function, which returns the typed document."""
        options = {"output_dir": self.out} | options
        return run_suite(target or self.root, environ=self.env, **options)

    def one(self, **options):
        """One run of the only case, with the plugin."""
        (case,) = self.run(runs=1, ablation="none", **options).cases
        assert not case.error, case.error
        return case.arms["with"][0]

    def pytest(self, *args, cwd=None):
        """pytest in this process, in a cleared environment."""
        with self.monkeypatch.context() as patch:
            for name in list(os.environ):
                patch.delenv(name)
            for name, value in self.env.items():
                patch.setenv(name, value)
            patch.chdir(cwd or self.top)
            return self.pytester.runpytest_inprocess("-p", "no:hypothesispytest", *map(str, args))

    def evaluate(self, *args):
        return self.pytest("--plugin-eval", self.root, f"--eval-output-dir={self.out}", *args)

    def start(self, program, *args, cwd=None, **popen):
        """`pytest` or `plugineval` as a process of its own."""
        return subprocess.Popen(
            [str(Path(sys.executable).with_name(program)), *map(str, args)],
            cwd=cwd or self.top,
            env=self.env,
            text=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            | popen,
        )

    def command(self, program, *args, cwd=None):
        with self.start(program, *args, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(timeout=180)
            finally:
                process.kill()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)
