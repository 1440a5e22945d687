"""The list of skills that a model is shown, within the room that Claude Code gives it."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..llm.models import traits
from ..subject.components import LONGEST_SUMMARY, Skill, in_loaded_order
from ..subject.plugin import Plugin
from ..text import plural

OWN_SKILLS = {
    "dataviz": "Designs any chart, plot or dashboard.",
    "update-config": "Changes Claude Code's settings, permissions and hooks.",
    "keybindings-help": "Changes Claude Code's keyboard shortcuts.",
    "code-review": "Looks for bugs in a diff, a branch or a pull request.",
    "simplify": "Tidies changed code, without looking for bugs.",
    "fewer-permission-prompts": "Allows the read-only commands that are used most.",
    "loop": "Repeats a prompt at intervals.",
    "claude-api": "Explains Claude's API, SDKs and models, for any work with an LLM.",
    "workflow-authoring": "Explains how to write a script for the Workflow tool.",
    "run": "Starts the project's app, to see a change at work.",
    "plugin-authoring": "Changes how Claude Code itself looks or behaves.",
    "init": "Writes a project's first CLAUDE.md.",
    "security-review": "Looks for security flaws in the branch's changes.",
}
"""Claude Code's own skills, which compete with a plugin's. The descriptions are ours."""

# In columns, as measured on Claude Code 2.1.358. Its own skills take theirs first.
_SMALL_WINDOW = 200_000
_SMALL_ROOM = 8_000
_LARGE_ROOM = 30_000
_OWN_SHARE = 6_147


@dataclass
class Listing:
    """What a model is shown of some skills."""

    lines: list[str] = field(default_factory=list)
    cut: list[Skill] = field(default_factory=list)
    """Those of whose description it sees only the start."""
    dropped: list[Skill] = field(default_factory=list)
    """Those of which it sees only the name."""
    excess: int = 0
    """By how many characters the whole descriptions overflow the room."""


def list_skills(skills: Sequence[Skill], model: str) -> Listing:
    """Every name is listed. In order, each skill keeps its description if that still fits."""
    labels = _labels(skills)
    room = _SMALL_ROOM if traits(model).window <= _SMALL_WINDOW else _LARGE_ROOM
    room -= _OWN_SHARE + sum(_width(label) + 1 for _, label in labels) - 1
    listing = Listing(excess=-room)
    for skill, label in labels:
        summary = _shortened(skill.summary)
        needed = _width(f": {summary}")
        listing.excess += needed
        if needed > room:
            listing.lines.append(label)
            listing.dropped.append(skill)
            continue
        room -= needed
        listing.lines.append(f"{label}: {summary}")
        if summary != skill.summary:
            listing.cut.append(skill)
    listing.excess = max(listing.excess, 0)
    return listing


def listing_notes(plugins: Sequence[Plugin], model: str) -> Iterator[str]:
    """A warning for what this model is not shown of the plugins' descriptions."""
    listing = list_skills([skill for plugin in plugins for skill in plugin.skills], model)
    for skill in listing.cut:
        line = skill.front.places.get("description", skill.front.place).line
        yield (
            f"{skill.path}:{line}: the description of {skill.id} is cut short at "
            f"{LONGEST_SUMMARY:,} of its {len(skill.summary):,} characters; shorten it"
        )
    if listing.dropped:
        names = [skill.id for skill in listing.dropped]
        more = f" and {len(names) - 20} more" if len(names) > 20 else ""
        yield (
            f"on {model} the list of skills is {listing.excess:,} characters too long, which "
            f"leaves {plural(len(names), 'skill')} without a description "
            f"({', '.join(names[:20])}{more}); shorten the descriptions, or list fewer skills"
        )


def _labels(skills: Sequence[Skill]) -> list[tuple[Skill, str]]:
    """The skills that are listed, each with the start of its line."""
    listed: dict[str, Skill] = {}
    for skill in in_loaded_order(skills):
        if skill.model_may_invoke and skill.summary:
            listed.setdefault(skill.id, skill)
    ids = {skill.id for skill in skills}
    owners = {skill.alias: skill for skill in reversed(skills) if skill.alias not in ids}
    labels = []
    for skill in listed.values():
        if skill.alias and owners.get(skill.alias) is skill:
            labels.append((skill, f"- {skill.id} ({skill.alias})"))
        else:
            labels.append((skill, f"- {skill.id}"))
    return labels


def _shortened(summary: str) -> str:
    """The limit is in UTF-16 units."""
    units = summary.encode("utf-16-le", "replace")
    if len(units) <= 2 * LONGEST_SUMMARY:
        return summary
    return units[: 2 * (LONGEST_SUMMARY - 1)].decode("utf-16-le", "ignore") + "…"


def _width(text: str) -> int:
    """In a terminal's columns, so that a Chinese character counts twice."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)
