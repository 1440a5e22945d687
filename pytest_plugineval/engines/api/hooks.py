"""Runs a plugin's command and prompt hooks, and reads what they answer."""

import contextlib
import re
import uuid
from dataclasses import dataclass, field
from typing import Any

from ...errors import SetupError
from ...jsontext import parse_received
from ...llm.answers import answer as plain_answer
from ...llm.run_client import single_question
from ...permissions.grants import Rule, canonical
from ...processes.javascript import regex_error
from ...processes.pool import WorkerFailed
from ...processes.run_processes import Finished
from ...subject.hooks import TOOL_EVENTS, Hook
from ...subject.plugin import fill
from ...text import Json, as_text, compact, cut_middle, one_line
from ...transcript import Transcript, user_turn_of
from ...workspace.plugin_code import BLOCKS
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
    "PreCompact": "trigger",
    "PostCompact": "trigger",
}
_WITHOUT_MODE = ("SessionStart", "SubagentStart", "SessionEnd")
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
        self._prompt_id = str(uuid.uuid4())
        self._workspace.plugin_code.show(self._log)

    async def fire(self, event: str, details: Json) -> HookAnswers:
        """Runs the handlers that fit an event, all at once, and gathers what they say."""
        answers = HookAnswers()
        if event == "UserPromptSubmit":
            self._prompt_id = str(uuid.uuid4())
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
            "hook_event_name": event,
        } | details
        if event != "SessionStart":
            payload["prompt_id"] = self._prompt_id
        if event not in _WITHOUT_MODE:
            payload["permission_mode"] = "dontAsk"
        if event == "SubagentStop":
            payload["agent_transcript_path"] = str(self._log)
        self.active = [hook for hook in self.active if not (hook.once and hook in chosen.values())]
        tasks = {hook: self._background.start(self._run(hook, payload)) for hook in chosen.values()}
        # In the order of their declaration, so that the same hooks always give the same prompt.
        for hook, task in tasks.items():
            if not hook.background:
                with self._workspace.clock.delegating():
                    _read(await task, event, answers)
        return answers

    def log(self, prompt: str | None = None) -> None:
        """Keeps the file at `transcript_path` current. Unlike the trace, it has the prompts."""
        lines = self._transcript.lines[self._logged :]
        self._logged += len(lines)
        lines = [line for line in lines if line.get("subtype") != "api_retry"]
        lines = [line for line in lines if not user_turn_of(line)]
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
        if regex_error(hook.matcher):
            return False
        try:
            with self._workspace.clock.paused():
                found = await self._assignment.javascript.search(hook.matcher, "", [subject])
        except WorkerFailed as error:
            raise SetupError(f"the matcher of {_name_of(hook)} failed: {error}") from None
        return bool(found[0].total)

    async def _run(self, hook: Hook, payload: Json) -> Json:
        """The handler's answer, in the shape of a command hook's JSON."""
        clock = self._workspace.clock
        # Nobody waits for a background hook, so it neither stops the clock nor keeps it going.
        with clock.working(), clock.delegating() if hook.background else contextlib.nullcontext():
            if hook.type == "prompt":
                return await self._ask(hook, payload)
            return await self._command(hook, payload)

    async def _command(self, hook: Hook, payload: Json) -> Json:
        is_start = hook.event == "SessionStart"
        name = f"{hook.event}:{payload.get('source')}"
        if is_start:
            self._transcript.system("hook_started", hook_name=name, hook_event=hook.event)
        done = await self._run_command(hook, payload)
        if is_start:
            stdout = _shortened(done.stdout)
            stderr = _shortened(done.stderr)
            self._transcript.system(
                "hook_response",
                hook_name=name,
                hook_event=hook.event,
                output=stdout + stderr,
                stdout=stdout,
                stderr=stderr,
                exit_code=done.code,
                outcome="error" if done.code else "success",
            )
        answer = self._answer_of(hook, done)
        message = _shortened(answer.get("systemMessage"))
        if message:
            speaker = ":".join(filter(None, [hook.event, payload.get("tool_name")]))
            self._transcript.system("informational", content=f"{speaker} says: {message}")
        return answer

    async def _run_command(self, hook: Hook, payload: Json) -> Finished:
        variables = self._assignment.variables(hook.plugin)
        env = self._workspace.env | {"CLAUDE_CODE_ENTRYPOINT": "sdk-py"}
        if "effort" in payload:
            env["CLAUDE_EFFORT"] = payload["effort"]["level"]
        for name, value in variables.items():
            spelled = re.sub(r"\W", "_", name.replace("user_config.", "CLAUDE_PLUGIN_OPTION_"))
            env[spelled.upper()] = value
        if hook.event == "SessionStart":
            env["CLAUDE_ENV_FILE"] = str(self._directory.exports_file)
        return await self._workspace.plugin_code.run_hook(
            ["sh", "-c", hook.text] if hook.args is None else self._words(hook),
            name=_name_of(hook),
            cwd=self._workspace.folders.work,
            env=env,
            timeout=hook.timeout,
            stdin=compact(payload) + "\n",
            warn=self._transcript.warn,
        )

    def _words(self, hook: Hook, *, for_model: bool = False) -> list[str]:
        """The command and arguments of a hook that runs without a shell."""
        variables = self._assignment.variables(hook.plugin, for_model=for_model)
        return [fill(word, variables) for word in (hook.text, *(hook.args or ()))]

    def _answer_of(self, hook: Hook, done: Finished) -> Json:
        if done.timed_out or done.overflowed:
            return self._ignore(hook, done)
        if done.code == BLOCKS:
            command = (
                hook.text if hook.args is None else " ".join(self._words(hook, for_model=True))
            )
            return {"decision": "block", "reason": f"[{command}]: {done.stderr}"}
        answer = _json_object(done.stdout)
        if answer is not None:
            return answer
        if done.code:
            return self._ignore(hook, done)
        if hook.event not in ("SessionStart", "UserPromptSubmit"):
            return {}
        return {
            "hookSpecificOutput": {"hookEventName": hook.event, "additionalContext": done.stdout}
        }

    def _ignore(self, hook: Hook, done: Finished) -> Json:
        self._workspace.plugin_code.warn_of_failure(_name_of(hook), done, self._transcript.warn)
        return {}

    async def _ask(self, hook: Hook, payload: Json) -> Json:
        event = compact(payload)
        text = fill(hook.text, self._assignment.variables(hook.plugin))
        question = (
            text.replace("$ARGUMENTS", event) if "$ARGUMENTS" in text else f"{text}\n\n{event}"
        )
        model = self._models.choose(hook.model, self._models.helper_model)
        request = single_question(model, _PROMPT_HOOK, question)
        speaker = self._models.speaker(f"{hook.event} hook")
        chooser = "the hook's `model`" if hook.model else "--eval-judge-model"
        answer = await plain_answer(
            lambda _: self._models.client.converse(request, speaker, "agent", is_timed=False),
            _decision_in,
            f"{model}, asked for the {speaker},",
            f"reword the hook's prompt, or choose another model with {chooser}",
        )
        if answer["ok"]:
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


def _name_of(hook: Hook) -> str:
    return f"the {hook.event} hook `{one_line(hook.text, 80)}`"


def _decision_in(reply: str) -> Json | None:
    """A prompt hook's answer, whatever stands around it. Two that differ are none."""
    whole = reply[reply.find("{") : reply.rfind("}") + 1]
    for texts in ([whole], re.findall(r"\{[^{}]*\}", reply)):
        objects = filter(None, map(_json_object, texts))
        decisions = [each for each in objects if isinstance(each.get("ok"), bool)]
        if len({each["ok"] for each in decisions}) == 1:
            return decisions[-1]
    return None


def _json_object(text: str) -> Json | None:
    try:
        found = parse_received(text)
    except ValueError:
        return None
    return found if isinstance(found, dict) else None


def _shortened(value: Any) -> str:
    return cut_middle(as_text(value or "").strip(), LONGEST_CONTEXT - 1000, 1000)
