"""Tells skill authors' files from others. Every pytest run imports this, so it stays light."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from .errors import FileError
from .files import MIB, read_text
from .layout import DEFAULT_EVAL_DIR, EVALS_FILE, TRIGGERS_FILES, holds_skills

Kind = Literal["evals", "trigger set", "triggers"]

LIST_KEYS = ("evals", "test_cases", "cases", "eval_queries", "queries", "eval_set")
PROMPT_KEYS = ("prompt", "question", "query")

_NAMED_AS_TRIGGER_SET = re.compile(r"trigger.*eval|eval.*trigger|^eval[-_](queries|set)\b")
_EVALS_ABOVE = 3  # folders, as from evals/NAME/ or evals/GROUP/NAME/


def kind_of(path: Path, *, is_named: bool = False) -> Kind | None:
    """Trigger sets have no fixed name, so they are known by their shape.

    A JSON file that the user has named as a target may be an evals.json under any name.
    """
    if path.name.lower() in TRIGGERS_FILES:
        return "triggers"
    if path.suffix.lower() != ".json":
        return None
    if _is_trigger_set(path):
        return "trigger set"
    return "evals" if is_named or path.name.lower() == EVALS_FILE else None


def entries_of(data: Any) -> Any:
    """The list that a file is, or that it holds under one of the usual keys; else None."""
    if isinstance(data, dict):
        return next((data[key] for key in LIST_KEYS if isinstance(data.get(key), list)), None)
    return data if isinstance(data, list) else None


def evals_above(folder: Path) -> Path | None:
    """The eval folder that is this one or lies just above it, within the same skill or project."""
    for each in (folder, *folder.parents)[:_EVALS_ABOVE]:
        if holds_skills(each) or (each / ".git").exists():
            return None
        if each.name == DEFAULT_EVAL_DIR:
            return each
    return None


def _is_trigger_set(path: Path) -> bool:
    """A broken file counts if it looks like one, so that its mistake is reported."""
    has_the_name = bool(_NAMED_AS_TRIGGER_SET.search(path.stem.lower()))
    try:
        text = read_text(path, 10 * MIB)
    except FileError:
        return has_the_name
    if "should_trigger" not in text:
        return has_the_name and not text.strip()
    try:
        entries = entries_of(json.loads(text)) or []
    except (ValueError, RecursionError):
        return path.name.lower() != EVALS_FILE
    objects = [entry for entry in entries if isinstance(entry, dict)]
    if any("trigger_rate" in entry for entry in objects):  # skill-creator's results
        return False
    prompt_keys = ("query",) if path.name.lower() == EVALS_FILE else PROMPT_KEYS
    return any(
        "should_trigger" in entry and not entry.keys().isdisjoint(prompt_keys) for entry in objects
    )
