"""The options of settings.py, spelled as users of `claude plugin eval` type them."""

import argparse
import os
import shutil
import sys
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING, Any

from ..settings import flag, options, parse_settings
from ..text import expand_braces

if TYPE_CHECKING:
    from ..studies.study import Study

STUDY_CEILING_USD = 5

_VARIADIC = ("allow_tools", "disallow_tools", "tag")
# A study chooses its own arms and numbers of runs, and passes no verdict on the suite.
_NOT_FOR_STUDIES = (
    "shard",
    "changed",
    "runs",
    "ablation",
    "against",
    "threshold",
    "min_delta",
    "no_regression",
    "confirm",
    "record",
    "replay",
    "reuse",
    "start_ahead",
    "max_cost_usd",
)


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
    if found["case"]:
        found["case"] = expand_braces(found["case"])
    return {name: value for name, value in found.items() if value is not None}


def add_study_options(parser: argparse.ArgumentParser, leave_out: Iterable[str] = ()) -> None:
    """Adds TARGET and the flags that mutate, improve and calibrate share."""
    add_target(parser)
    add_options(parser, leave_out=[*_NOT_FOR_STUDIES, *leave_out])
    ceiling = parser.add_mutually_exclusive_group()
    ceiling.add_argument(
        "--max-cost-usd",
        flag("max_cost_usd"),
        dest="max_cost_usd",
        metavar="USD",
        help=f"Start nothing more once this much is spent (default: {STUDY_CEILING_USD}).",
    )
    ceiling.add_argument(
        "--no-ceiling", action="store_true", help="Set none, as for a model of unknown price."
    )
    parser.add_argument("--fresh", action="store_true", help="Take nothing from the store.")


def open_study(command: str, args: argparse.Namespace, **options: Any) -> "Study":
    """The study that these flags ask for. `options` are further settings."""
    from ..studies.study import Study

    defaults = {
        "ablation": "none",
        "reuse": not args.fresh,
        "max_cost_usd": None if args.no_ceiling else STUDY_CEILING_USD,
    }
    return Study(command, args.target, parse_settings(defaults | given_options(args) | options))


def screen() -> dict[str, Any]:
    """How the terminal reports should be drawn."""
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return {"width": shutil.get_terminal_size().columns, "color": color}
