"""Settings from pytest's command line and configuration file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from ..evaluation.shards import set_aside_earlier_result
from ..settings import Option, Settings, options, parse_settings, path
from . import compat


def read_settings(config: pytest.Config) -> Settings:
    """The command line beats the file. An option that widens access is never read from a file."""
    given = {}
    project_file = _project_file(config)
    for name, option in options():
        key = f"eval_{name}"
        value = config.getoption(key)
        if value is None and not option.widens:
            value = _from_pytest(config, key, option)
        if value is None and not option.widens and project_file != config.inipath:
            value = _from_file(project_file, key, option)
        given[name] = value
    if given["scaffold"] and not config.getoption("eval_no_scaffold"):
        given["no_scaffold"] = None
    only_looks = config.option.collectonly or config.option.setuponly
    if given["shard"] and not (only_looks or compat.worker_input(config)):
        set_aside_earlier_result(given["output_dir"])  # before anything can fail
    return replace(parse_settings(given), debugs_graders=config.getoption("usepdb", False))


def _project_file(config: pytest.Config) -> Path | None:
    """pytest takes the PATH of `--plugin-eval PATH` for a test path, and looks for its file from
    there. The project's own, which may hold a cost ceiling, must still count."""
    if config.option.plugin_eval and not config.option.inifilename:
        return compat.find_ini_file(config.invocation_params.dir)
    return None


def _from_pytest(config: pytest.Config, key: str, option: Option) -> Any:
    try:
        return _anchored(config.getini(key), option, config.inipath)
    except (TypeError, pytest.UsageError):  # a TOML number, where pytest expects text
        return _from_file(config.inipath, key, option)


def _from_file(file: Path | None, key: str, option: Option) -> Any:
    value = compat.read_ini_value(file, key) if file else None
    if isinstance(value, str) and option.many:
        value = [line.strip() for line in value.splitlines() if line.strip()]
    return _anchored(value, option, file)


def _anchored(value: Any, option: Option, file: Path | None) -> Any:
    """A path in a file is relative to that file."""
    if value in (None, "", []):
        return None
    if option.parse is not path or not file:
        return value
    if option.many:
        return [file.parent / path(each) for each in value]
    return file.parent / path(value)
