"""`init --draft`: a model writes each skill's cases and triggers, and only sound ones are kept."""

import asyncio
import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..errors import RunLost, RunSkipped, UsageError
from ..graders.tools import skill_pattern
from ..layout import NEVER_ENTERED, is_case, is_plugin
from ..llm.answers import is_finished
from ..llm.credentials import secrets, without_credentials
from ..llm.models import agent_model
from ..llm.prices import is_priced
from ..processes.javascript import JavaScript
from ..reports.wording import money
from ..settings import Settings
from ..subject.components import Skill
from ..subject.plugin import Plugin
from ..suite.formats.entries import slug
from ..suite.subjects import answers_to
from ..text import Json, one_line, plural, printable, scrub
from ..transcript import text_of
from .brief import CASES, SYSTEM, Draft, DraftedCase, is_chosen_by_model, question_about, read_draft
from .screening import case_flaw, request_flaw
from .trial import flaws_of
from .writer import Writer
from .writing import Files, is_plain_path, with_inputs, write_new_folder, yaml_text

FOLDER = "drafts"
TAG = "model-written"
ROUNDS = 2

# Nothing that a model wrote may be run as code.
_GRADER_TYPES = ("llm", "regex", "file_exists")


def draft_suite(evals_of: Mapping[Plugin, Path], only: str | None, settings: Settings) -> int:
    """Drafts each skill that has no draft yet, or the one named, and returns the exit code."""
    drafts = [
        _SkillDraft(skill, plugin, evals)
        for plugin, evals in evals_of.items()
        for skill in plugin.skills
        if not only or answers_to(skill, only)
    ]
    if not drafts:
        known = ", ".join(skill.id for plugin in evals_of for skill in plugin.skills) or "none"
        raise UsageError(f"there is no such skill or command to draft (there are: {known})")
    wanted: dict[Path, _SkillDraft] = {}
    for draft in drafts:
        if is_case(draft.folder.parent):
            raise UsageError(f"drafts go in {draft.folder.parent}, which is a case; rename that")
        if os.path.lexists(draft.folder):
            _say(f"kept  {draft.folder}")
        else:
            wanted.setdefault(draft.folder, draft)
    return asyncio.run(_draft_all(list(wanted.values()), settings)) if wanted else 0


async def _draft_all(drafts: "list[_SkillDraft]", settings: Settings) -> int:
    environ = settings.environ
    model = agent_model(settings.model, environ)
    if not is_priced(model):
        raise UsageError(f"{model} has no known price, so no cost can be stated; choose another")
    ceiling = settings.max_cost_usd or 0
    async with contextlib.AsyncExitStack() as stack:
        writer = Writer(model, ceiling, environ)
        stack.push_async_callback(writer.close)
        javascript = JavaScript(without_credentials(environ))
        stack.push_async_callback(javascript.close)
        for draft in drafts:  # a folder that cannot be written shows before anything is paid
            draft.folder.parent.mkdir(parents=True, exist_ok=True)
        _say(f"Drafting {plural(len(drafts), 'skill')} with {model}, for at most {money(ceiling)}.")
        keys = secrets(environ)
        await asyncio.gather(*(draft.make(writer, javascript, keys) for draft in drafts))
    _say(f"Spent {money(writer.spent)}.")
    if any(draft.files for draft in drafts):
        _say("A model wrote these. Read them, then try `plugineval check` and `plugineval run`.")
    if any(draft.was_stopped for draft in drafts):
        return 2
    return int(not all(draft.files for draft in drafts))


def _say(text: str) -> None:
    print(printable(text), flush=True)


class _SkillDraft:
    """One skill's folder of cases. The model is told once what was rejected, and tries again."""

    def __init__(self, skill: Skill, plugin: Plugin, evals: Path) -> None:
        self._name = re.sub(r"[^\w-]+", "-", skill.bare_id)
        is_reserved = self._name in (*NEVER_ENTERED, "graders")
        self.folder = evals / FOLDER / (f"{self._name}-skill" if is_reserved else self._name)
        self.files: dict[str, str | bytes] = {}
        self.was_stopped = False
        self._skill = skill
        self._plugin = plugin
        self._evals = evals
        # A case finds only a plugin that it lies in.
        self._takes_cases = is_plugin(plugin.root) and evals.is_relative_to(plugin.root)
        self._comment = ""
        self._cases: dict[str, str] = {}  # each kept case's prompt, by its folder
        self._queries: dict[str, str] = {}  # each kept request's key in triggers.yaml

    async def make(self, writer: Writer, javascript: JavaScript, keys: list[str]) -> None:
        self._comment = f"Model-written by {writer.model}. Read it before you trust its score."
        question = scrub(question_about(self._skill, self._plugin, self._evals), keys)
        try:
            for _ in range(ROUNDS):
                rejected = await self._take(await writer.reply(SYSTEM, question), javascript)
                for line in rejected:
                    _say(f"rejected, for {self._skill.id}: {line}")
                if not rejected or self._is_complete:
                    break
                question += self._feedback(rejected)
        except RunSkipped as error:
            self.was_stopped = True
            _say(f"stopped, for {self._skill.id}: {error}; run it again, or raise --max-cost-usd")
        except RunLost as error:
            _say(f"failed, for {self._skill.id}: {error}")
        await self._add_triggers()
        if self.files:
            write_new_folder(self.folder, self.files)
            counts = f"{plural(len(self._cases), 'case')}, {plural(len(self._queries), 'trigger')}"
            _say(f"wrote {self.folder} ({counts})")
        else:
            _say(f"nothing was written for {self._skill.id}")

    @property
    def _is_complete(self) -> bool:
        has_cases = len(self._cases) >= CASES or not self._takes_cases
        return has_cases and not self._lacks_triggers

    @property
    def _lacks_triggers(self) -> bool:
        return is_chosen_by_model(self._skill) and len(set(self._queries.values())) < 2

    def _feedback(self, rejected: list[str]) -> str:
        kept = [f"- {one_line(prompt)}" for prompt in self._cases.values()]
        lines = ["\n\nOf an earlier draft, these parts were rejected:"]
        lines += [f"- {line}" for line in rejected]
        lines += ["These cases were kept:", *kept] if kept else []
        return "\n".join([*lines, "Write only what is still missing, in the same form."])

    async def _take(self, reply: Json, javascript: JavaScript) -> list[str]:
        """Keeps the sound parts of a reply, and returns what is wrong with the others."""
        draft = read_draft(text_of(reply["content"])) if is_finished(reply["stop_reason"]) else None
        if not draft:
            return ["the reply was not one whole JSON object of the form that was asked for"]
        rejected = self._take_queries(draft) if is_chosen_by_model(self._skill) else []
        for case in draft.cases if self._takes_cases else ():
            flaw = (
                None if case.prompt in self._cases.values() else await self._add(case, javascript)
            )
            if flaw:
                rejected.append(f"the case {one_line(case.prompt, 60)!r}: {flaw}")
        if self._takes_cases and not draft.cases and not self._cases:
            rejected.append("the reply had no case")
        if self._lacks_triggers:
            rejected.append("triggers or near misses are missing")
        return rejected

    def _take_queries(self, draft: Draft) -> list[str]:
        rejected = []
        for key, requests in ((self._skill.id, draft.triggers), ("none", draft.near_misses)):
            for request in requests:
                flaw = request_flaw(request, self._skill)
                if flaw:
                    rejected.append(f"the request {one_line(request, 60)!r}: {flaw}")
                else:
                    self._queries.setdefault(request.strip(), key)
        return rejected

    async def _add(self, case: DraftedCase, javascript: JavaScript) -> str | None:
        """Keeps a case, or says why not."""
        if not all(map(is_plain_path, case.files)):
            return "an input's path is not a plain relative one"
        if any(grader.get("type") not in _GRADER_TYPES for grader in case.graders):
            return f"a grader's type is not one of {', '.join(_GRADER_TYPES)}"
        if len(case.graders) < 2:
            return "it has fewer than two graders"
        folder = f"{self._name}-{slug(case.name or case.prompt)}"
        if folder in self._cases:
            folder += f"-{len(self._cases) + 1}"
        files = self._files_of(case, folder)
        flaw = "; ".join(await flaws_of(files, self._plugin))
        flaw = flaw or await case_flaw(case, self._skill, javascript) or ""
        if flaw:
            return one_line(flaw, 400)
        self._cases[folder] = case.prompt
        self.files |= {f"{folder}/{name}": content for name, content in files.items()}
        return None

    def _files_of(self, case: DraftedCase, name: str) -> Files:
        skill = self._skill
        graders = list(case.graders)
        prompt = case.prompt.strip()
        if is_chosen_by_model(skill) or not skill.user_may_invoke:
            fired = {"type": "tool_used", "tool": "Skill", "input_match": skill_pattern([skill])}
            graders.append({"name": "skill-fired"} | fired)
        else:
            prompt = f"/{skill.id} {prompt}"
        tools = ["Read", "Glob", "Grep", "Skill"]
        if any(map(_reads_files, case.graders)):
            tools += ["Write", "Edit"]
        execution = {"prompt": prompt, "allowed_tools": tools, "max_turns": 20}
        data = {"name": name, "tags": [TAG], "execution": execution, "graders": graders}
        return with_inputs(data, self._comment, case.files)

    async def _add_triggers(self) -> None:
        by_key: dict[str, list[str]] = {}
        for request, key in self._queries.items():
            by_key.setdefault(key, []).append(request)
        if not by_key:
            return
        files = {"triggers.yaml": yaml_text(self._comment, by_key)}
        flaws = await flaws_of(files, self._plugin)
        if flaws:
            _say(f"rejected, for {self._skill.id}: the triggers: {one_line(flaws[0], 400)}")
            self._queries.clear()
        else:
            self.files |= files


def _reads_files(grader: Json) -> bool:
    target = grader.get("target", grader.get("focus"))
    return grader["type"] == "file_exists" or isinstance(target, dict) or target == "files"
