"""Run a suite. Takes the flags of `claude plugin eval`.

Exit codes: 0 every case passed; 1 a case failed or did not load, a run was lost, a gate
failed, or an option is wrong; 2 stopped by the cost ceiling or a refused account; 130 and 143
stopped by SIGINT and SIGTERM.

  plugineval run . --allow-tools Write Edit "Bash(npm test *)" --threshold 0.8
"""

import argparse
import contextlib
import logging
import os
import signal
import sys
from typing import Any

from ..errors import UsageError
from ..settings import flag
from .flags import add_options, add_target, given_options

_STDOUT = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_options(parser, leave_out=["json"])
    parser.add_argument(
        "--json",
        nargs="?",
        const=_STDOUT,
        metavar="PATH",
        help="Print the result document, or write it to this .json file.",
    )
    parser.add_argument("--junitxml", "--junit-xml", metavar="PATH", help="Write JUnit XML here.")
    parser.add_argument("--verbose", action="store_true", help="Name each run as it is reported.")
    parser.add_argument("--debug", action="store_true", help="Log each step to standard error.")
    for name in ("--trust-plugin", "--no-publish", "--publish-report"):
        parser.add_argument(name, action="store_true", help="Accepted, and changes nothing.")


def pytest_arguments(args: argparse.Namespace) -> list[str]:
    """The pytest command line that does what these flags ask."""
    # No ini file and no conftest.py: the target is what is tested, not what configures the test.
    words = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-p", "no:cacheprovider"]
    words += [f"--plugin-eval={args.target}", "--no-header", "-rN", "-v" if args.verbose else "-q"]
    if args.junitxml:
        words.append(f"--junitxml={args.junitxml}")
    if args.debug:
        words.append("--capture=no")
    for name, value in given_options(args).items():
        if name == "json" and value == _STDOUT:
            continue
        for each in value if isinstance(value, list) else [value]:
            words.append(flag(name) if each is True else f"{flag(name)}={each}")
    return words


def _log_to_stderr() -> None:
    """This package's log alone: the HTTP libraries' would show the requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(relativeCreated)6d ms %(name)s: %(message)s"))
    logger = logging.getLogger(__name__.partition(".")[0])
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)


class _Watcher:
    """A pytest plugin that keeps hold of our session, to read its result afterwards."""

    session: Any = None

    def pytest_sessionfinish(self, session: Any) -> None:
        self.session = session.config.pluginmanager.get_plugin("plugineval-session")


def execute(args: argparse.Namespace) -> int:
    import pytest

    if args.json not in (None, _STDOUT) and not args.json.endswith(".json"):
        raise UsageError(f"--json {args.json} must end in .json; put the target before --json")
    os.environ.pop("PYTEST_ADDOPTS", None)
    if args.debug:
        _log_to_stderr()
    watcher = _Watcher()
    prints_json = args.json == _STDOUT
    with contextlib.redirect_stdout(sys.stderr if prints_json else sys.stdout):
        code = pytest.main(pytest_arguments(args), plugins=[watcher])
    session = watcher.session
    document = session and session.summary and session.summary.document
    if document and prints_json:
        from ..reports.publish import document_text

        sys.stdout.buffer.write(document_text(document).encode("utf-8", "replace"))
    if code != pytest.ExitCode.INTERRUPTED:
        return int(code != pytest.ExitCode.OK)
    if session and session.signal:
        return 128 + int(session.signal)
    if not document:
        return 128 + signal.SIGINT
    return 2 if document.outcome == "partial" else 1
