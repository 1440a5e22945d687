"""Finds what the programs on the user's PATH need in order to run, and no more than that."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from ..files import inside, real

# Version managers look for these under HOME, which in a run is a temporary folder.
_MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "GOENV_ROOT": ".goenv",
    "ASDF_DATA_DIR": ".asdf",
    "VOLTA_HOME": ".volta",
    "MISE_DATA_DIR": ".local/share/mise",
}
_SETTINGS = ("PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN", "JAVA_HOME")
# A folder with one of these is an installation: a venv, conda, a JDK, Go, Homebrew.
_INSTALLATION = ("pyvenv.cfg", "conda-meta", "release", "pkg/tool", "Cellar", "include")
_PROJECT = (".git", ".env", "pyproject.toml", "package.json", "Makefile")
_BESIDE_BIN = ("lib", "lib64", "libexec", "pyvenv.cfg")
_NOT_SOURCE = ("test", "tests", "evals", "conftest")
_DISTRIBUTION = (Path("/usr/bin"), Path("/usr/sbin"))


class Toolchains:
    """`paths` must be readable in the sandbox, and `variables` set."""

    def __init__(self, environ: Mapping[str, str], home: Path, private: list[Path]) -> None:
        self.paths: set[Path] = set()
        self.variables = {name: environ[name] for name in _SETTINGS if name in environ}
        self._home = home
        self._private = [*private, home / ".local/share", home / ".config", home / ".cache"]
        self._seen: set[Path] = set()
        entries = [Path(e) for e in environ.get("PATH", "").split(os.pathsep) if os.path.isabs(e)]
        for entry in entries:
            self._add_folder(entry)
        for variable, default in _MANAGERS.items():
            root = Path(environ.get(variable) or home / default)
            if any(inside(entry, root) for entry in entries):
                self._add_root(variable, root)
        if any(os.path.exists(entry / "rustup") for entry in entries):
            self._add_root("RUSTUP_HOME", Path(environ.get("RUSTUP_HOME") or home / ".rustup"))
        if home / ".local/bin" in entries:  # pip install --user
            self.variables["PYTHONUSERBASE"] = str(home / ".local")

    @cached_property
    def editable_sources(self) -> list[Path]:
        """The modules and packages that `pip install -e` left outside these toolchains."""
        folders = {path if path.name == "lib" else path / "lib" for path in self.paths}
        sites = [site for folder in folders for site in folder.glob("python*/*-packages")]
        return sorted({source for site in sites for source in _editable_sources(site)})

    def _add_root(self, variable: str, root: Path) -> None:
        if os.path.isdir(root) and self._add(root):
            self.variables[variable] = str(root)

    def _add(self, path: Path) -> bool:
        if any(inside(folder, real(path)) for folder in self._private):
            return False
        self.paths.add(path)
        return True

    def _add_folder(self, folder: Path) -> None:
        if folder in self._seen or not os.path.isdir(folder):
            return
        self._seen.add(folder)
        if _has(folder, _PROJECT) or not self._add(folder):
            programs = _programs(folder)
            self.paths.update(programs)
        elif real(folder) in _DISTRIBUTION:  # thousands of programs, none of them the user's
            return
        else:
            programs = _programs(folder)
            self._add_installation(real(folder))
        for program in programs:
            self._follow(program)

    def _add_installation(self, folder: Path) -> None:
        prefix = folder.parent
        if folder.name == ".bin" and prefix.name == "node_modules":
            self._add(prefix)
        if folder.name not in ("bin", "sbin") or prefix == self._home:
            return
        whole = _has(prefix, _INSTALLATION) and not _has(prefix, _PROJECT) and self._add(prefix)
        if not whole:
            for name in _BESIDE_BIN:
                self._add(prefix / name)
        with contextlib.suppress(OSError):  # a venv made with --copies has no link to follow
            text = (prefix / "pyvenv.cfg").read_text("utf-8", "replace")
            base = re.search(r"^home *= *(/.*)", text, re.MULTILINE)
            if base:
                self._add_folder(Path(base[1].strip()))

    def _follow(self, program: Path) -> None:
        """Adds what a link points to, or the interpreter that a script names."""
        if program.is_symlink():
            self.paths.add(program)
            self._add_program(real(program.parent) / program.readlink())
            return
        with contextlib.suppress(OSError), program.open("rb") as file:
            shebang = re.match(rb"#! *(/\S+)", file.read(512))
            if shebang:
                self._add_program(Path(os.fsdecode(shebang[1])))

    def _add_program(self, program: Path) -> None:
        if program in self._seen or not _is_program(program):
            return
        self._seen.add(program)
        self.paths.add(program)
        folder = real(program.parent)
        packages = [p for p in (folder, *folder.parents) if p.name == "node_modules"]
        if packages:
            self._add(packages[-1])
        elif folder.name == "bin":
            self._add_folder(folder)
        self._follow(program)


def _editable_sources(site: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for finder in site.glob("__editable__*finder.py"):
            mapping = re.search(r"(?m)^MAPPING.*", finder.read_text("utf-8", "replace"))
            for name in re.findall(r"'(/[^']+)'", mapping[0] if mapping else ""):
                yield from filter(os.path.exists, (Path(name), Path(f"{name}.py")))
        for listing in site.glob("*.pth"):
            for name in re.findall(r"(?m)^/.*\S", listing.read_text("utf-8", "replace")):
                # The folder may be a whole checkout, so only what can be imported is taken.
                packages = [marker.parent for marker in Path(name).glob("*/__init__.py")]
                modules = [*packages, *Path(name).glob("*.py")]
                yield from (module for module in modules if module.stem not in _NOT_SOURCE)


def _has(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _is_program(path: Path) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def _programs(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if _is_program(path)]
    except OSError:
        return []
