"""Graders whose verdict is settled before any run, and skills that nothing tests."""

import asyncio
import re
from functools import cache

from ..graders.base import Grader
from ..graders.built_in import target_of
from ..graders.evidence import FileTarget
from ..graders.file_exists import FileExists
from ..graders.judged import Llm
from ..graders.regex import Regex
from ..graders.tools import CallPattern, ToolOrder, ToolUsed
from ..graders.trigger import Trigger
from ..llm.credentials import without_credentials
from ..permissions.grants import ALWAYS, GATED, TASK_TOOLS, WRITERS, canonical
from ..processes.javascript import JavaScript
from ..processes.pool import WorkerFailed
from ..runs.user import ASK_TOOL
from ..subject.components import Skill, find_skill
from ..suite.planned import PlannedCase
from ..suite.suite import Suite
from ..text import compact
from .unedited import unedited_parts

# A pattern that is found in all of these is found in anything.
_ANY_TEXTS = ["", "x", "Two lines,\n42 ZZ.\n"]
_ABOUT_CONTENTS = re.compile(
    r"\b(contents?|says?|explains?|mentions?|implements?|defines?)\b", re.I
)


class Findings:
    """What `find` learns of a suite's graders and skills, as lines for the user."""

    def __init__(self, suite: Suite) -> None:
        self.errors: list[str] = []
        self.graders: list[str] = []
        self.warnings: list[str] = []
        self.unexercised: list[str] = []
        self._suite = suite
        self._exercised: set[str] = set()
        self._javascript = JavaScript(without_credentials(suite.settings.environ))
        self._fits = cache(lambda *job: asyncio.ensure_future(self._search(*job)))

    async def find(self) -> None:
        try:
            # A dataset's examples share their graders, so one of them stands for all.
            loaded = self._suite.loaded
            distinct = {each.case.location if each.case.dataset else each: each for each in loaded}
            for planned in distinct.values():
                await self._check(planned)
        finally:
            await self._javascript.close()
        self.unexercised = [
            f"{skill.path}: no query, `tool_used` grader or slash prompt is for {skill.id}"
            for plugin in self._suite.plugins
            for skill in plugin.skills
            if skill.id not in self._exercised
        ]

    async def _check(self, planned: PlannedCase) -> None:
        self.warnings += unedited_parts(planned.case)
        if planned.case.task.history == []:
            empty = "`history_file` holds no message, so every run fails"
            cure = "name a conversation that Claude Code saved, or remove the key"
            place = planned.case.origin.line_of("history_file")
            self.errors.append(str(place.error(f"{empty}; {cure}")))
        skills = [skill for plugin in planned.candidate.plugins for skill in plugin.skills]
        for prompt in planned.case.task.messages:
            skill = find_skill(skills, prompt.split()[0]) if prompt.startswith("/") else None
            if skill:
                self._exercised.add(skill.id)
        if planned.case.task.handed_skill:
            self._exercised.add(planned.case.task.handed_skill)
        for grader in planned.case.graders:
            if isinstance(grader, Trigger) and grader.should_trigger:
                self._exercised.add(str(grader.skill))
            problem = await self._problem(planned, grader, skills)
            if problem:
                path, line = planned.case.grading.sources[grader.name]
                self.graders.append(f"{path}:{line}: `{grader.name}` {problem}")

    async def _problem(
        self, planned: PlannedCase, grader: Grader, skills: list[Skill]
    ) -> str | None:
        """Why a grader's verdict is settled before any run, if it is."""
        if isinstance(grader, ToolUsed):
            if not grader.least and grader.max is None:
                return "cannot fail, with `min: 0` and no `max`; add `max: 0` to forbid the tool"
            reason = await self._never_called(planned, grader, skills, wanted=bool(grader.least))
            return reason and f"cannot {'pass' if grader.least else 'fail'}: {reason}"
        if isinstance(grader, Trigger) and grader.should_trigger:
            skill = find_skill(skills, str(grader.skill))
            if skill and not skill.model_may_invoke and planned.case.task.prompt[0] != "/":
                return f"cannot pass: {skill.id} sets disable-model-invocation"
        if isinstance(grader, ToolOrder):
            if grader.before == grader.after:
                return "cannot pass: a first call cannot precede itself; add `input_match`"
            for step in (grader.before, grader.after):
                reason = await self._never_called(planned, step, skills, wanted=True)
                if reason:
                    return f"cannot pass: {reason}"
        if isinstance(grader, Regex) and not grader.match.startswith("count"):
            fits = await self._fits(grader.pattern, grader.flags, *_ANY_TEXTS)
            if all(fits) and "(?!" not in grader.pattern:
                verdict = "fail" if grader.match == "contains" else "pass"
                return f"cannot {verdict}: its pattern is found in any text, even in none"
        return _about_files(planned, grader)

    async def _never_called(
        self, planned: PlannedCase, call: CallPattern, skills: list[Skill], *, wanted: bool
    ) -> str | None:
        """Why no run could make this call, if none could."""
        tool = canonical(call.tool)
        arm = planned.candidate
        if tool == "Skill":
            return await self._no_such_skill(planned, call, skills, wanted)
        if tool.startswith("mcp__"):
            servers = [f"mcp__{s.full_name}__" for plugin in arm.plugins for s in plugin.servers]
            known = [mock.name for mock in arm.mocks]
            if tool not in known and not tool.startswith(tuple(servers)):
                return f"no mock or server offers {tool} (mocked: {', '.join(known) or 'none'})"
        elif tool == ASK_TOOL:
            if wanted and not planned.case.task.offers_questions:
                return f"{tool} is offered only with `execution.user`, and if it is not disallowed"
        elif tool not in (*ALWAYS, *GATED, *TASK_TOOLS):
            if not self._suite.engine.has_more_tools:
                return f"the api engine offers no tool named {tool}; names are exact, such as Read"
        elif wanted and tool not in (
            *planned.case.task.grants.offered,
            *planned.case.ungranted,
            "Glob",
            "Grep",
        ):
            return f"{tool} is not offered; list it in allowed_tools, and not in disallowed_tools"
        return None

    async def _no_such_skill(
        self, planned: PlannedCase, call: CallPattern, skills: list[Skill], wanted: bool
    ) -> str | None:
        meant = [skill for skill in skills if skill.model_may_invoke]
        if call.input_match and "args" not in call.input_match:
            inputs = [[compact({"skill": name}) for name in skill.aliases] for skill in meant]
            fits = [any(await self._fits(call.input_match, "", *each)) for each in inputs]
            meant = [skill for skill, fit in zip(meant, fits, strict=True) if fit]
        if not meant:
            known = ", ".join(skill.id for skill in skills if skill.model_may_invoke) or "none"
            return f"the plugin has no such skill that the model may invoke (it has: {known})"
        if wanted and (call.input_match or len(meant) == 1):
            self._exercised.update(skill.id for skill in meant)
            self.warnings += [line for skill in meant for line in _hindrances(planned, skill)]
        return None

    async def _search(self, pattern: str, flags: str, *texts: str) -> list[bool]:
        try:
            return [bool(m.total) for m in await self._javascript.search(pattern, flags, texts)]
        except WorkerFailed as error:
            self.warnings.append(str(error))
            return [False] * len(texts)


def _hindrances(planned: PlannedCase, skill: Skill) -> list[str]:
    """What keeps a skill that the case wants from working in it."""
    where = f"{planned.case.location.file}:1"
    found = []
    if skill.has_powers and not planned.case.task.grants.lists("Skill"):
        found.append(f"{where}: {skill.id} sets tools or hooks; add Skill to allowed_tools")
    has_files = not skill.is_command and len(list(skill.path.parent.iterdir())) > 1
    if has_files and not planned.case.task.grants.reads_plugins:
        found.append(f"{where}: {skill.id} cannot read its own files; add Read to allowed_tools")
    return found


def _about_files(planned: PlannedCase, grader: Grader) -> str | None:
    """What is wrong with a grader that reads files or mock calls, if anything is."""
    source = target_of(grader)
    writers = {*WRITERS, "Bash"}
    may_write = (
        writers & set(planned.case.task.grants.offered)
        or any(map(planned.case.task.grants.lists, writers))
        or any(plugin.all_hooks or plugin.servers for plugin in planned.candidate.plugins)
    )
    no_writer = "no tool can create a file; add Write to allowed_tools and grant it"
    if isinstance(grader, FileExists) and not may_write:
        return f"cannot {'pass' if grader.exists else 'fail'}: {no_writer}"
    if source == "mock_calls" and not planned.candidate.mocks and not planned.case.setup_error:
        return "cannot pass: the case has no mock; add mocks/SERVER/TOOL.md"
    if isinstance(source, FileTarget):
        if "*" in source.path:
            return "cannot pass: a file target takes no glob; name one file"
        task = planned.case.task
        is_seeded = task.inputs or task.files or "scaffold_script" in planned.case.origin.lines
        if not (may_write or is_seeded or planned.case.setup_error):
            return f"cannot pass: {no_writer}"
    if source == "files":
        cure = "`files` is only the list of paths; for contents use {source: file, path: PATH}"
        if isinstance(grader, Regex) and re.search(
            r"[ =;\"']", re.sub(r"\(\?<?=", "", grader.pattern)
        ):
            return f"seems to look for contents: {cure}"
        if isinstance(grader, Llm) and _ABOUT_CONTENTS.search(grader.criteria):
            return f"seems to ask about contents: {cure}"
        if not may_write:
            return f"has one verdict whatever the run does: {no_writer}"
    return None
