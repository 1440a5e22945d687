"""Names a case in the same way whichever folder a pass is aimed at, in any checkout."""

import os
from functools import lru_cache
from pathlib import Path

from ..errors import FileError
from ..files import read_json
from ..layout import is_plugin, manifest_path
from ..parsing.partfile import read_part
from ..subject.components import text
from .case import Case, Location


class Identities:
    """Gives the cases of one suite their identities."""

    def __init__(self) -> None:
        self._owner = lru_cache(None)(_owner)

    def of(self, case: Case) -> str:
        """Such as `tidy/evals/renames::renames`."""
        return f"{self._place(case.location)}::{case.name}"

    def _place(self, location: Location) -> str:
        root, name = self._owner(location.evals)
        return f"{name}/{os.path.relpath(location.folder, root)}"


def _owner(evals: Path) -> tuple[Path, str]:
    """The nearest plugin or skill, and the name that it gives itself."""
    root = next(filter(is_plugin, evals.parents), None)
    if not root:
        return evals.parent, ""
    manifest = manifest_path(root)
    try:
        if manifest:
            return root, str(read_json(manifest)["name"])
        return root, text(read_part(root / "SKILL.md").front, "name")
    except (FileError, KeyError, TypeError):
        return root, ""
