"""Writes a finished document and its reports."""

import importlib
import json
from collections.abc import Mapping
from pathlib import Path

from ..errors import UsageError
from ..files import write_text
from ..results.document import DOCUMENT_NAME, SUMMARY_NAME, Document


def document_text(document: Document) -> str:
    """The document as it is written to disk."""
    return json.dumps(document.model_dump(), indent=1, ensure_ascii=False) + "\n"


def preload() -> None:
    """The reports' imports take half a second, which is free while runs wait for the model."""
    for module in ("..reports.html", "..reports.terminal", "..reports.markdown"):
        importlib.import_module(module, __package__)


def publish(
    document: Document,
    folder: Path,
    environ: Mapping[str, str],
    *,
    report: Path | None = None,
    copy: Path | None = None,
) -> None:
    """Writes the document and then its reports, which can be made from it again."""
    from . import html, markdown

    try:
        text = document_text(document)
        for path in filter(None, (folder / DOCUMENT_NAME, copy)):
            write_text(path, text)
        report = report or folder / "report.html"
        write_text(report, html.render(document, folder, saved_in=report.parent))
        summary = markdown.summary(document)
        write_text(folder / SUMMARY_NAME, summary)
        add_to_step_summary(summary, environ)
    except OSError as error:
        where = Path(error.filename).parent if error.filename else folder
        raise UsageError(
            f"cannot write the results to {where}: {error.strerror}; mend that, and run again "
            "with --eval-reuse to keep the runs that were stored"
        ) from None


def add_to_step_summary(text: str, environ: Mapping[str, str]) -> None:
    """Shows Markdown on the job's page, when running in GitHub Actions."""
    path = environ.get("GITHUB_STEP_SUMMARY")
    if path:
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(text + "\n")
