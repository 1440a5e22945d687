"""Spares a process that ends with its pass the garbage collections on its way out."""

import gc
import sys
from pathlib import Path

import pytest

from .items import EvalItem


def hasten_exit(session: pytest.Session) -> None:
    """Call it last. Walking the SDK's classes again and again would take a second.

    It does nothing where the process goes on, or has run tests whose garbage pytest should see.
    """
    is_only_cases = all(isinstance(item, EvalItem) for item in session.items)
    if is_only_cases and _is_the_program(session.config):
        gc.freeze()


def _is_the_program(config: pytest.Config) -> bool:
    program = Path(sys.argv[0])
    if program.name == "plugineval":
        return True
    is_pytest = "pytest" in (program.name, program.parent.name)  # or `python -m pytest`
    return is_pytest and list(config.invocation_params.args) == sys.argv[1:]
