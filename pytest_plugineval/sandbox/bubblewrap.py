"""The command line that enforces a view with bubblewrap."""

import os

from .view import TMP, View


def arguments(view: View, *, network: bool) -> list[str]:
    """The root starts empty and gets only what the view shows."""
    # Without --cap-drop, root could unmount what hides a folder.
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    # bubblewrap then waits for all in the sandbox to end, and leaves no zombie in a container.
    words.append("--as-pid-1")
    if network:
        words.append("--share-net")
    words += ["--proc", "/proc", "--dev", "/dev"]
    covers = ["/"]
    if view.private_tmp:
        words += ["--bind", str(view.private_tmp), str(TMP)]
        # Or a write meant for the real folder would seem to succeed.
        for folder in sorted(view.covers_in_tmp()):
            words += ["--tmpfs", str(folder)]
            covers.append(str(folder))
    for path, mode in view.changes():
        if mode != "hide":
            words += ["--bind" if mode == "write" else "--ro-bind-try", str(path), str(path)]
        elif path.is_dir():
            words += ["--tmpfs", str(path)]
            covers.append(str(path))
        elif path.exists():
            words += ["--ro-bind", os.devnull, str(path)]
    for link, target in view.links.items():
        if view.around(link) == "hide":
            words += ["--symlink", target, str(link)]
    # Last, because what shows through a cover needs a mount point made in it. /proc is among
    # them because root needs no capability to write to /proc/sys.
    for cover in (*covers, "/proc"):
        words += ["--remount-ro", cover]
    return [*words, "--chdir", "/", "--"]
