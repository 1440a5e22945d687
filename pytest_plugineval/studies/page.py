"""A study's page: one file with no script, in the style of the report."""

from pathlib import Path
from typing import Any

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
    own = Path(__file__).with_name("templates")
    sheets = [
        Path(wording.__file__).with_name("templates") / "page.css",
        own / "study.css",
        own / f"{result.command}.css",
    ]
    style = "\n".join(sheet.read_text("utf-8") for sheet in sheets if sheet.is_file())
    template = template_environment(own).get_template(f"{result.command}.html")
    return template.render(
        result=result,
        why_stopped=WHY_STOPPED.get(result.partial_reason or ""),
        words=wording,
        plural=plural,
        style=Markup(style),
        digest=csp_digest,
        **context,
    )
