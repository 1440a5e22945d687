"""A study's page: one file with no script, in the style of the report."""

from importlib.resources import files
from typing import Any

from jinja2 import PackageLoader
from markupsafe import Markup

from ..reports import wording
from ..reports.html import csp_digest, template_environment
from ..text import plural
from .result import StudyResult

WHY_STOPPED = {
    "cost_ceiling": "The cost ceiling was reached.",
    "auth_failed": "The API refused the account.",
    "interrupted": "It was interrupted.",
}


def render(result: StudyResult, **context: Any) -> str:
    """Fills in `templates/COMMAND.html`, which extends `study.html` and may have a COMMAND.css."""
    own = files(__package__) / "templates"
    sheets = [
        files(wording.__package__) / "templates" / "page.css",
        own / "study.css",
        own / f"{result.command}.css",
    ]
    style = "\n".join(sheet.read_text("utf-8") for sheet in sheets if sheet.is_file())
    environment = template_environment()
    environment.loader = PackageLoader(__package__)
    return environment.get_template(f"{result.command}.html").render(
        result=result,
        why_stopped=WHY_STOPPED.get(result.partial_reason or ""),
        words=wording,
        plural=plural,
        style=Markup(style),
        digest=csp_digest,
        **context,
    )
