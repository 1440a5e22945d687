"""A plugin's hook handlers, as its files declare them.

Claude Code leaves out a hook that it cannot read. If that hook might have guarded a tool call, it
leaves out the whole plugin.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..parsing.jsonfile import Keys, Slip
from ..parsing.validation import near_miss
from .shapes import HookGroup, handler_slips, label, slips_in, wrong

TOOL_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS,
    *("SessionStart", "UserPromptSubmit", "Stop", "SubagentStart", "SubagentStop", "SessionEnd"),
    *("PreCompact", "PostCompact"),
)
TYPES = ("command", "prompt")

_GUARDS = ("PreToolUse", "PermissionRequest", "PreSkillShellCommand")
_ALL_EVENTS = {
    *EVENTS,
    *_GUARDS,
    *("Setup", "UserPromptExpansion", "PermissionDenied", "PostToolBatch", "Notification"),
    *("TaskCreated", "TaskCompleted", "StopFailure", "TeammateIdle", "InstructionsLoaded"),
    *("ConfigChange", "CwdChanged", "FileChanged", "DirectoryAdded", "MessageDisplay"),
    *("WorktreeCreate", "WorktreeRemove"),
    *("Elicitation", "ElicitationResult", "PreModelSwitch", "PostModelSwitch"),
}
_GROUPS = '[{"hooks": [{"type": "command", "command": "..."}]}]'
_EVENT_MAP = f'{{"EVENT": {_GROUPS}}}'
_SEARCH_DEPTH = 3


@dataclass(frozen=True)
class Hook:
    """One handler of one event."""

    plugin: str
    event: str
    matcher: str
    type: str
    text: str  # the command or the prompt
    args: tuple[str, ...] | None = None
    condition: str | None = None
    timeout: float = 600
    model: str | None = None
    continue_on_block: bool = False
    background: bool = False
    once: bool = False
    source: Path = field(default=Path(), compare=False)  # the file that declares it

    @property
    def unsupported(self) -> str | None:
        if self.event not in EVENTS:
            return f"{self.event} hooks"
        return None if self.type in TYPES else f"hooks of type {self.type}"


@dataclass
class DeclaredHooks:
    """What Claude Code makes of the hooks that a plugin declares in one place."""

    plugin: str
    source: Path
    hooks: list[Hook] = field(default_factory=list)
    ignored: list[Slip] = field(default_factory=list)
    """Each costs the hooks that it stands in."""
    fatal: list[Slip] = field(default_factory=list)
    """Each costs the plugin."""

    def read_file(self, content: Any) -> None:
        """From a whole hooks.json."""
        wrapped = f'write {{"hooks": {_EVENT_MAP}}}'
        if not isinstance(content, dict):
            slip = Slip((), f"this must be an object; {wrapped}")
            self._note(slip, is_fatal=may_hold_guard(content, 1) or _names_guard(content))
            return
        for key, value in content.items():
            if key != "hooks" and (key == "matcher" or may_hold_guard({key: value})):
                self.fatal.append(Slip((key,), f"`{key}` stands outside `hooks`; {wrapped}"))
            elif key in _ALL_EVENTS and "hooks" in content:
                self.ignored.append(Slip((key,), f"`{key}` stands outside `hooks`; move it inside"))
        description = content.get("description", "")
        if not isinstance(description, str):
            self.ignored.append(wrong(("description",), description, "write text"))
        elif "hooks" in content:
            self.read_events(content["hooks"], ("hooks",))
        elif "modules" not in content:
            self.ignored.append(Slip((), f"the events must stand inside `hooks`; {wrapped}"))

    def read_events(self, events: Any, keys: Keys) -> None:
        """From the map of events that stands at `keys`."""
        if not isinstance(events, dict) or _is_group(events):
            slip = wrong(keys, events, f"write {_EVENT_MAP}")
            self._note(slip, is_fatal=events is not None)
            return
        for event, groups in events.items():
            at = (*keys, event)
            is_guard = event in _GUARDS
            if event not in _ALL_EVENTS:
                self._unknown_event(at, groups)
            elif isinstance(groups, list):
                for index, group in enumerate(groups):
                    self._read_group(event, group, (*at, index))
            elif groups is not None:
                slip = wrong(at, groups, f"write {_GROUPS}")
                self._note(slip, is_fatal=is_guard or _names_guard(groups))

    def _unknown_event(self, keys: Keys, value: Any) -> None:
        meant = near_miss(str(keys[-1]), _ALL_EVENTS)
        cure = f"did you mean `{meant}`?" if meant else f"write {_EVENT_MAP}"
        is_fatal = _names_guard(value) if isinstance(value, list) else may_hold_guard(value)
        if is_fatal or not isinstance(value, str):
            self._note(Slip(keys, f"{label(keys)} is no hook event; {cure}"), is_fatal=is_fatal)

    def _read_group(self, event: str, group: Any, keys: Keys) -> None:
        if _names_guard(group):
            cure = "move it up, beside the other events"
            self.fatal.append(Slip(keys, f"{label(keys)} holds another event's hooks; {cure}"))
            return
        if next(slips_in(HookGroup, group, keys), None):
            cure = f'write {_GROUPS[1:-1]}, with any "matcher" as text'
            self._note(wrong(keys, group, cure), is_fatal=event in _GUARDS)
            return
        for index, handler in enumerate(group["hooks"]):
            slips = list(handler_slips(handler, (*keys, "hooks", index)))
            for slip in slips:
                self._note(slip, is_fatal=event in _GUARDS)
            if not slips:
                self.hooks.append(_hook(self, event, group.get("matcher", ""), handler))

    def _note(self, slip: Slip, *, is_fatal: bool) -> None:
        (self.fatal if is_fatal else self.ignored).append(slip)


def may_hold_guard(value: Any, depth: int = _SEARCH_DEPTH) -> bool:
    """Whether a value that is out of place holds a guard's hooks, or hooks of no known event."""
    if isinstance(value, list):
        return depth >= 0 and any(may_hold_guard(each, depth - 1) for each in value)
    if not isinstance(value, dict) or depth < 0:
        return False
    if _is_group(value) or _names_guard(value, 0):
        return True
    others = (each for key, each in value.items() if key not in _ALL_EVENTS)
    return any(may_hold_guard(each, depth - 1) for each in others)


def _names_guard(value: Any, depth: int = _SEARCH_DEPTH) -> bool:
    if isinstance(value, dict):
        if any(value.get(event) not in (None, []) for event in _GUARDS):
            return True
        value = list(value.values())
    return depth > 0 and isinstance(value, list) and any(_names_guard(v, depth - 1) for v in value)


def _is_group(value: dict[str, Any]) -> bool:
    handlers = value.get("hooks")
    if isinstance(handlers, dict):
        return "type" in handlers
    return isinstance(handlers, list) and bool(handlers)


def _hook(declared: DeclaredHooks, event: str, matcher: str, handler: dict[str, Any]) -> Hook:
    kind = handler["type"]
    args = handler.get("args") if kind == "command" else None
    quick = kind == "prompt" or event == "UserPromptSubmit"
    return Hook(
        plugin=declared.plugin,
        event=event,
        matcher=matcher,
        type=kind,
        text=handler[kind] if kind in TYPES else "",
        args=None if args is None else tuple(args),
        condition=handler.get("if") or None,
        timeout=float(handler.get("timeout") or (30 if quick else 600)),
        model=str(handler.get("model") or "") or None,
        continue_on_block=bool(handler.get("continueOnBlock")),
        background=bool(handler.get("async") or handler.get("asyncRewake")),
        once=bool(handler.get("once")),
        source=declared.source,
    )
