"""Copies into a run's transcript those lines of Claude Code's output that belong in a trace."""

from collections.abc import Mapping

from ...text import Json, map_strings
from ...transcript import Transcript, blocks
from .stand_ins import EXEC_HOOK

_TASK = ("task_id", "tool_use_id", "description", "subagent_type")
_HOOK = ("hook_name", "hook_event")
# The system lines, and the fields of each. Times and counts are left out: they vary by themselves.
_SYSTEM = {
    "init": ("cwd", "tools", "mcp_servers", "model", "agents", "skills", "plugins"),
    "hook_started": _HOOK,
    "hook_response": (*_HOOK, "output", "stdout", "stderr", "exit_code", "outcome"),
    "informational": ("content", "level"),
    "notification": ("key", "text"),
    "permission_denied": ("tool_name", "tool_use_id", "decision_reason_type", "message"),
    "compact_boundary": (),
    "task_started": (*_TASK, "is_backgrounded", "spawn_depth", "task_type", "prompt"),
    "task_progress": (*_TASK, "last_tool_name"),
    "task_updated": ("task_id", "patch"),
    "task_notification": (*_TASK, "status", "summary"),
    "background_tasks_changed": ("tasks",),
}
_SPEAKER = ("subagent_type", "task_description")
# What a tool reports beside its result can hold whole files. These fields only say how it went.
_TOOL_STATUS = ("success", "commandName", "status", "agentType")


def write_down(message: Json, transcript: Transcript, stop_reasons: Mapping[str, str]) -> None:
    """`stop_reasons` has each reply's by its id."""
    parent = message.get("parent_tool_use_id")
    more = _only(message, _SPEAKER)
    subtype = message.get("subtype", "")
    if message["type"] == "assistant":
        reply = message["message"]
        if reply["id"] in stop_reasons:
            reply = reply | {"stop_reason": stop_reasons[reply["id"]]}
        transcript.assistant(reply, parent, **more)
    elif message["type"] == "user":
        for block in blocks(message["message"]["content"]):
            block = map_strings(block, lambda text: text.replace(f"[{EXEC_HOOK} ", "["))
            transcript.user(block, parent, **_tool_status(message), **more)
    elif subtype in _SYSTEM and message.get("hook_event", "SessionStart") == "SessionStart":
        transcript.system(subtype, **_timeless(_only(message, _SYSTEM[subtype])))


def _tool_status(message: Json) -> Json:
    reported = message.get("tool_use_result")
    status = _only(reported, _TOOL_STATUS) if isinstance(reported, dict) else {}
    return {"tool_use_result": status} if status else {}


def _timeless(fields: Json) -> Json:
    if "patch" in fields:
        return fields | {"patch": _only(fields["patch"], ("status", "is_backgrounded"))}
    if "tasks" in fields:
        return {"tasks": [_only(task, (*_TASK, "task_type")) for task in fields["tasks"]]}
    return fields


def _only(fields: Json, names: tuple[str, ...]) -> Json:
    """In Claude Code's order, which a pattern over the trace may rely on."""
    return {name: value for name, value in fields.items() if name in names}
