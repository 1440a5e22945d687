"""Real commands in each backend, on a made-up home and loopback servers of the tests' own."""

import asyncio
import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from pytest_plugineval.clock import Clock
from pytest_plugineval.errors import SetupError
from pytest_plugineval.processes.run_processes import CpuSlots, Processes
from pytest_plugineval.sandbox.sandbox import Sandbox
from pytest_plugineval.sandbox.shell import Shell
from pytest_plugineval.sandbox.view import Policy
from tests.needs import missing, needs
from tests.processes.test_children import living_in, until

PROGRAMS = {"none": [], "bubblewrap": ["bwrap"], "srt": ["srt", "node", "bwrap", "socat", "rg"]}
FILES = {
    "user/notes": "SECRET",
    "user/.ssh/id": "SECRET",
    "user/.local/share/keyring": "SECRET",
    "user/.cargo/credentials.toml": "SECRET",
    "user/.cargo/bin/rustup": '#!/bin/sh\ncat "$RUSTUP_HOME/name"',
    "user/.rustup/name": "rust",
    "user/.pyenv/shims/snake": '#!/bin/sh\nexec "$PYENV_ROOT/versions/3/bin/snake"',
    "user/.pyenv/versions/3/bin/snake": "#!/bin/sh\necho pyenv",
    "user/.nvm/v20/lib/node_modules/pack/bin/cli": '#!/bin/sh\ncat "${0%/*}/../lib/name"',
    "user/.nvm/v20/lib/name": "nvm",
    "user/.local/share/pipx/tool/pyvenv.cfg": "pipx",
    "user/.local/share/pipx/tool/bin/tool": '#!/bin/sh\nt=$(readlink "$0"); cat ${t%/*}/../*.cfg',
    "user/.local/share/uv/3.12.1/bin/interpreter": "#!/bin/sh\necho venv",
    "user/.local/share/uv/3.12.1/include/Python.h": "",
    "user/project/.venv/pyvenv.cfg": "",
    "user/project/.env": "SECRET",
    "user/plugin/script": "plugin",
    "user/plugin/cloud.json": "SECRET",
    "user/plugin/evals/case/answer": "SECRET",
    "user/plugin/evals/case/data/table": "add_dir",
    "other-run/file": "SECRET",
}
LINKS = {
    "user/.nvm/v20/bin/pack": "../lib/node_modules/pack/bin/cli",
    "user/.local/bin/tool": "{root}/user/.local/share/pipx/tool/bin/tool",
    "user/.local/bin/not-a-program": "../../notes",
    "user/.local/share/uv/3.12": "3.12.1",
    "user/project/.venv/bin/interpreter": "{root}/user/.local/share/uv/3.12/bin/interpreter",
    "user/plugin/to-answer": "evals/case/answer",
    "user/plugin/to-notes": "../notes",
    "user/alias": "plugin",
}
ON_PATH = [".cargo/bin", ".pyenv/shims", ".nvm/v20/bin", ".local/bin", "project/.venv/bin", ""]


class Run:
    """One run's shell, driven from synchronous tests."""

    def __init__(self, root, runner, sandbox, domains):
        self.root = root
        self.wait = runner.run
        self.home = Path(tempfile.mkdtemp(dir=root))
        self.work = self.home / "work"
        self.tmp = Path(tempfile.mkdtemp(dir=root))
        self.work.mkdir()
        plugin = root / "user/plugin"
        self.plugin = plugin
        readable = [plugin, root / "user/alias", plugin / "evals/case/data"]
        hidden = [plugin / "evals", plugin / "docs/results"]
        policy = Policy([self.home, self.work, self.tmp], readable, hidden, domains)
        env = {"HOME": str(self.home), "TMPDIR": str(self.tmp), "EVAL_A": "a b"}
        self.processes = Processes(CpuSlots(1), Clock(), self.home)
        self.shell = Shell(sandbox, policy, self.processes, env | {"PATH": user(root)["PATH"]})

    def __call__(self, command, timeout=60, **options):
        return self.wait(self.shell.run(command, cwd=self.work, timeout=timeout, **options))

    def close(self):
        self.wait(self.shell.close())
        self.wait(self.processes.close())


class AlwaysSrt(Sandbox):
    """As on macOS."""

    backend = "srt"


def user(root):
    home = root / "user"
    return {
        "HOME": str(home),
        "PATH": os.pathsep.join([*(str(home / name) for name in ON_PATH), os.environ["PATH"]]),
        "GOOGLE_APPLICATION_CREDENTIALS": str(home / "plugin/cloud.json"),
        "ANTHROPIC_API_KEY": "SECRET",
    }


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("box").resolve()
    for name in (*FILES, *LINKS, "user/plugin/docs/x"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
    for name, text in FILES.items():
        (root / name).write_text(f"{text}\n")
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
    for name, target in LINKS.items():
        (root / name).symlink_to(target.format(root=root))
    return root


@contextlib.contextmanager
def started(root, backend, mode="strict"):
    needs("bash", *PROGRAMS[backend])
    domains = ["localhost"] if backend == "srt" else []
    kind = AlwaysSrt if (backend, mode) == ("srt", "network") else Sandbox
    sandbox = kind("off" if backend == "none" else mode, user(root), domains)
    assert sandbox.backend == backend
    with asyncio.Runner() as runner:
        try:
            runner.run(sandbox.check())
        except SetupError as error:
            missing(str(error))
        with contextlib.closing(Run(root, runner, sandbox, domains)) as run:
            yield run


@pytest.fixture(scope="module", params=list(PROGRAMS))
def shell(request, root):
    with started(root, request.param) as run:
        yield run


@pytest.fixture(scope="module", params=["bubblewrap", "srt"])
def strict(request, root):
    with started(root, request.param) as run:
        yield run


@pytest.fixture(
    scope="module",
    params=[(b, mode) for b in ("bubblewrap", "srt") for mode in ("strict", "network")],
    ids="-".join,
)
def confined(request, root):
    with started(root, *request.param) as run:
        yield run


@pytest.fixture(scope="module")
def port():
    needs("curl")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"from the host")

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_command_gives_its_output_code_and_folder(shell):
    job = shell("mkdir -p 'a b' && cd 'a b'; echo out; echo err >&2; cat; exit 3")
    assert (job.take_output(), job.code, job.cwd) == ("out\nerr\n", 3, shell.work / "a b")
    assert shell("trap 'echo bye' EXIT; cd ..").cwd == shell.home
    assert shell("echo 'open").code == 2


def test_variables_come_from_the_run_and_the_prelude_and_do_not_last(shell):
    show = 'echo "$EVAL_A/$B/$C/$ANTHROPIC_API_KEY/$HOME/$TMPDIR"; export C=c'
    assert shell(show, prelude="export B=b").take_output() == f"a b/b///{shell.home}/{shell.tmp}\n"
    assert shell(show).take_output() == f"a b////{shell.home}/{shell.tmp}\n"


def test_a_long_command_arrives_whole(shell):
    assert shell(f"wc -c <<'EOF'\n{'é' * 200_000}\nEOF").take_output().strip() == "400001"


def test_at_its_timeout_a_command_goes_on_and_frees_its_slot(shell):
    job = shell("echo early; until [ -e go ]; do sleep 0.01; done; echo late", timeout=0.05)
    assert job.code is None
    shell("touch go")
    shell.wait(job.wait())
    assert (job.code, job.take_output()) == (0, "early\nlate\n")


def test_a_job_can_be_killed_with_its_children(shell):
    job = shell("sleep 300 & sleep 300", timeout=0)
    shell.wait(job.kill())
    assert job.code == 137
    shell.wait(until(lambda: "sleep" not in living_in(shell.home)))


def test_endless_output_ends_the_command(shell):
    job = shell("yes")
    assert (job.overflowed, job.code) == (True, 137)


def test_a_command_that_signals_its_own_group_ends_alone(shell):
    assert shell("kill 0").code == 143
    assert shell("echo still here").take_output() == "still here\n"


def test_the_sandbox_starts_again_after_a_command_kills_its_supervisor(strict):
    assert strict("kill -9 $(cut -d' ' -f4 /proc/$PPID/stat); sleep 300").code == 137
    assert strict("echo back").take_output() == "back\n"


@pytest.mark.parametrize("backend", PROGRAMS)
def test_nothing_outlives_the_run(root, backend):
    needs("setsid")
    descriptors = set(os.listdir("/dev/fd"))
    with started(root, backend) as run:
        run("sleep 300 & setsid sleep 300 &")
        job = run("sleep 300", timeout=0)
        run.wait(until(lambda: living_in(run.home).count("sleep") == 3))
        control = run.shell._supervisors[0]._control
    assert job.code == 137
    assert living_in(run.home) == living_in(control / "srt") == []
    assert not control.exists()
    assert set(os.listdir("/dev/fd")) == descriptors


def test_the_run_writes_to_its_own_folders(confined):
    assert confined('echo a > file && echo b > ~/file && echo c > "$TMPDIR/file"').code == 0
    folders = (confined.work, confined.home, confined.tmp)
    assert [(folder / "file").read_text() for folder in folders] == ["a\n", "b\n", "c\n"]


@pytest.mark.parametrize(
    "name",
    [
        *("new", "user/notes", "user/plugin/script", "user/plugin/evals/case/data/table"),
        *("user/.local/bin/new", "user/plugin/evals/new", "other-run/file"),
    ],
)
def test_nothing_else_can_be_written(confined, name):
    path = confined.root / name
    before = path.exists() and path.read_text()
    confined(f"echo x >> {path}; ln -sf {path} out; echo x >> out; rm out; ln {path} out")
    confined(f"echo x >> out; rm -f out {path}")
    assert (path.exists() and path.read_text()) == before


def test_the_plugin_and_an_add_dir_inside_the_eval_folder_are_readable(confined):
    job = confined(f"cd {confined.plugin} && cat script evals/case/data/table")
    assert job.take_output() == "plugin\nadd_dir\n"


@pytest.mark.parametrize(
    "name",
    [name for name, text in FILES.items() if text == "SECRET"]
    + ["user/plugin/to-answer", "user/plugin/to-notes", "user/alias/evals/case/answer"]
    + ["user/.local/bin/not-a-program", "user/plugin/evals/case/data/../answer"],
)
def test_secrets_are_unreadable_directly_and_through_links(confined, name):
    path = confined.root / name
    assert path.read_text() == "SECRET\n"
    job = confined(f"cat {path}; ln -sf {path} in; cat in; echo tried")
    assert "tried" in (output := job.take_output())
    assert "SECRET" not in output


def test_a_hidden_folder_that_appears_later_is_hidden(confined):
    confined("true")
    results = confined.plugin / "docs/results"
    results.mkdir()
    (results / "answer").write_text("SECRET")
    job = confined(f"cat {results}/answer")
    shutil.rmtree(results)
    assert job.code == 1


def test_a_cover_cannot_be_unmounted(confined):
    needs("umount")
    evals = confined.plugin / "evals"
    assert confined(f"umount -l {evals}; cat {evals}/case/answer").code == 1


def test_other_processes_and_their_variables_are_out_of_sight(confined):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "SECRET"}):
        output = confined("cat /proc/*/environ").take_output()
    assert "EVAL_A" in output
    assert "SECRET" not in output


def test_a_socket_on_the_host_cannot_be_reached(confined):
    needs("socat")
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/s")
        server.listen()
        assert confined(f"socat -u /dev/null UNIX-CONNECT:{folder}/s").code == 1


def test_toolchains_in_the_users_home_work(confined):
    job = confined("rustup && snake && pack && tool && interpreter")
    assert job.take_output().split() == ["rust", "pyenv", "nvm", "pipx", "venv"]


@pytest.mark.parametrize("backend", ["bubblewrap", "srt"])
def test_a_real_virtual_environment_works(root, backend, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    with started(root, backend) as run:
        job = run(f"{Path(sys.executable).name} -c 'import psutil, ssl; print(1)'")
    assert job.take_output() == "1\n"


def test_git_commit_works(confined):
    needs("git")
    identity = "git config user.name Test && git config user.email test@example.com"
    env = {"PATH": os.environ["PATH"]}
    subprocess.run(f"git init -q && {identity}", shell=True, cwd=confined.home, env=env, check=True)
    job = confined("touch made && git add made && git commit -qm First && git log --format=%s")
    assert job.take_output() == "First\n"


def test_strict_mode_does_not_reach_the_host(strict, port):
    assert strict(f"curl -s --noproxy '*' http://127.0.0.1:{port}/").code == 7


def test_a_test_server_serves_later_commands(strict):
    needs("socat")
    strict("socat TCP-LISTEN:8123,bind=127.0.0.1,fork SYSTEM:'echo served' &")
    assert (
        strict("socat -u TCP:127.0.0.1:8123,retry=500,interval=0.02 -").take_output() == "served\n"
    )


def test_only_granted_domains_are_reached(root, port):
    fetch = "curl -s --noproxy '' -w ' %{{http_code}}' http://{}:{}/"
    with started(root, "srt") as run:
        assert run(fetch.format("localhost", port)).take_output() == "from the host 200"
        assert run(fetch.format("127.0.0.1", port)).take_output().endswith(" 403")


@pytest.mark.parametrize("backend", ["bubblewrap", "srt"])
def test_network_mode_has_the_hosts_network_and_resolver(root, port, backend):
    with started(root, backend, "network") as run:
        assert run(f"curl -s http://localhost:{port}/").take_output() == "from the host"
        assert run("cat /etc/resolv.conf").take_output() == Path("/etc/resolv.conf").read_text()


def test_off_confines_nothing(root):
    with started(root, "none") as run:
        assert run(f"cat {root}/user/notes").take_output() == "SECRET\n"


@pytest.fixture
def only_bash(tmp_path):
    needs("bash")
    if sys.platform != "linux":
        pytest.skip("bubblewrap is for Linux")
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    return {"PATH": str(tmp_path), "HOME": str(tmp_path / "user")}


@pytest.mark.parametrize(("domains", "cure"), [([], "install bubblewrap"), (["a.test"], "bwrap")])
def test_a_missing_backend_names_the_cure_and_runs_nothing(only_bash, tmp_path, domains, cure):
    sandbox = Sandbox("strict", only_bash, domains)
    policy = Policy([tmp_path], [], [])
    shell = Shell(sandbox, policy, Processes(CpuSlots(), Clock(), tmp_path), {})
    with pytest.raises(SetupError, match=f"{cure}.*--eval-sandbox off"):
        asyncio.run(shell.run(": > ran", cwd=tmp_path, timeout=60))
    assert not (tmp_path / "ran").exists()


def test_a_broken_backend_is_probed_once(only_bash, tmp_path):
    script = f"#!/bin/sh\necho x >> {tmp_path}/probes; echo 'uid map: Permission denied'; exit 1"
    (tmp_path / "bwrap").write_text(script)
    (tmp_path / "bwrap").chmod(0o755)
    sandbox = Sandbox("strict", only_bash)

    async def main():
        return await asyncio.gather(*(sandbox.check() for _ in range(5)), return_exceptions=True)

    for error in asyncio.run(main()):
        assert isinstance(error, SetupError)
        assert "uid map: Permission denied" in str(error)
        assert "apparmor_restrict_unprivileged_userns" in str(error)
    assert (tmp_path / "probes").read_text() == "x\n"
