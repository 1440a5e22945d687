"""Runs a plugin's command and prompt hooks, and reads what they answer."""

import contextlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from ...permissions.grants import Rule, canonical
from ...processes.javascript import regex_error
from ...processes.pool import WorkerFailed
from ...processes.run_processes import Finished
from ...subject.hooks import TOOL_EVENTS, Hook
from ...subject.plugin import fill
from ...text import Json, as_text, compact, cut_middle, one_line
from ...transcript import Transcript
from ..assignment import Assignment
from .background import BackgroundTasks
from .directory import WorkingDirectory
from .model_access import ModelAccess
from .rules import rule_fits

LONGEST_CONTEXT = 10_000

_SUBJECTS = dict.fromkeys(TOOL_EVENTS, "tool_name") | {
    "SessionStart": "source",
    "SessionEnd": "reason",
    "SubagentStart": "agent_type",
    "SubagentStop": "agent_type",
}
_PROMPT_HOOK = """You decide a condition for a hook in a coding agent's harness. Reply with one \
JSON object and nothing else: {"ok": true} if all is well, or {"ok": false, "reason": "why"}."""


class RunEnded(Exception):
    """A hook or a slash prompt ended the run, which is no error."""


@dataclass
class HookAnswers:
    """The answers of all the handlers of one event."""

    block: str = ""
    ends: str = ""
    context: list[str] = field(default_factory=list)
    new_input: Json | None = None
    new_output: Any = None

    def add_block(self, reason: Any) -> None:
        self.block = f"{self.block}\n{_shortened(reason) or 'No reason was given.'}".strip()


class Hooks:
    """The handlers that are active in one run."""

    def __init__(
        self,
        session_id: str,
        assignment: Assignment,
        transcript: Transcript,
        directory: WorkingDirectory,
        background: BackgroundTasks,
        models: ModelAccess,
    ) -> None:
        self.active = [hook for plugin in assignment.plugins for hook in plugin.hooks]
        self._session_id = session_id
        self._assignment = assignment
        self._workspace = assignment.workspace
        self._transcript = transcript
        self._directory = directory
        self._background = background
        self._models = models
        self._log = assignment.workspace.folders.root / "transcript.jsonl"
        self._logged = 0

    async def fire(self, event: str, details: Json) -> HookAnswers:
        """Runs the handlers that fit an event, all at once, and gathers what they say."""
        answers = HookAnswers()
        chosen = {
            (hook.plugin, hook.text, hook.args): hook
            for hook in self.active
            if hook.event == event and not hook.unsupported and await self._fits(hook, details)
        }
        if not chosen:
            return answers
        self.log()
        payload = {
            "session_id": self._session_id,
            "transcript_path": str(self._log),
            "cwd": str(self._directory.current),
            "permission_mode": "dontAsk",
            "hook_event_name": event,
        } | details
        self.active = [hook for hook in self.active if not (hook.once and hook in chosen.values())]
        tasks = {hook: self._background.start(self._run(hook, payload)) for hook in chosen.values()}
        # In the order of their declaration, so that the same hooks always give the same prompt.
        for hook, task in tasks.items():
            if not hook.background:
                _read(await task, event, answers)
        return answers

    def log(self, prompt: str | None = None) -> None:
        """Keeps the file at `transcript_path` current. Unlike the trace, it has the prompts."""
        lines = self._transcript.lines[self._logged :]
        self._logged += len(lines)
        if prompt is not None:
            lines.append({"type": "user", "message": {"role": "user", "content": prompt}})
        with self._log.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(compact(line) + "\n" for line in lines)

    async def _fits(self, hook: Hook, details: Json) -> bool:
        if hook.condition:
            rule = Rule.parse(hook.condition)
            tool = details.get("tool_name")
            if not tool or not rule_fits(rule, tool, details["tool_input"], self._directory):
                return False
        if hook.event not in _SUBJECTS or hook.matcher in ("", "*"):
            return True
        subject = details[_SUBJECTS[hook.event]]
        if re.fullmatch(r"[\w ,|-]+", hook.matcher, re.ASCII):
            return subject in [canonical(name.strip()) for name in re.split("[,|]", hook.matcher)]
        if not regex_error(hook.matcher):
            with contextlib.suppress(WorkerFailed):
                found = await self._assignment.javascript.search(hook.matcher, "", [subject])
                return bool(found[0].total)
        return False

    async def _run(self, hook: Hook, payload: Json) -> Json:
        """The handler's answer, in the shape of a command hook's JSON."""
        if hook.type == "prompt":
            return await self._ask(hook, payload)
        is_start = hook.event == "SessionStart"
        if is_start:
            self._transcript.system("hook_started", hook_event=hook.event)
        done = await self._run_command(hook, payload)
        if is_start:
            stdout = _shortened(done.stdout)
            stderr = _shortened(done.stderr)
            self._transcript.system(
                "hook_response",
                hook_event=hook.event,
                output=stdout + stderr,
                stdout=stdout,
                stderr=stderr,
                exit_code=done.code,
            )
        return self._answer_of(hook, done)

    async def _run_command(self, hook: Hook, payload: Json) -> Finished:
        variables = self._assignment.variables(hook.plugin)
        env = dict(self._workspace.env)
        for name, value in variables.items():
            spelled = re.sub(r"\W", "_", name.replace("user_config.", "CLAUDE_PLUGIN_OPTION_"))
            env[spelled.upper()] = value
        if hook.event == "SessionStart":
            env["CLAUDE_ENV_FILE"] = str(self._directory.exports_file)
        argv = ["sh", "-c", hook.text]
        if hook.args is not None:
            argv = [fill(word, variables) for word in (hook.text, *hook.args)]
        return await self._workspace.processes.run(
            argv,
            cwd=self._workspace.folders.work,
            env=env,
            timeout=hook.timeout,
            stdin=compact(payload) + "\n",
        )

    def _answer_of(self, hook: Hook, done: Finished) -> Json:
        if done.timed_out:
            return self._ignore(hook, "timed out")
        if done.overflowed:
            return self._ignore(hook, "wrote too much")
        if done.code == 2:
            return {"decision": "block", "reason": done.stderr}
        answer = _json_object(done.stdout)
        if answer is not None:
            return answer
        if done.code:
            last_line = done.stderr.strip().rpartition("\n")[2]
            reason = f": {last_line}" if last_line else ""
            return self._ignore(hook, f"exited with code {done.code}{reason}")
        if hook.event not in ("SessionStart", "UserPromptSubmit"):
            return {}
        return {
            "hookSpecificOutput": {"hookEventName": hook.event, "additionalContext": done.stdout}
        }

    def _ignore(self, hook: Hook, what: str) -> Json:
        """As in Claude Code, the model never learns of it. The author should."""
        what = what.replace(str(self._workspace.folders.root), "…")  # the same in every run
        warning = f"the {hook.event} hook `{one_line(hook.text, 80)}` was ignored: it {what}"
        self._transcript.warn(one_line(warning, 400))
        return {}

    async def _ask(self, hook: Hook, payload: Json) -> Json:
        event = compact(payload)
        text = fill(hook.text, self._assignment.variables(hook.plugin))
        question = (
            text.replace("$ARGUMENTS", event) if "$ARGUMENTS" in text else f"{text}\n\n{event}"
        )
        asker = f"{hook.event} hook"
        reply = await self._models.ask_helper(asker, _PROMPT_HOOK, question, hook.model)
        answer = _json_object(reply[reply.find("{") : reply.rfind("}") + 1]) or {}
        if answer.get("ok") is not False:
            return {}
        goes_on = hook.event not in ("PreToolUse", "PostToolUse") or hook.continue_on_block
        return {"decision": "block", "reason": answer.get("reason"), "continue": goes_on}


def _read(answer: Json, event: str, answers: HookAnswers) -> None:
    """Adds one handler's answer to those of its event."""
    specific = answer.get("hookSpecificOutput", {"hookEventName": event})
    if not isinstance(specific, dict) or specific.get("hookEventName") != event:
        return
    if answer.get("continue") is False:
        answers.ends = _shortened(answer.get("stopReason")) or "The run ends here."
    if answer.get("decision") == "block":
        answers.add_block(answer.get("reason"))
    text = _shortened(specific.get("additionalContext"))
    if text:
        answers.context.append(text)
    if event == "PreToolUse":
        if specific.get("permissionDecision") in ("deny", "ask"):
            answers.add_block(specific.get("permissionDecisionReason"))
        if isinstance(specific.get("updatedInput"), dict):
            answers.new_input = specific["updatedInput"]
    for key in ("updatedMCPToolOutput", "updatedToolOutput"):
        answers.new_output = specific.get(key, answers.new_output)


def _json_object(text: str) -> Json | None:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _shortened(value: Any) -> str:
    return cut_middle(as_text(value or "").strip(), LONGEST_CONTEXT - 1000, 1000)
