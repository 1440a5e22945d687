"""What a case is called in every result, whichever folder the pass was aimed at."""

import posixpath
from typing import NamedTuple

from .document import CaseResult, Document


class CaseIdentity(NamedTuple):
    """A case, by what stays the same in any checkout."""

    plugin: str
    """The names of the plugins that it tests; empty if they are not known."""
    folder: str
    """Relative to its plugin, if it lies in one."""
    name: str


def identity_of(document: Document, case: CaseResult) -> CaseIdentity:
    """Also for documents that do not say which plugin a case tests."""
    suite = document.suite
    folder = posixpath.normpath(posixpath.join(suite.root, case.dir))
    around = [each for each in suite.plugins if f"{folder}/".startswith(f"{each.path}/")]
    home = max(around, key=lambda plugin: len(plugin.path), default=None)
    names = case.plugins or []
    if not names and home:
        names = [home.name]
    elif not names and len(suite.plugins) == 1:
        names = [suite.plugins[0].name]
    relative = folder[len(home.path) + 1 :] if home else case.dir
    return CaseIdentity(" + ".join(names), relative, case.name)
