"""The pytest entry point. Every pytest run loads this, so the rest loads only when asked for."""

import contextlib
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .pytest_layer import FIXTURE, compat, uses_fixture

if TYPE_CHECKING:
    from .pytest_layer.agent import EvalAgent
    from .pytest_layer.functions import FunctionTests
    from .pytest_layer.selection import Selection
    from .pytest_layer.session import EvalSession

_SESSION = "plugineval-session"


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

    if config.option.help:
        return
    selection = select(config)
    # xdist's controller collects nothing, so it cannot wait to see whether a test wants a run.
    is_spread = compat.worker_input(config) or config.getoption("dist", "no") != "no"
    if selection or (is_spread and _named_plugins(config)):
        _add_session(config, selection)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if not uses_fixture(metafunc):
        return
    with contextlib.suppress(pytest.UsageError):  # the next hook raises it without a traceback
        functions = _function_tests(metafunc.definition.session)
        if functions:
            functions.parametrize(metafunc)


def pytest_itemcollected(item: pytest.Item) -> None:
    if uses_fixture(item):  # a unittest method is never generated
        _function_tests(item.session)


@pytest.fixture
def eval_agent(request: pytest.FixtureRequest) -> Iterator["EvalAgent"]:
    """Runs the agent with the plugin under test: `run = eval_agent(prompt, **case_settings)`.

    The test is skipped unless a plugin is named with --plugin-eval or `plugin_eval`.
    """
    if not _named_plugins(request.config):
        compat.skip_at_item(
            f"{FIXTURE} pays for a model, so it needs a plugin to be named: "
            "pass --plugin-eval PATH, or set plugin_eval in the ini file"
        )
    session = request.config.pluginmanager.get_plugin(_SESSION)
    functions: FunctionTests | None = getattr(session, "functions", None)
    if not functions:
        pytest.fail(f"{FIXTURE} was asked for too late; make it an argument", pytrace=False)
    with functions.agent_for(request) as agent:
        yield agent


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    from .pytest_layer.selection import is_fixture

    return (os.path.isdir(collection_path) and is_fixture(collection_path, config)) or None


def _named_plugins(config: pytest.Config) -> list[str]:
    return list(map(str, config.option.plugin_eval or config.getini("plugin_eval")))


def _add_session(config: pytest.Config, selection: "Selection | None") -> "EvalSession":
    from .pytest_layer.session import EvalSession

    session = EvalSession(config, selection, _named_plugins(config))
    config.pluginmanager.register(session, _SESSION)
    return session


def _function_tests(pytest_session: pytest.Session) -> "FunctionTests | None":
    """Opens the session if need be, so that a project's other tests never wait for it to load."""
    config = pytest_session.config
    session: Any = config.pluginmanager.get_plugin(_SESSION)
    if not session and _named_plugins(config):
        session = _add_session(config, None)
        try:
            session.open(pytest_session)
        except pytest.UsageError:
            config.pluginmanager.unregister(session)
            raise
    return session.functions if session else None
