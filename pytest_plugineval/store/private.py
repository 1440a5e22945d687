"""Tells what in a plugin's folder holds answers or keys: results, suites, history and `.env`."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from ..files import walk
from ..layout import CASE_FILES
from ..results.document import DOCUMENT_NAME, SUMMARY_NAME

_HEAD_BYTES = 16_384
_TAIL_BYTES = 65_536
# How our document, saved runs, traces, reports and summaries begin.
_OUTPUT_START = re.compile(
    rb'\s*\{\s*"schemaVersion": ?\d+,\s*"(claudeVersion|case|command)"'
    rb'|\{"type":"system","subtype":"init","cwd":"[^"]*/plugineval-'
    rb"|## Plugin eval\b"
    rb'|(?s:.{0,2000})<meta name="generator" content="pytest-plugineval">'
)
_JUNIT_CASE = re.compile(rb'<property name="case" value="[^"]*" ?/>\s*<property name="arm"')
_TERMINAL = re.compile(rb"={3,} plugin eval ={3,}|Result: \S.*" + DOCUMENT_NAME.encode())
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".sh", ".rs", ".go", ".rb", ".pyc")
_BESIDE_DOCUMENT = {DOCUMENT_NAME, SUMMARY_NAME, "report.html", "mock-recordings", "replies"}
_CASE_RESULTS = re.compile(r".*-[0-9a-f]{8}")
_STORED = re.compile(r"[0-9a-f]{32}-\d+\.zip")
_SUITE_FILES = {*CASE_FILES, "evals.json", DOCUMENT_NAME}
_ENV_FILE = re.compile(r"\.env(rc|[._-].*)?")
_ENV_SAMPLE = re.compile(r".*[._-](example|sample|template|dist|defaults)")


def is_private_folder(folder: Path, names: Collection[str]) -> bool:
    """`names` are those of its entries."""
    return _is_history(folder, names) or is_results(folder, names) or _is_suite(folder, names)


def is_private_file(path: Path, beside: Collection[str]) -> bool:
    """`beside` are the names in its folder."""
    if path.name in (".git", "settings.local.json", "evals.json") or is_env_file(path):
        return True
    if path.name == "evals.labels.yaml":
        return True
    if path.name in _BESIDE_DOCUMENT and DOCUMENT_NAME in beside:
        return True
    return is_output(path)


def is_env_file(path: Path) -> bool:
    """Whether a file is one that people keep keys in, and not a sample of one."""
    return bool(_ENV_FILE.fullmatch(path.name)) and not _ENV_SAMPLE.fullmatch(path.name)


def _is_history(folder: Path, names: Collection[str]) -> bool:
    if folder.name in (".git", ".hg", ".svn", ".jj", ".pytest_cache"):
        return True
    if (folder.parent.name, folder.name) == (".claude", "worktrees"):
        return True
    if {"HEAD", "objects", "refs"}.issubset(names):
        return True
    # A worktree is another checkout of this repository. A submodule is a part of it.
    return ".git" in names and b"/worktrees/" in _ends_of(folder / ".git")[0]


def is_results(folder: Path, names: Collection[str]) -> bool:
    """Whether a pass wrote this folder. `names` are those of its entries."""
    if DOCUMENT_NAME in names and ".gitignore" in names:
        return _ends_of(folder / ".gitignore")[0] == b"*\n"  # so a pass made this folder
    if folder.name in _BESIDE_DOCUMENT and os.path.exists(folder.parent / DOCUMENT_NAME):
        return True
    if folder.name == "runs":
        cases = (folder / name for name in names if _CASE_RESULTS.fullmatch(name))
        return any(any(case.glob("*-[0-9]*.jsonl")) for case in cases)
    return "ADOPT.txt" in names or any(map(_STORED.fullmatch, names))


def _is_suite(folder: Path, names: Collection[str]) -> bool:
    if "SKILL.md" in names or ".claude-plugin" in names:  # a skill may well be about evals
        return False
    if folder.name == "evals.labels":  # the attachments of an evals.json's labels
        return True
    if "eval_metadata.json" in names:  # skill-creator's record of a run, with its assertions
        return True
    if "prompt.md" in names and "graders" in names:
        return True
    if "case.yaml" in names:
        return "graders" in names or b"graders" in b"".join(_ends_of(folder / "case.yaml"))
    if not re.search(r"(?i)(^|[^a-z])evals?($|[^a-z])", folder.name):
        return False
    if folder.name == "evals" and any(name.endswith(".json") for name in names):
        return True
    if folder.name != "evals" and any([*folder.glob("*/SKILL.md"), *folder.glob("skills")]):
        return False
    return any(entry.name in _SUITE_FILES for _, entry in walk(folder))


def is_output(path: Path) -> bool:
    """Whether a pass wrote this file, or its terminal's text was saved in it."""
    if path.name.endswith(_CODE):
        return False
    head, tail = _ends_of(path)
    if _OUTPUT_START.match(head):
        return True
    if b"<testsuite" in head[:500]:  # ordinary tests may come before and after the runs
        return bool(_JUNIT_CASE.search(path.read_bytes()))
    return not path.name.endswith(".md") and bool(_TERMINAL.search(tail or head))


def _ends_of(path: Path) -> tuple[bytes, bytes]:
    """A file's start and, if there is more, its end. Both are empty if it cannot be read."""
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
            if len(head) < _HEAD_BYTES:
                return head, b""
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            return head, file.read()
    except OSError:
        return b"", b""
