"""Run a Claude Code plugin's eval suite from pytest.

PYTEST_DONT_REWRITE: `plugineval run` imports this package before it starts pytest.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import UsageError
    from .evaluation.library import run_suite
    from .graders.base import Grader, Verdict
    from .graders.evidence import Evidence
    from .graders.run import Run
    from .results.document import Document
    from .runner.runner import Progress

__version__ = "0.1.0"
__all__ = [
    "Document",
    "Evidence",
    "Grader",
    "Progress",
    "Run",
    "UsageError",
    "Verdict",
    "run_suite",
]

_HOMES = {
    "Document": "results.document",
    "Evidence": "graders.evidence",
    "Grader": "graders.base",
    "Progress": "runner.runner",
    "Run": "graders.run",
    "UsageError": "errors",
    "Verdict": "graders.base",
    "run_suite": "evaluation.library",
}


def __getattr__(name: str) -> Any:
    # Every pytest run on the machine imports this package, so the names load on first use.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
