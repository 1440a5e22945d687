"""The table of triggers for each plugin and model of a pass."""

from ..results.document import Document
from ..results.sections import sections
from .triggers import TriggerView, trigger_view


def trigger_views(document: Document, most_missed: int) -> list[tuple[str, TriggerView]]:
    """Each with its section's title, which is empty in a plain pass."""
    if not any(case.is_probe for case in document.cases):
        return []
    views = [(each.title, trigger_view(each.document, most_missed)) for each in sections(document)]
    return [(title, view) for title, view in views if view]
