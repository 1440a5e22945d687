"""The results as people read them, in the terminal and on the page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ...reports.wording import listing, score
from ...text import one_line, plural
from .parts import Removable
from .result import MutateResult, PartResult
from .sections import lines_of

MEANINGS = {
    "noticed": "A case fell without it, confirmed on fresh runs.",
    "unnoticed": "No case fell without it: it is untested, or dead weight.",
    "unloaded": "No case loaded it.",
    "undecided": "The runs could not tell.",
}
_REASONS = {
    "stopped": "the command stopped first",
    "lost runs": "too many runs were lost",
    "unclear": "a fall looks likely, and fresh runs did not confirm it",
    "failing cases": "the cases that load it fail too often with the whole plugin",
    "not removable": "it cannot be taken out of a copy of the plugin",
}
_NAME_WIDTH = 44


class Stretch(NamedTuple):
    """Some lines of a file. Frontmatter and bare titles belong to no part."""

    first_line: int
    lines: list[str]
    part: PartResult | None


@dataclass
class Listing:
    """A skill's file, whole."""

    title: str
    lines: list[str]
    parts: list[PartResult] = field(default_factory=list)

    @property
    def stretches(self) -> Iterator[Stretch]:
        shown = 0
        for part in self.parts:
            assert part.lines
            first, last = part.lines
            if shown < first - 1:
                yield Stretch(shown + 1, self.lines[shown : first - 1], None)
            yield Stretch(first, self.lines[first - 1 : last], part)
            shown = last
        if shown < len(self.lines):
            yield Stretch(shown + 1, self.lines[shown:], None)


def listings(parts: Sequence[Removable], result: MutateResult) -> list[Listing]:
    """One for each file that has sections."""
    found: dict[object, Listing] = {}
    for part, entry in zip(parts, result.parts, strict=True):
        if part.section:
            lines = [line.rstrip("\r\n") for line in lines_of(part.source)]
            new = Listing(title_of(entry, result), lines)
            found.setdefault((part.plugin, part.path), new).parts.append(entry)
    return list(found.values())


def title_of(part: PartResult, result: MutateResult) -> str:
    """Its file, with its plugin's name if there are several."""
    is_alone = all(each.plugin == part.plugin for each in result.parts)
    return part.file if is_alone else f"{part.plugin}: {part.file}"


def detail(part: PartResult) -> str:
    """What stands after a part's result."""
    if part.reason:
        return _REASONS[part.reason]
    if part.result == "noticed":
        return listing(
            [
                f"{case.name} {score(case.score_with)} → {score(case.score_without)}"
                for case in part.cases
            ]
        )
    if part.result == "unloaded":
        return "no case loads it"
    loaders = f"loaded by {plural(len(part.loaded_by), 'case')}"
    if part.tokens is None:
        return loaders
    return f"about {plural(part.tokens, 'token')} a run; {loaders}"


def counts(parts: Sequence[PartResult]) -> dict[str, int]:
    """By result, in their usual order."""
    found = Counter[str](part.result for part in parts)
    return {result: found[result] for result in MEANINGS}


def unnoticed_tokens(result: MutateResult) -> int:
    """What the parts that no case missed add to a run that loads them all."""
    return sum(part.tokens or 0 for part in result.parts if part.result == "unnoticed")


def terminal_lines(result: MutateResult) -> Iterator[str]:
    """Each part under its file, and then the totals."""
    by_file: dict[str, list[PartResult]] = {}
    for part in result.parts:
        by_file.setdefault(title_of(part, result), []).append(part)
    width = min(max(len(part.name) for part in result.parts), _NAME_WIDTH)
    yield ""
    for title, parts in by_file.items():
        yield one_line(title)
        for part in parts:
            name = one_line(part.name, _NAME_WIDTH)
            yield f"  {part.result:<9}  {name:<{width}}  {one_line(detail(part), 400)}"
    yield ""
    totals = ", ".join(f"{count} {name}" for name, count in counts(result.parts).items() if count)
    yield f"{plural(len(result.parts), 'part')}: {totals}."
    tokens = unnoticed_tokens(result)
    if tokens:
        yield f"The unnoticed ones hold about {plural(tokens, 'token')}: untested, or dead weight."
    if result.failing_cases:
        names = listing(result.failing_cases)
        yield f"Left out, since they fail too often with the whole plugin: {names}."
