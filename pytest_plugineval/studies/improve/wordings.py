"""The two things that can be reworded: what the proposer is asked, and the rules for its answer."""

import bisect
import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ...errors import FileError
from ...runs.skill_list import list_skills
from ...subject.components import Skill
from ...text import printable, shortened
from . import prompts
from .lab import Proposal
from .overlap import pastes
from .skill_file import SkillText
from .subject import Subject

LONGEST_DESCRIPTION = 1024  # in the Agent Skills format
MOST_EDITS = 4
# All the rounds together may add so many characters, and remove as many.
LEAST_ALLOWANCE = 1500
ALLOWANCE_SHARE = 0.25

_COMMAND = re.compile(r"```!.*?```|!`[^`]+`", re.DOTALL)


class Wording(ABC):
    """`test_prompts` are those of the whole suite, and no proposal may paste one in."""

    def __init__(self, subject: Subject, file: SkillText, test_prompts: Sequence[str]) -> None:
        self.subject = subject
        self.file = file
        self._test_prompts = test_prompts

    @property
    @abstractmethod
    def original(self) -> str: ...

    @abstractmethod
    def applied(self, wording: str) -> SkillText:
        """The skill's file with this wording."""

    @abstractmethod
    def question(self, wording: str, evidence: str, earlier: Sequence[Proposal]) -> str:
        """What the proposer is asked."""

    @abstractmethod
    def _read(self, wording: str, reply: str) -> Proposal: ...

    @abstractmethod
    def _broken_rule(self, wording: str) -> str | None: ...

    def proposal_in(self, reply: str, wording: str) -> Proposal:
        """What a reply makes of a wording, refused if it breaks a rule."""
        proposal = self._read(wording, reply.replace("\r\n", "\n"))
        if proposal.refusal:
            return proposal
        new = proposal.wording
        if new in (wording, self.original):
            return Proposal(new, "it changes nothing")
        if pastes(new, self.original, self._test_prompts):
            return Proposal(new, "it pastes in a test prompt")
        if any(printable(letter) != letter for letter in set(new) - set(self.original)):
            return Proposal(new, "it holds control characters")
        return Proposal(new, self._broken_rule(new))

    def _skill_with(self, wording: str) -> Skill:
        part = self.applied(wording).part
        return replace(self.subject.skill, front=part.front, body=part.body)


class Description(Wording):
    """The `description` in a skill's frontmatter. Raises FileError if it cannot be rewritten."""

    def __init__(self, subject: Subject, file: SkillText, test_prompts: Sequence[str]) -> None:
        super().__init__(subject, file, test_prompts)
        if not self._is_read_back("A trial: of quotes."):
            problem = "the description cannot be rewritten in this frontmatter"
            cure = "write it as valid YAML, with each key once and on a line of its own"
            place = self.file.part.front.place
            slips = self.file.part.slips
            raise slips[0] if slips else FileError(place.path, place.line, f"{problem}; {cure}")
        if not self.room:
            problem = "the list of skills has no room for this skill's description"
            raise FileError(self.file.path, 1, f"{problem}; shorten the other skills' first")

    @property
    def original(self) -> str:
        return self.file.description

    @cached_property
    def room(self) -> int:
        """How many characters of plain text a description may have."""
        lengths = range(1, LONGEST_DESCRIPTION + 1)
        return bisect.bisect_left(lengths, True, key=lambda length: self._overflows("x" * length))

    def applied(self, wording: str) -> SkillText:
        return self.file.with_description(wording)

    def question(self, wording: str, evidence: str, earlier: Sequence[Proposal]) -> str:
        skill = self.subject.skill
        arm = self.subject.own[0].candidate
        others = [each for plugin in arm.plugins for each in plugin.skills if each is not skill]
        return prompts.DESCRIPTION.format(
            skill=skill.id,
            description=wording,
            body=shortened(self.file.body, prompts.LONGEST_BODY_SHOWN),
            others="\n".join(list_skills(others, arm.model).lines) or "(none)",
            evidence=evidence,
            earlier=prompts.tried([(each.wording, each.refusal) for each in earlier]),
            room=self.room,
        )

    def _read(self, wording: str, reply: str) -> Proposal:
        found = re.findall(r"<description>((?:(?!<description>).)*?)</description>", reply, re.S)
        description = " ".join(found[-1].split()) if found else ""
        return Proposal(description, None if description else "the reply holds no description")

    def _broken_rule(self, wording: str) -> str | None:
        if not self._is_read_back(wording):
            return "it would break the frontmatter"
        if len(wording) > LONGEST_DESCRIPTION or self._overflows(wording):
            return f"it outgrows its room in the list of skills, about {self.room} characters"
        return None

    def _is_read_back(self, wording: str) -> bool:
        old = self.file.part
        new = self.applied(wording).part
        return dict(new.front) == {**old.front, "description": wording} and new.body == old.body

    def _overflows(self, wording: str) -> bool:
        """Whether any case's model would see less than all of it, or less of another skill's."""
        old = self.subject.skill
        new = self._skill_with(wording)
        arms = [planned.candidate for planned in (*self.subject.own, *self.subject.rest)]
        for plugins, model in dict.fromkeys((tuple(arm.plugins), arm.model) for arm in arms):
            skills = [skill for plugin in plugins for skill in plugin.skills]
            before = list_skills(skills, model)
            after = list_skills([new if skill is old else skill for skill in skills], model)
            lost_before = {skill.id for skill in before.dropped} - {old.id}
            if {skill.id for skill in after.dropped} - lost_before or new in after.cut:
                return True
        return False


class Body(Wording):
    """A skill's text below its frontmatter, which a proposal changes by a few replacements."""

    @property
    def original(self) -> str:
        return self.file.body

    @property
    def allowance(self) -> int:
        return max(LEAST_ALLOWANCE, round(ALLOWANCE_SHARE * len(self.original)))

    def applied(self, wording: str) -> SkillText:
        return self.file.with_body(wording)

    def question(self, wording: str, evidence: str, earlier: Sequence[Proposal]) -> str:
        changes = [(self.change_in(each.wording), each.refusal) for each in earlier]
        return prompts.BODY.format(
            skill=self.subject.skill.id,
            body=wording,
            evidence=evidence,
            earlier=prompts.tried(changes),
            edits=MOST_EDITS,
            allowance=self.allowance,
        )

    def change_in(self, wording: str) -> str:
        """The lines that a wording removes and adds."""
        old = self.original.split("\n")
        lines = list(difflib.unified_diff(old, wording.split("\n"), lineterm="", n=0))[2:]
        return "\n".join(line for line in lines if not line.startswith("@@"))

    def _read(self, wording: str, reply: str) -> Proposal:
        edits = re.findall(r"<old>(.*?)</old>\s*<new>(.*?)</new>", reply, re.DOTALL)
        if not 1 <= len(edits) <= MOST_EDITS:
            return Proposal(wording, f"the reply must hold 1 to {MOST_EDITS} edits")
        edited = wording
        for old, new in ((old.strip("\n"), new.strip("\n")) for old, new in edits):
            if old and edited.count(old) != 1:
                return Proposal(wording, "the old text of an edit is not there exactly once")
            edited = edited.replace(old, new) if old else f"{edited}\n\n{new}"
        return Proposal(edited.strip())

    def _broken_rule(self, wording: str) -> str | None:
        if max(_added_and_removed(self.original, wording)) > self.allowance:
            return f"it adds or removes more than {self.allowance} characters"
        if set(_COMMAND.findall(wording)) - set(_COMMAND.findall(self.original)):
            return "it adds a shell command that would run whenever the skill loads"
        old = self.subject.skill
        new = self._skill_with(wording)
        if (dict(new.front), new.summary, new.body) != (dict(old.front), old.summary, wording):
            return "it changes the frontmatter, or the line that stands in for a description"
        return None


def _added_and_removed(old: str, new: str) -> tuple[int, int]:
    """In characters, going word by word, so that one word does not count for its long line."""
    before = re.findall(r"\S+\s*", old + "\n")
    after = re.findall(r"\S+\s*", new + "\n")
    blocks = difflib.SequenceMatcher(None, before, after).get_matching_blocks()
    kept = sum(len("".join(before[block.a : block.a + block.size])) for block in blocks)
    return len(new) - kept, len(old) - kept
