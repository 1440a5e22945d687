"""Every private or undocumented name of pytest and pytest-xdist that this package uses.

Every pytest run imports this, so it imports nothing more at the top. CI tests it on the lowest and
the newest versions of both.

PYTEST_DONT_REWRITE: this is imported before the package is exempted.
"""

import contextlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

import pytest


def exempt_from_assert_rewriting(manager: pytest.PytestPluginManager, package: str) -> None:
    """Undoes the marking that every package with a pytest entry point gets."""
    getattr(manager.rewrite_hook, "_must_rewrite", set()).discard(package)


def load_conftests(config: pytest.Config, folder: Path) -> None:
    """Loads the conftest.py files that apply in a folder."""
    config.pluginmanager._loadconftestmodules(
        folder,
        config.getoption("importmode"),
        config.rootpath,
        consider_namespace_packages=config.getini("consider_namespace_packages"),
    )


def fits_keyword_option(config: pytest.Config, items: Iterable[pytest.Item]) -> bool:
    """Whether `-k` selects any of these items."""
    from _pytest.mark import KeywordMatcher
    from _pytest.mark.expression import Expression

    expression = Expression.compile(config.option.keyword.strip())
    return any(expression.evaluate(KeywordMatcher.from_item(item)) for item in items)


def find_ini_file(folder: Path) -> Path | None:
    """The configuration file that a bare `pytest` in this folder would read."""
    from _pytest.config.findpaths import locate_config

    return locate_config(folder, [folder])[1]


def read_ini_value(file: Path, key: str) -> Any:
    """A value as the file has it, with no conversion."""
    from _pytest.config.findpaths import load_config_dict_from_file

    found = (load_config_dict_from_file(file) or {}).get(key)
    return getattr(found, "value", found)  # pytest 9 wraps it


def last_failed(config: pytest.Config) -> dict[Any, bool]:
    """What `--lf` will rerun, to be changed in place. Its keys read as node ids."""
    return getattr(config.pluginmanager.get_plugin("lfplugin"), "lastfailed", {})


def last_failed_key(node: pytest.Item | pytest.TestReport) -> Any:
    """The key of an item or its report in `last_failed`."""
    return getattr(node, "id", node.nodeid)  # `id` is from pytest 9.2


def skip_at_item(reason: str) -> NoReturn:
    """Skips, and has the summary name the item's file and not ours."""
    raise pytest.skip.Exception(reason, _use_item_location=True)


def write_uncounted(config: pytest.Config, text: str) -> None:
    """Writes past the terminal writer, which would count these characters into its line."""
    file = config.get_terminal_writer()._file
    file.write(text)
    file.flush()


def capture_suspended(config: pytest.Config) -> AbstractContextManager[None]:
    """Inside, what is written reaches the terminal."""
    capture: Any = config.pluginmanager.get_plugin("capturemanager")
    return capture.global_and_fixture_disabled() if capture else contextlib.nullcontext()


def worker_input(config: pytest.Config) -> dict[str, Any] | None:
    """What an xdist worker was sent by its controller. None in any other process."""
    return getattr(config, "workerinput", None)


def is_xdist_controller(config: pytest.Config) -> bool:
    """Whether this process hands its items to workers."""
    return config.pluginmanager.hasplugin("dsession")


def xdist_failure_count(config: pytest.Config) -> int:
    """The failures that the controller has counted towards `--maxfail`."""
    session: Any = config.pluginmanager.get_plugin("dsession")
    return int(session.countfailures)


def xdist_scheduler(config: pytest.Config, log: Any, scope_of: Callable[[str], str | None]) -> Any:
    """A scheduler that keeps the items of one scope on one worker. With None, xdist chooses."""
    from xdist.scheduler import LoadFileScheduling, LoadGroupScheduling, LoadScopeScheduling

    kinds = {"loadscope": LoadScopeScheduling, "loadfile": LoadFileScheduling}
    usual: Any = kinds.get(config.getoption("dist"), LoadGroupScheduling)

    class ByScope(usual):  # type: ignore[misc]
        def _split_scope(self, nodeid: str) -> str:
            return scope_of(nodeid) or str(super()._split_scope(nodeid))

    return ByScope(config, log)
