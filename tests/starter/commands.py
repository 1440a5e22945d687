"""`plugineval` in this process, and the commands of the manual's page."""

import contextlib
import io
import os
import re
from pathlib import Path

from pytest_plugineval.cli.main import main

PAGE = Path(__file__).parents[2] / "docs/first-suite.md"


def plugineval(project, *args):
    """The exit code and the output, from the plugin's folder and a cleared environment."""
    output = io.StringIO()
    with project.monkeypatch.context() as patch:
        for name in list(os.environ):
            patch.delenv(name)
        for name, value in project.env.items():
            patch.setenv(name, value)
        patch.chdir(project.root)
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            return main(args), output.getvalue()


def documented(flag):
    return re.search(rf"(?m)^\$ plugineval (.*{flag}.*)", PAGE.read_text())[1]
