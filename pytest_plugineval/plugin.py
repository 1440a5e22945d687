"""The pytest entry point. Every pytest run loads this, so the rest loads only when asked for."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .pytest_layer import compat


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would recompile every module of this package to rewrite asserts that no test runs,
    # which takes seconds wherever it cannot cache the result. So the imports come after this.
    compat.exempt_from_assert_rewriting(pluginmanager, __package__ or "")
    from . import hookspecs

    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    from .settings import flag, options

    group = parser.getgroup("plugineval", "evaluating Claude Code plugins")
    group.addoption(
        "--plugin-eval",
        action="append",
        metavar="TARGET",
        help="Run the eval suite of a plugin's folder, a case's file, or an installed plugin.",
    )
    parser.addini("plugin_eval", "Plugins whose suites every plain `pytest` runs.", type="paths")
    for name, option in options():
        if option.metavar is None:
            group.addoption(flag(name), action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.many else "store"
            group.addoption(flag(name), action=action, metavar=option.metavar, help=option.help)
        if not option.widens:
            kind: Any = "linelist" if option.many else "string"
            if not option.metavar:
                kind = "bool"
            parser.addini(f"eval_{name}", option.help, type=kind, default=None)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    from .pytest_layer.selection import safe_anchors

    known = early_config.known_args_namespace
    given = known.file_or_dir
    known.file_or_dir = safe_anchors(early_config, given)
    try:
        return (yield)
    finally:
        known.file_or_dir = given


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    from .pytest_layer.selection import select

    selection = None if config.option.help else select(config)
    if selection:
        from .pytest_layer.session import EvalSession

        config.pluginmanager.register(EvalSession(config, selection), "plugineval-session")


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    from .pytest_layer.selection import is_fixture

    return (os.path.isdir(collection_path) and is_fixture(collection_path, config)) or None
