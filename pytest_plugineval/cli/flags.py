"""The options of settings.py, spelled as users of `claude plugin eval` type them."""

import argparse
import os
import shutil
import sys
from collections.abc import Container
from typing import Any

from ..settings import flag, options

_VARIADIC = ("allow_tools", "disallow_tools", "tag")


def add_target(parser: argparse.ArgumentParser) -> None:
    """Adds the TARGET argument."""
    parser.add_argument(
        "target",
        nargs="?",
        default=".",
        metavar="TARGET",
        help="a plugin's folder, a case's file, or an installed plugin's name or name@marketplace "
        "(default: this folder); put it before any flag that takes several values",
    )


def add_options(parser: argparse.ArgumentParser, leave_out: Container[str] = ()) -> None:
    """Adds a flag for each setting."""
    for name, option in options():
        if name in leave_out:
            continue
        how: dict[str, Any] = {"dest": name, "default": None, "action": "store_true"}
        if option.metavar:
            how |= {"metavar": option.metavar, "action": "append" if option.many else "store"}
        if name in _VARIADIC:
            how |= {"action": "extend", "nargs": "+"}
        own = flag(name) if name == "dir" else flag(name, "--")
        spellings = ["-j", own] if name == "concurrency" else [own]
        parser.add_argument(*spellings, help=option.help, **how)
        if own != flag(name):  # messages name pytest's spelling, so that must work here too
            parser.add_argument(flag(name), help=argparse.SUPPRESS, **how)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were typed, by name."""
    found = {name: getattr(args, name, None) for name, _ in options()}
    return {name: value for name, value in found.items() if value is not None}


def screen() -> dict[str, Any]:
    """How the terminal reports should be drawn."""
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"width": shutil.get_terminal_size().columns, "color": color}
