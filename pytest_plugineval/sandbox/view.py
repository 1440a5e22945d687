"""Works out which files a sandboxed command sees, whichever backend enforces it."""

import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..files import inside, real
from .projects import other_projects, projects_around

Mode = Literal["write", "read", "hide"]

# On Linux everything else is hidden, which covers sockets, other users and other projects.
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /snap /nix/store /gnu/store"
_SOURCES = "/usr/src /usr/local/src"
_MACOS_PRIVATE = "/Users /Volumes /private/tmp /private/var/folders /private/var/root"
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private"
# These matter when a plugin's folder is, or holds, the user's home.
_HOME_SECRETS = (
    ".ssh .gnupg .aws .azure .kube .docker .config .claude .claude.json .netrc .npmrc .pypirc"
    " .git-credentials .cargo/credentials .cargo/credentials.toml"
)
_SECRET_VARIABLES = {
    *("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG", "CLAUDE_CONFIG_DIR", "KUBECONFIG"),
    *("ANTHROPIC_CONFIG_DIR", "AZURE_CONFIG_DIR", "AZURE_CLIENT_CERTIFICATE_PATH", "NETRC"),
    *("DOCKER_CONFIG", "GH_CONFIG_DIR", "GNUPGHOME", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"),
}
_MOST_LINKS = 40
TMP = Path("/tmp")


@dataclass(frozen=True)
class Policy:
    """The rule on the deepest folder wins; on one and the same folder, `hidden` does."""

    writable: Sequence[Path]
    readable: Sequence[Path]
    hidden: Sequence[Path]
    domains: Sequence[str] = ()
    private_tmp: Path | None = None
    """A folder to stand at /tmp, where the backend can do that."""


@dataclass
class View:
    """Rules on resolved paths, and the symbolic links by which those paths were named."""

    rules: dict[Path, Mode] = field(default_factory=dict)
    links: dict[Path, str] = field(default_factory=dict)
    private_tmp: Path | None = None

    def add(self, paths: Iterable[Path | str], mode: Mode) -> None:
        for path in paths:
            if os.path.exists(path):
                resolved = real(path)
                self.rules[resolved] = mode
                if mode != "hide" and resolved != Path(path):
                    self._note_links(Path(path))

    def around(self, path: Path) -> Mode:
        """The mode that a path would have without a rule of its own."""
        return next((self.rules[p] for p in path.parents if p in self.rules), "hide")

    def mode_of(self, path: Path) -> Mode:
        """What may be done with a resolved path."""
        return self.rules.get(path) or self.around(path)

    def shows_all_of(self, path: Path) -> bool:
        path = real(path)
        within = (mode for p, mode in self.rules.items() if inside(p, path))
        return "hide" not in (self.mode_of(path), *within)

    def covers_in_tmp(self) -> set[Path]:
        """The folders directly in /tmp that lead to something shown. The rest of it is private."""
        shown = [*self.links, *(path for path, mode in self.rules.items() if mode != "hide")]
        folders = {folder for path in shown for folder in path.parents if folder.parent == TMP}
        return {folder for folder in folders if self.mode_of(folder) == "hide"}

    def changes(self) -> list[tuple[Path, Mode]]:
        """The rules that make a difference, outermost first."""
        return sorted((p, mode) for p, mode in self.rules.items() if mode != self.around(p))

    def under(self, policy: Policy) -> "View":
        view = View(dict(self.rules), dict(self.links), policy.private_tmp)
        view.add(policy.readable, "read")
        # A command can put a link in the place of anything inside a writable folder.
        outermost = [p for p in policy.writable if not set(p.parents) & set(policy.writable)]
        view.add(outermost, "write")
        view.add(policy.hidden, "hide")
        for path in policy.hidden:
            if not os.path.exists(path):
                view._hide_in_advance(real(path))
        return view

    def _hide_in_advance(self, path: Path) -> None:
        """Nothing can be mounted on a missing path, so its folder shows only what it holds now."""
        if self.around(path) == "read":
            folder = next(p for p in path.parents if p.is_dir())
            self.rules[folder] = "hide"
            for entry in folder.iterdir():
                if entry.is_symlink():
                    self.links[entry] = os.readlink(entry)
                else:
                    self.rules.setdefault(entry, "read")

    def _note_links(self, path: Path) -> None:
        pending = [path]
        for _ in range(_MOST_LINKS):
            if not pending:
                return
            path = pending.pop()
            for step in filter(os.path.islink, (path, *path.parents)):
                link = real(step.parent) / step.name
                if link not in self.links:
                    self.links[link] = os.readlink(link)
                    pending.append(link.parent / self.links[link])


def private_folders(home: Path) -> list[Path]:
    """The user's home, and the folders where other runs and programs keep their files."""
    return [real(p) for p in (home, home / ".local", tempfile.gettempdir(), "/tmp", "/var/tmp")]


def machine_view(
    environ: Mapping[str, str], home: Path, toolchains: Iterable[Path], private: Iterable[Path]
) -> View:
    """What every run sees, before its own policy. The projects around `private` are hidden."""
    toolchains = list(toolchains)
    resolved = set(map(real, toolchains))
    view = View()
    if sys.platform == "darwin":
        view.add(["/"], "read")
        view.add(_MACOS_PRIVATE.split(), "hide")
    else:
        view.add(_SYSTEM.split(), "read")
    view.add(["/etc/resolv.conf"], "read")  # often a link into /run
    view.add(private_folders(home), "hide")
    view.add(_SOURCES.split(), "hide")
    view.add(toolchains, "read")
    # No rule inside a hidden project, where it would hide a part of a plugin that shows through.
    for project in sorted({*projects_around(private, resolved), *other_projects(resolved)}):
        if view.mode_of(real(project)) == "read":
            view.add([project], "hide")
    view.add(_SYSTEM_SECRETS.split(), "hide")
    view.add((home / name for name in _HOME_SECRETS.split()), "hide")
    for name, value in environ.items():
        if _names_a_secret(name):
            view.add(filter(None, value.split(os.pathsep)), "hide")
    # Toolchains bring hundreds of rules that change nothing, and each run would weigh them again.
    # A secret's rule stays, since a run may be shown the folder around it.
    view.rules = {p: m for p, m in view.rules.items() if m == "hide" or view.around(p) == "hide"}
    view.links = {p: to for p, to in view.links.items() if view.around(p) == "hide"}
    return view


def _names_a_secret(variable: str) -> bool:
    cloud = variable.startswith(("AWS_", "AZURE_", "ANTHROPIC_", "CLOUDSDK_"))
    return variable in _SECRET_VARIABLES or (cloud and "_FILE" in variable)
