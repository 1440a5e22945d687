"""What a pytest command line asks of this plugin. Nothing is collected, or spent, unless asked."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from ..files import inside
from ..layout import (
    CASE_FILES,
    DEFAULT_EVAL_DIR,
    TRIGGERS_FILES,
    enclosing_case,
    eval_folder,
    holds_skills,
    is_case,
    is_plugin,
    owning_plugin,
    plugins_below,
)
from ..skill_files import kind_of

KEYWORD_DEPTH = 3
SKILL_DISTANCE = 4  # folders, as from testing/NAME/evals/ to a repository's top


class Selection(NamedTuple):
    """The cases and the ordinary tests that a command line names."""

    targets: list[str]
    node_ids: dict[Path, set[str]]
    """By a case's folder or by a file of many cases, the only items or cases to collect there."""
    test_args: list[str]
    """What is left for pytest's own collection."""
    names: frozenset[str] = frozenset()
    """With -k alone, the only cases to collect."""
    yields_to_tests: bool = False
    """With -k alone outside the plugin, a test that fits wins."""


def select(config: pytest.Config) -> Selection | None:
    """None when no case is asked for."""
    named = list(config.option.file_or_dir or ())
    selection = _from_arguments(config, named)
    if selection.targets:
        return selection
    if len(selection.test_args) < len(named):  # the rest were fixtures or results
        config.args[:] = selection.test_args
        return None
    if not named and _is_private(config.invocation_params.dir, config):
        config.args[:] = []
    selection = selection._replace(test_args=list(config.args))
    configured = [] if named else config.getini("plugin_eval")
    if configured:
        return selection._replace(targets=[str(path) for path in configured])
    return _by_keyword(config, selection, named)


def _from_arguments(config: pytest.Config, named: list[str]) -> Selection:
    """Sorts paths and node ids into targets and ordinary tests."""
    selection = Selection(list(config.option.plugin_eval or ()), {}, [])
    whole_folders = set()
    for argument in named:
        file, _, node_id = argument.partition("::")
        path = Path(os.path.abspath(config.invocation_params.dir / file))
        evals = _eval_folder(path, config) if path.exists() else None
        if _is_skill_file(path, config):
            selection.targets.append(str(path))
            if node_id:
                selection.node_ids.setdefault(path, set()).add(node_id)
            else:
                whole_folders.add(path)
            continue
        if not evals:
            selection.test_args.append(argument)
            continue
        case = enclosing_case(path, evals)
        if (case or path.is_dir()) and _names_cases(path, case, evals):
            selection.targets.append(str(case or path))
            if case and node_id:
                selection.node_ids.setdefault(case, set()).add(node_id)
            else:
                whole_folders.add(case or path)
        if not case and not _is_output(path, evals):
            selection.test_args.append(argument)
    for case in list(selection.node_ids):
        if any(inside(case, folder) for folder in whole_folders):
            del selection.node_ids[case]
    return selection


def _by_keyword(config: pytest.Config, selection: Selection, named: list[str]) -> Selection | None:
    """With `-k` alone, the plugins nearby that may hold a case of that name."""
    names = named_in(config.option.keyword or "")
    if not names:
        return None
    here = config.invocation_params.dir
    starts = [Path(os.path.abspath(here / arg)) for arg in named] or [here]
    plugins = [plugin for start in starts for plugin in plugins_below(start, KEYWORD_DEPTH)]
    if not named:
        plugins += filter(is_plugin, here.parents)
    chosen = _chosen_dir(config)
    plugins = [p for p in plugins if eval_folder(p, chosen).is_dir() and not _is_private(p, config)]
    if not plugins:
        return None
    outside = not any(inside(here, plugin) for plugin in plugins)
    return selection._replace(targets=list(map(str, plugins)), names=names, yields_to_tests=outside)


def named_in(expression: str) -> frozenset[str]:
    """The words of a -k expression that no `not` applies to, less any `[with-1]`."""
    names = set()
    negated = [False]
    pending = False
    for token in re.findall(r"[()]|[^\s()]+", expression):
        if token == "not":
            pending = True
            continue
        if token == "(":
            negated.append(negated[-1] or pending)
        elif token == ")":
            negated = negated[:-1] or [False]
        elif token not in ("and", "or") and not (negated[-1] or pending):
            names.add(re.sub(r"\[with.*", "", token))
        pending = False
    return frozenset(names)


def is_fixture(folder: Path, config: pytest.Config) -> bool:
    """Whether this is a case, mocks or results, where no Python file is a test."""
    return (folder.name in ("results", "mocks") or is_case(folder)) and _is_private(folder, config)


def safe_anchors(config: pytest.Config, args: list[str]) -> list[str]:
    """Where pytest may look for its first conftest.py files: never among a case's fixtures."""
    here = config.invocation_params.dir
    safe = []
    for arg in args or ["."]:
        path = Path(os.path.abspath(here / arg.partition("::")[0]))
        evals = _eval_folder(path, config)
        if evals and (path.is_dir() or _is_private(path, config)):
            # A file, because of a folder pytest also tries every test*/ inside it.
            outer = evals.parent if is_case(evals) else evals
            files = (
                each for up in (outer, *outer.parents) for each in up.iterdir() if each.is_file()
            )
            safe.append(str(next(files, Path(os.devnull))))
        else:
            safe.append(arg)
    return args if safe == ["."] else safe


def _chosen_dir(config: pytest.Config) -> str | None:
    options = config.option if hasattr(config.option, "eval_dir") else config.known_args_namespace
    chosen: str | None = getattr(options, "eval_dir", None) or config.getini("eval_dir")
    return chosen


def _eval_folder(path: Path, config: pytest.Config) -> Path | None:
    owner = owning_plugin(path, _chosen_dir(config))
    if owner:
        return owner[1]
    # Any project may have a folder named evals, so one with no plugin needs a further sign.
    evals = next((each for each in (path, *path.parents) if each.name == DEFAULT_EVAL_DIR), None)
    signs = ("eval_plugin", "plugin_eval")
    options = config.known_args_namespace
    if evals and any(getattr(options, sign, None) or config.getini(sign) for sign in signs):
        return evals
    has_triggers = evals and any((evals / name).is_file() for name in TRIGGERS_FILES)
    return evals if evals and has_triggers and holds_skills(evals.parent) else None


def _is_private(path: Path, config: pytest.Config) -> bool:
    """Whether a path lies in a case, in mocks or in results."""
    evals = _eval_folder(path, config)
    return bool(evals and (_is_output(path, evals) or enclosing_case(path, evals)))


def _is_skill_file(path: Path, config: pytest.Config) -> bool:
    """Other tools have files of these names too, so one counts only near a skill."""
    if not (path.is_file() and kind_of(path)) or _is_private(path, config):
        return False
    is_near_skill = any(map(holds_skills, path.parents[:SKILL_DISTANCE]))
    return is_near_skill or bool(_eval_folder(path, config))


def _is_output(path: Path, evals: Path) -> bool:
    return not {"results", "mocks"}.isdisjoint(path.relative_to(evals).parts)


def _names_cases(path: Path, case: Path | None, evals: Path) -> bool:
    """A fixture's path does not: whoever names a test file expects no model to be paid."""
    if _is_output(path, evals):
        return False
    return case in (None, path) or (path.parent == case and path.name in CASE_FILES)
