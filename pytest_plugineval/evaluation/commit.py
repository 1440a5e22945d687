"""The git commit that a pass ran on."""

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..files import inside, real
from ..results.document import Commit
from ..text import one_line, scrub

_SECONDS = 10
# A checkout's own configuration must not start a program, and looking must take no lock.
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "log.showSignature=false")


def commit_of(
    root: Path, environ: Mapping[str, str], outputs: Iterable[Path] = ()
) -> Commit | None:
    """None outside a repository, or without git. `outputs` do not make the checkout dirty."""
    # GIT_DIR and its kin, as a git hook sets them, would point at the hook's repository.
    env = {name: value for name, value in environ.items() if name in ("PATH", "HOME")}
    try:
        head = _git(root, env, "log", "-1", "--no-color", "--format=%H%n%s").split("\n")
        own = [path for path in map(real, outputs) if inside(path, root) and path != root]
        ignored = [f":(exclude,literal){path.relative_to(root)}" for path in own]
        status = _git(root, env, "status", "--porcelain=v2", "--branch", "--", ".", *ignored)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = status.splitlines()
    heads = (each.split()[2] for each in lines if each.startswith("# branch.head "))
    branch = next(heads, "(detached)")
    if branch == "(detached)":  # as on a pull request
        branch = environ.get("GITHUB_HEAD_REF") or environ.get("CI_COMMIT_REF_NAME") or ""
    return Commit(
        sha=head[0],
        branch=scrub(branch) or None,
        subject=one_line(head[1]) or None,
        dirty=any(not each.startswith("#") for each in lines) or None,
    )


def _git(root: Path, env: Mapping[str, str], *args: str) -> str:
    done = subprocess.run(
        [*_GIT, *args],
        cwd=root,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        timeout=_SECONDS,
    )
    return done.stdout.decode("utf-8", "replace")
