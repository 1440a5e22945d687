"""The checks of an evals.json that need no judge."""

import posixpath
from typing import Literal

from ..processes.javascript import regex_error
from ..processes.threads import in_thread
from ..text import one_line
from .base import Verdict
from .built_in import BuiltInGrader, GraderServices
from .evidence import Evidence, NoEvidence
from .file_exists import glob_regex
from .made_files import made_files, made_texts


class OutputMatches(BuiltInGrader):
    """Passes when a regex is found in the answer or in a file made; if so asked, in none."""

    type: Literal["output_matches"] = "output_matches"
    pattern: str
    flags: str = "m"
    is_wanted: bool = True

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        places = [("the answer", run.last_message), *(await in_thread(made_texts, run)).items()]
        texts = [text for _, text in places]
        found = await services.javascript.search(self.pattern, self.flags, texts)
        hits = [
            f"{matches.first!r} in {name}"
            for (name, _), matches in zip(places, found, strict=True)
            if matches.total
        ]
        what = f"/{one_line(self.pattern)}/ in the answer or a file made"
        wanted = what if self.is_wanted else f"no {what}"
        saw = hits[0] if hits else "none"
        return Verdict(bool(hits) == self.is_wanted, f"wanted {wanted}; saw {saw}")


class FileMade(BuiltInGrader):
    """Passes when the run made a file that fits `path`, or that lies in that folder.

    People use `pattern` both for the name of a file in the folder and for what a file holds.
    """

    type: Literal["file_made"] = "file_made"
    path: str = ""
    pattern: str | None = None

    async def grade_with(self, run: Evidence, services: GraderServices) -> Verdict:
        made = made_files(run)
        path = posixpath.normpath(self.path or ".")
        named = _fitting(path, made)
        within = _fitting(posixpath.join(path, "**", self.pattern or "*"), made)
        if self.pattern:
            named = await self._holding(self.pattern, named, run, services)
        found = named or within
        wanted = " with ".join(filter(None, [self.path, self.pattern]))
        saw = one_line(", ".join((found or made)[:20])) or "no file made"
        return Verdict(bool(found), f"wanted a file {wanted}; saw {saw}")

    @staticmethod
    async def _holding(
        pattern: str, names: list[str], run: Evidence, services: GraderServices
    ) -> list[str]:
        """Those of the files whose name fits as a glob, or whose text fits as a regex."""
        found = _fitting(f"**/{pattern}", names)
        if found or regex_error(pattern, "m"):
            return found
        for name in names:
            try:
                text = run.file(name).decode("utf-8-sig", "replace")
            except NoEvidence:
                continue
            (matches,) = await services.javascript.search(pattern, "m", [text])
            if matches.total:
                found.append(name)
        return found


def _fitting(glob: str, names: list[str]) -> list[str]:
    return list(filter(glob_regex(glob).fullmatch, names))
