"""Which two arms are compared."""

from typing import NamedTuple


class Contrast(NamedTuple):
    """Two arms by name. A delta is the candidate's score less the baseline's."""

    candidate: str
    baseline: str


# The document's first contrast, under the names that `claude plugin eval` gives its arms. With
# --eval-against, the baseline has the earlier version of the plugin.
WITH_WITHOUT = Contrast("with", "without")
