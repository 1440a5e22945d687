"""Lives in a sandbox and starts programs there, as their parent. `launcher.py` is the other end.

Its input is a socket. Each message is a letter and a job's number: `k` kills the job, and `r` runs
it, and carries four open files: the job's description and its three standard streams.
It writes `ready`, then `ended NUMBER CODE` or `refused NUMBER ERRNO` for each job.

It starts once for each run, so it imports nothing that is slow to load.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import select

MESSAGE_BYTES = 9
_INT_BYTES = 4


def _become(description: int, *streams: int) -> None:
    """In the forked process. It never returns."""
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        with open(description, "rb") as file:
            argv, cwd, env = marshal.load(file)
        _signal.set_wakeup_fd(-1)
        for name in ("SIGPIPE", "SIGXFSZ", "SIGCHLD"):
            _signal.signal(getattr(_signal, name), _signal.SIG_DFL)
        os.chdir(cwd)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(2, os.fsencode(f"{error.filename or argv[0]}: {error.strerror}"))
    except ValueError as error:
        os.write(2, f"it could not start: {error}".encode())
    finally:
        os._exit(127)


def _run(number: int, files: list[int], jobs: dict[int, int]) -> None:
    try:
        for file in files:
            os.set_inheritable(file, False)
        pid = os.fork()
        if not pid:
            _become(*files)
        jobs[pid] = number
    except OSError as error:
        print("refused", number, error.errno, flush=True)
    finally:
        for file in files:
            os.close(file)


def _kill(pid: int) -> None:
    for send in (os.kill, os.killpg):  # it may not have made its group yet
        try:
            send(pid, _signal.SIGKILL)
        except OSError:
            continue


def _reap(jobs: dict[int, int]) -> None:
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in jobs:
            code = os.waitstatus_to_exitcode(status)
            print("ended", jobs.pop(pid), code if code >= 0 else 128 - code, flush=True)


def _serve() -> None:
    orders = _socket.socket(fileno=0)
    jobs: dict[int, int] = {}  # by process id, each job's number
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    print("\nready", flush=True)
    while True:
        ready, _, _ = select.select([orders.fileno(), woken], [], [])
        if woken in ready:
            os.read(woken, 4096)
            _reap(jobs)
            continue
        message, attached, _, _ = orders.recvmsg(MESSAGE_BYTES, _socket.CMSG_LEN(4 * _INT_BYTES))
        if message.startswith(b"r"):
            _run(int(message[1:]), list(memoryview(attached[0][2]).cast("i")), jobs)
            continue
        # The input also ends when pytest is killed outright.
        for pid, number in jobs.items():
            if not message or number == int(message[1:]):
                _kill(pid)
        if not message:
            os._exit(0)


if __name__ == "__main__":
    _serve()
